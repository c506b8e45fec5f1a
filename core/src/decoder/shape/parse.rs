//! Patterns from text.

use std::sync::Arc;

use stellar_xdr::{ScString, ScSymbol, ScVal};

use super::{Pattern, Scalar};

/// Far deeper than any event, and shallow enough for any stack.
const MAX_DEPTH: u32 = 24;

/// Why a declared shape cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(String);

impl ShapeError {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}

type Parsed<T = Pattern> = Result<T, ShapeError>;

pub(super) fn pattern(text: &str) -> Parsed {
    Parser::whole(text, Parser::item)
}

/// A tuple without its brackets, as topics are written.
pub(super) fn items(text: &str) -> Parsed {
    Parser::whole(text, Parser::items)
}

struct Parser<'a> {
    rest: &'a str,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn whole(text: &'a str, parse: fn(&mut Self) -> Parsed) -> Parsed {
        let mut parser = Self { rest: text.trim(), depth: 0 };
        let pattern = parse(&mut parser)?;
        if parser.rest.is_empty() { Ok(pattern) } else { Err(parser.expected("the end")) }
    }

    fn items(&mut self) -> Parsed {
        let mut items = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            if self.eat("...") {
                let rest = match self.name()? {
                    Some(name) => Pattern::Field(name, Pattern::List(self.value()?.into()).into()),
                    None => Pattern::Skip,
                };
                return Ok(Pattern::Tuple(items, Some(rest.into())));
            }
            items.push(self.item()?);
            if !self.eat(",") {
                break;
            }
        }
        Ok(Pattern::Tuple(items, None))
    }

    fn item(&mut self) -> Parsed {
        Ok(match self.name()? {
            Some(name) => field(name, self.value()?),
            None => self.value()?,
        })
    }

    fn value(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(ShapeError::new(format!("patterns nest at most {MAX_DEPTH} deep")));
        }
        let value = self.required()?;
        self.depth -= 1;
        Ok(if self.eat("?") { Pattern::Optional(value.into()) } else { value })
    }

    fn required(&mut self) -> Parsed {
        if self.eat("()") {
            Ok(Pattern::Literal(ScVal::Void))
        } else if self.eat("(") {
            self.until(")", Self::items)
        } else if self.eat("[") {
            Ok(Pattern::List(self.until("]", Self::value)?.into()))
        } else if self.eat("{") {
            self.until("}", Self::map)
        } else if let Some(text) = self.quoted('\'')? {
            let symbol = text.try_into().map_err(|_| too_long(text))?;
            Ok(Pattern::Literal(ScVal::Symbol(ScSymbol(symbol))))
        } else if let Some(text) = self.quoted('"')? {
            let string = text.as_bytes().try_into().map_err(|_| too_long(text))?;
            Ok(Pattern::Literal(ScVal::String(ScString(string))))
        } else {
            self.named_type()
        }
    }

    fn named_type(&mut self) -> Parsed {
        let word = self.word();
        let scalar = Scalar::NAMED.iter().find(|(name, _)| *name == word);
        if scalar.is_none() && !["_", "each", "xdr"].contains(&word) {
            let types = Scalar::NAMED.map(|(name, _)| name).join(", ");
            return Err(self.expected(&format!("a 'symbol', a \"string\" or a type ({types})")));
        }
        self.eat(word);
        Ok(match (word, scalar) {
            (_, Some((_, scalar))) => Pattern::Scalar(*scalar),
            ("each", _) => Pattern::Each(self.item()?.into()),
            ("xdr", _) => Pattern::Packed(self.item()?.into()),
            _ => Pattern::Skip,
        })
    }

    fn map(&mut self) -> Parsed {
        let mut members = Vec::new();
        while let Some(key) = self.name()? {
            members.push((key.clone(), field(key, self.value()?)));
            if !self.eat(",") {
                break;
            }
        }
        if !members.is_empty() || self.rest.starts_with('}') {
            return Ok(Pattern::Struct(members));
        }
        let key = self.until("=>", Self::value)?;
        Ok(Pattern::Dictionary((key, self.value()?).into()))
    }

    /// Takes `name:`, if that comes next.
    fn name(&mut self) -> Parsed<Option<Arc<str>>> {
        let word = self.word();
        let after = self.rest.strip_prefix(word).map(str::trim_start);
        let Some(rest) = after.and_then(|after| after.strip_prefix(':')) else {
            return Ok(None);
        };
        if !word.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(self.expected("a name that starts with a letter"));
        }
        self.rest = rest.trim_start();
        Ok(Some(word.into()))
    }

    fn word(&self) -> &'a str {
        let ends_word = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        self.rest.split(ends_word).next().unwrap_or_default()
    }

    fn quoted(&mut self, quote: char) -> Parsed<Option<&'a str>> {
        let Some(opened) = self.rest.strip_prefix(quote) else {
            return Ok(None);
        };
        let (text, rest) =
            opened.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
        self.rest = rest.trim_start();
        Ok(Some(text))
    }

    fn until(&mut self, end: &str, parse: fn(&mut Self) -> Parsed) -> Parsed {
        let inner = parse(self)?;
        if self.eat(end) { Ok(inner) } else { Err(self.expected(&format!("`{end}`"))) }
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.map_or(self.rest, str::trim_start);
        rest.is_some()
    }

    fn expected(&self, what: &str) -> ShapeError {
        let here: String = self.rest.chars().take(24).collect();
        let place = if here.is_empty() { "the end".to_owned() } else { format!("{here:?}") };
        ShapeError(format!("expected {what} at {place}"))
    }
}

/// `_` keeps nothing, and the items of `each` name their own fields.
fn field(name: Arc<str>, value: Pattern) -> Pattern {
    match value {
        Pattern::Skip | Pattern::Each(_) => value,
        _ => Pattern::Field(name, value.into()),
    }
}

fn too_long(text: &str) -> ShapeError {
    ShapeError(format!("{text:?} is too long for the chain: a symbol holds 32 bytes"))
}
