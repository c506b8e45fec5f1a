//! Patterns as text that parses to them again.

use std::fmt::{self, Display};

use stellar_xdr::ScVal;

use super::{Pattern, Scalar, parse::is_name, pattern::Case};

impl Pattern {
    /// A tuple without its brackets, as topics are written.
    pub(crate) fn items_text(&self) -> String {
        let Self::Tuple(items, rest) = self else { return self.to_string() };
        let rest = rest.as_deref().map(|rest| match rest.as_field().zip(rest.rest_item()) {
            Some(((name, _), item)) => format!("...{name}: {item}"),
            None => "...".to_owned(),
        });
        join(items.iter().map(ToString::to_string).chain(rest), ", ")
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let literal = String::from_utf8_lossy(self.literal().unwrap_or_default());
        match self {
            Self::Skip => f.write_str("_"),
            Self::Literal(ScVal::Symbol(_)) => write!(f, "'{literal}'"),
            Self::Literal(ScVal::String(_)) => write!(f, "\"{literal}\""),
            Self::Literal(_) => f.write_str("()"),
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Optional(inner) => write!(f, "{inner}?"),
            Self::Either(_) if self.literal().is_some() => write!(f, "text '{literal}'"),
            Self::Either(choices) => f.write_str(&join(choices, " | ")),
            Self::Enum(cases) => write!(f, "enum({})", numbered(cases)),
            Self::Error(cases) if cases.is_empty() => f.write_str("error"),
            Self::Error(cases) => write!(f, "error({})", numbered(cases)),
            Self::Union(cases) => write!(f, "union({})", join(cases.iter().map(union_case), ", ")),
            Self::List(item) => write!(f, "[{item}]"),
            Self::Dictionary(entry) => write!(f, "{{{} => {}}}", entry.0, entry.1),
            Self::Tuple(items, None) if items.is_empty() => f.write_str("[]"),
            Self::Tuple(..) => write!(f, "({})", self.items_text()),
            Self::Struct(members) => write!(f, "{{{}}}", join(members.iter().map(member), ", ")),
            Self::Field(name, inner) => write!(f, "{name}: {inner}"),
            Self::Each(item) => write!(f, "each {item}"),
            Self::Packed(inner) => write!(f, "xdr {inner}"),
        }
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = Self::NAMED.iter().find(|(_, scalar)| scalar == self);
        f.write_str(named.map_or("any", |(name, _)| name))
    }
}

fn numbered(cases: &[Case<u32>]) -> String {
    join(cases.iter().map(|(name, number)| format!("{name} = {number}")), ", ")
}

fn union_case((name, values): &Case<Vec<Pattern>>) -> String {
    if values.is_empty() { name.to_string() } else { format!("{name}({})", join(values, ", ")) }
}

fn member((key, pattern): &Case<Pattern>) -> String {
    match pattern.as_field() {
        Some((name, _)) if name == &**key => pattern.to_string(),
        Some(_) => format!("'{key}' as {pattern}"),
        None if is_name(key) => format!("{key}: {pattern}"),
        None => format!("'{key}': {pattern}"),
    }
}

fn join(parts: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(separator)
}
