//! Patterns from text.

use std::sync::Arc;

use stellar_xdr::{ScString, ScSymbol, ScVal};

use super::{Pattern, Scalar, pattern::Case};

/// Far deeper than any event, and shallow enough for any stack.
const MAX_DEPTH: u32 = 24;

const KEYWORDS: [&str; 7] = ["_", "each", "xdr", "text", "enum", "error", "union"];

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

pub(crate) fn pattern(text: &str) -> Parsed {
    Parser::whole(text, Parser::item)
}

/// A tuple without its brackets, as topics are written.
pub(crate) fn items(text: &str) -> Parsed {
    Parser::whole(text, Parser::items)
}

/// Whether a field can be called so.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic()) && text.chars().all(is_in_word)
}

pub(crate) fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[derive(Clone, Copy)]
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
        let mut choices = vec![self.required()?];
        while self.eat("|") {
            choices.push(self.required()?);
        }
        self.depth -= 1;
        let value = <[_; 1]>::try_from(choices).map_or_else(Pattern::Either, |[only]| only);
        Ok(if self.eat("?") { Pattern::Optional(value.into()) } else { value })
    }

    fn required(&mut self) -> Parsed {
        if self.eat("()") {
            Ok(Pattern::VOID)
        } else if self.eat("(") {
            self.until(")", Self::items)
        } else if self.eat("[]") {
            Ok(Pattern::Tuple(Vec::new(), None))
        } else if self.eat("[") {
            Ok(Pattern::List(self.until("]", Self::value)?.into()))
        } else if self.eat("{") {
            self.until("}", Self::map)
        } else if let Some(symbol) = self.symbol()? {
            Ok(Pattern::Literal(ScVal::Symbol(symbol)))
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
        if scalar.is_none() && !KEYWORDS.contains(&word) {
            let types = Scalar::NAMED.map(|(name, _)| name).join(", ");
            return Err(self.expected(&format!("a 'symbol', a \"string\" or a type ({types})")));
        }
        self.eat(word);
        Ok(match (word, scalar) {
            (_, Some((_, scalar))) => Pattern::Scalar(*scalar),
            ("each", _) => Pattern::Each(self.item()?.into()),
            ("xdr", _) => Pattern::Packed(self.item()?.into()),
            ("text", _) => {
                Pattern::text(self.symbol()?.ok_or_else(|| self.expected("a 'symbol'"))?)
            }
            ("enum", _) => Pattern::Enum(self.cases(Self::number)?),
            ("error", _) if !self.rest.starts_with('(') => Pattern::Error(Vec::new()),
            ("error", _) => Pattern::Error(self.cases(Self::number)?),
            ("union", _) => Pattern::Union(self.cases(Self::case_values)?),
            _ => Pattern::Skip,
        })
    }

    fn cases<T>(&mut self, meaning: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<Case<T>>> {
        self.bracketed(|parser| {
            let name = parser.word();
            if name.is_empty() {
                return Err(parser.expected("the name of a case"));
            }
            parser.eat(name);
            Ok((name.into(), meaning(parser)?))
        })
    }

    /// Takes `= 7`.
    fn number(&mut self) -> Parsed<u32> {
        self.require("=")?;
        let digits = self.word();
        let number = digits.parse().map_err(|_| self.expected("a number of 32 bits"))?;
        self.eat(digits);
        Ok(number)
    }

    fn case_values(&mut self) -> Parsed<Vec<Pattern>> {
        if self.rest.starts_with('(') { self.bracketed(Self::value) } else { Ok(Vec::new()) }
    }

    /// Takes `(item, item)`.
    fn bracketed<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.require("(")?;
        let mut items = Vec::new();
        while !self.rest.starts_with(')') {
            items.push(item(self)?);
            if !self.eat(",") {
                break;
            }
        }
        self.require(")").map(|()| items)
    }

    fn map(&mut self) -> Parsed {
        let mut members = Vec::new();
        while let Some(member) = self.member()? {
            members.push(member);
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

    /// Takes `key: P`, `'key' as name: P` or `'key': P`, if one comes next.
    fn member(&mut self) -> Parsed<Option<Case<Pattern>>> {
        if let Some(key) = self.name()? {
            return Ok(Some((key.clone(), field(key, self.value()?))));
        }
        let before = *self;
        let Some(key) = self.quoted('\'')? else { return Ok(None) };
        let pattern = if self.eat(":") {
            self.value()?
        } else if self.eat("as ") {
            let name = self.name()?.ok_or_else(|| self.expected("a name and `:`"))?;
            field(name, self.value()?)
        } else {
            // It is the key of a dictionary.
            *self = before;
            return Ok(None);
        };
        Ok(Some((key.into(), pattern)))
    }

    /// Takes `name:`, if that comes next.
    fn name(&mut self) -> Parsed<Option<Arc<str>>> {
        let word = self.word();
        let after = self.rest.strip_prefix(word).map(str::trim_start);
        let Some(rest) = after.and_then(|after| after.strip_prefix(':')) else {
            return Ok(None);
        };
        if !is_name(word) {
            return Err(self.expected("a name that starts with a letter"));
        }
        self.rest = rest.trim_start();
        Ok(Some(word.into()))
    }

    fn word(&self) -> &'a str {
        self.rest.split(|c| !is_in_word(c)).next().unwrap_or_default()
    }

    fn symbol(&mut self) -> Parsed<Option<ScSymbol>> {
        let symbol = |text: &str| text.try_into().map(ScSymbol).map_err(|_| too_long(text));
        self.quoted('\'')?.map(symbol).transpose()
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
        self.require(end).map(|()| inner)
    }

    fn require(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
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
