//! Puts the names that a pattern knows into a value: those of enums, errors and unions' cases.

use stellar_xdr::{ScError, ScMap, ScMapEntry, ScString, ScVal};

use super::{
    Pattern,
    pattern::{Case, name_of, union_case},
};
use crate::decoder::value;

impl Pattern {
    /// The value must fit. A pattern that knows no names leaves it as it is.
    pub(super) fn spell(&self, value: &ScVal) -> ScVal {
        self.spell_parts(value).unwrap_or_else(|| value.clone())
    }

    fn spell_parts(&self, value: &ScVal) -> Option<ScVal> {
        match (self, value) {
            (Self::Optional(inner) | Self::Field(_, inner), _) => inner.spell_parts(value),
            (Self::Either(choices), _) => {
                choices.iter().find(|choice| choice.fits(value))?.spell_parts(value)
            }
            (Self::Enum(cases), ScVal::U32(number)) => text(name_of(cases, *number)?),
            (Self::Error(cases), ScVal::Error(error)) => text(&error_name(cases, error)),
            (Self::Union(cases), _) => {
                let ((name, patterns), values) = union_case(cases, value)?;
                let values: Vec<_> = patterns.iter().zip(values).map(spell).collect();
                match <[_; 1]>::try_from(values) {
                    Err(none) if none.is_empty() => text(name),
                    Ok([one]) => map([ScMapEntry { key: text(name)?, val: one }]),
                    Err(several) => map([ScMapEntry { key: text(name)?, val: list(several)? }]),
                }
            }
            (Self::List(item) | Self::Each(item), ScVal::Vec(Some(items))) => {
                list(items.iter().map(|value| item.spell(value)))
            }
            (Self::Tuple(patterns, rest), ScVal::Vec(Some(items))) => {
                let further = rest.as_deref().and_then(Self::rest_item).unwrap_or(&Self::Skip);
                list(patterns.iter().chain(std::iter::repeat(further)).zip(items.iter()).map(spell))
            }
            (Self::Struct(members), ScVal::Map(Some(entries))) => {
                map(entries.iter().map(|ScMapEntry { key, val }| {
                    let member = members.iter().find(|(name, _)| value::is_text(key, name));
                    let pattern = member.map_or(&Self::Skip, |(_, pattern)| pattern);
                    ScMapEntry { key: key.clone(), val: pattern.spell(val) }
                }))
            }
            (Self::Dictionary(entry), ScVal::Map(Some(entries))) => {
                map(entries.iter().map(|ScMapEntry { key, val }| ScMapEntry {
                    key: entry.0.spell(key),
                    val: entry.1.spell(val),
                }))
            }
            _ => None,
        }
    }
}

fn spell((pattern, value): (&Pattern, &ScVal)) -> ScVal {
    pattern.spell(value)
}

/// One that has no case is written as the host writes it in its diagnostics.
fn error_name(cases: &[Case<u32>], error: &ScError) -> String {
    use ScError::{Auth, Budget, Context, Crypto, Events, Object, Storage, Value, WasmVm};
    match error {
        ScError::Contract(number) => name_of(cases, *number)
            .map_or_else(|| format!("Error(Contract, #{number})"), str::to_owned),
        WasmVm(code) | Context(code) | Storage(code) | Object(code) | Crypto(code)
        | Events(code) | Budget(code) | Value(code) | Auth(code) => {
            format!("Error({}, {})", error.name(), code.name())
        }
    }
}

fn text(name: &str) -> Option<ScVal> {
    Some(ScVal::String(ScString(name.as_bytes().try_into().ok()?)))
}

fn list(items: impl IntoIterator<Item = ScVal>) -> Option<ScVal> {
    Some(ScVal::Vec(Some(Vec::from_iter(items).try_into().ok()?)))
}

fn map(entries: impl IntoIterator<Item = ScMapEntry>) -> Option<ScVal> {
    let entries = Vec::from_iter(entries).try_into().ok()?;
    Some(ScVal::Map(Some(ScMap(entries))))
}
