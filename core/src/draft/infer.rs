//! The narrowest pattern that some values all fit. These patterns name no fields.

use std::collections::BTreeMap;

use stellar_xdr::{ScMapEntry, ScVal};

use super::names::quotable;
use crate::decoder::shape::{Case, Pattern, Scalar};

/// With a spec's type at the bottom, a pattern stays within what the parser takes.
const MAX_DEPTH: u32 = 8;
/// The most that the SDK puts in a tuple.
pub(super) const MAX_TUPLE_ITEMS: usize = 13;
/// A map with more keys is not a struct.
const MAX_STRUCT_KEYS: usize = 64;
/// A place that holds more kinds of value holds anything.
const MAX_CHOICES: usize = 8;

const SCALARS: [Scalar; 13] = [
    Scalar::Address,
    Scalar::Bool,
    Scalar::U32,
    Scalar::I32,
    Scalar::U64,
    Scalar::I64,
    Scalar::U128,
    Scalar::I128,
    Scalar::U256,
    Scalar::I256,
    Scalar::Bytes,
    Scalar::String,
    Scalar::Symbol,
];

/// A value that is exactly one of `types`, the structs of a spec, takes that pattern.
pub(super) fn pattern_of(value: &ScVal, types: &[Pattern]) -> Pattern {
    nested(value, types, 0)
}

fn nested(value: &ScVal, types: &[Pattern], depth: u32) -> Pattern {
    let inner = |value| nested(value, types, depth + 1);
    if let Some(known) = types.iter().find(|it| is_exactly(it, value)) {
        return known.clone();
    }
    match value {
        ScVal::Void => Pattern::VOID,
        ScVal::Error(_) => Pattern::Error(Vec::new()),
        ScVal::Vec(Some(items)) if depth < MAX_DEPTH => {
            let patterns = items.iter().map(inner);
            if items.len() > MAX_TUPLE_ITEMS {
                Pattern::List(unify_all(patterns).into())
            } else {
                Pattern::Tuple(patterns.collect(), None)
            }
        }
        ScVal::Map(Some(entries)) if depth < MAX_DEPTH => {
            if let Some(members) = members(entries) {
                return Pattern::Struct(
                    members.into_iter().map(|(key, value)| (key.into(), inner(value))).collect(),
                );
            }
            let keys = unify_all(entries.iter().map(|entry| inner(&entry.key)));
            let values = unify_all(entries.iter().map(|entry| inner(&entry.val)));
            Pattern::Dictionary((keys, values).into())
        }
        _ => SCALARS.into_iter().find(|it| it.fits(value)).map_or(Pattern::ANY, Pattern::Scalar),
    }
}

/// Whether a value fits a struct, and has just its keys.
fn is_exactly(pattern: &Pattern, value: &ScVal) -> bool {
    match (pattern, value) {
        (Pattern::Struct(members), ScVal::Map(Some(entries))) => {
            let keys = self::members(entries).unwrap_or_default();
            !members.is_empty()
                && members.len() == keys.len()
                && members.iter().all(|(key, _)| keys.contains_key(&**key))
                && pattern.fits(value)
        }
        _ => false,
    }
}

/// The entries of a map that can be a struct: one with few keys, all of them distinct symbols.
pub(super) fn members(entries: &[ScMapEntry]) -> Option<BTreeMap<&str, &ScVal>> {
    if entries.len() > MAX_STRUCT_KEYS {
        return None;
    }
    let members = entries.iter().map(|entry| match &entry.key {
        ScVal::Symbol(key) => Some((quotable(key.as_slice(), b'\'')?, &entry.val)),
        _ => None,
    });
    members.collect::<Option<BTreeMap<_, _>>>().filter(|it| it.len() == entries.len())
}

/// Fits whatever either does.
pub(super) fn unify(one: Pattern, other: Pattern) -> Pattern {
    if one == other {
        return one;
    }
    let mut all = choices(one);
    for next in choices(other) {
        match all.iter_mut().find_map(|known| Some((merge(known, &next)?, known))) {
            Some((merged, known)) => *known = merged,
            None => all.push(next),
        }
    }
    if all.len() > MAX_CHOICES { Pattern::ANY } else { either(all) }
}

fn unify_all(patterns: impl IntoIterator<Item = Pattern>) -> Pattern {
    patterns.into_iter().reduce(unify).unwrap_or(Pattern::ANY)
}

/// What a pattern offers, Void included.
pub(super) fn choices(pattern: Pattern) -> Vec<Pattern> {
    match pattern {
        Pattern::Optional(inner) => [choices(*inner), vec![Pattern::VOID]].concat(),
        Pattern::Either(all) => all.into_iter().flat_map(choices).collect(),
        _ => vec![pattern],
    }
}

/// The reverse of [`choices`].
pub(super) fn either(offered: Vec<Pattern>) -> Pattern {
    let is_optional = offered.contains(&Pattern::VOID);
    let mut all = Vec::new();
    for choice in offered {
        if choice != Pattern::VOID && !all.contains(&choice) {
            all.push(choice);
        }
    }
    if all.contains(&Pattern::ANY) {
        return Pattern::ANY;
    }
    let required = match <[_; 1]>::try_from(all) {
        Ok([only]) => only,
        Err(none) if none.is_empty() => return Pattern::VOID,
        Err(several) => Pattern::Either(several),
    };
    if is_optional { Pattern::Optional(required.into()) } else { required }
}

pub(super) fn optional(pattern: Pattern) -> Pattern {
    either([choices(pattern), vec![Pattern::VOID]].concat())
}

/// One pattern for two that are of one kind.
pub(super) fn merge(one: &Pattern, other: &Pattern) -> Option<Pattern> {
    use Pattern::{Dictionary, List, Struct, Tuple};
    match (one, other) {
        _ if one == other => Some(one.clone()),
        (Tuple(ones, _), Tuple(others, _)) if ones.len() == others.len() => {
            let pairs = ones.iter().cloned().zip(others.iter().cloned());
            Some(Tuple(pairs.map(|(one, other)| unify(one, other)).collect(), None))
        }
        (Tuple(ones, _), Tuple(others, _)) => as_list(ones.iter().chain(others)),
        (List(item), Tuple(items, _)) | (Tuple(items, _), List(item)) => {
            Some(List(items.iter().cloned().fold(Pattern::clone(item), unify).into()))
        }
        (List(one), List(other)) => Some(List(unify(*one.clone(), *other.clone()).into())),
        (Struct(ones), Struct(others)) => Some(merge_structs(ones, others)),
        (Dictionary(entry), Struct(members)) | (Struct(members), Dictionary(entry)) => {
            Some(with_members(*entry.clone(), members))
        }
        (Dictionary(one), Dictionary(other)) => {
            let (one, other) = (*one.clone(), *other.clone());
            Some(Dictionary((unify(one.0, other.0), unify(one.1, other.1)).into()))
        }
        _ => None,
    }
}

/// A list, if there are items and they are all of one kind.
fn as_list<'a>(items: impl IntoIterator<Item = &'a Pattern>) -> Option<Pattern> {
    let item = items.into_iter().cloned().reduce(unify)?;
    let kinds = choices(item.clone()).into_iter().filter(|it| *it != Pattern::VOID);
    (kinds.count() == 1 && item != Pattern::ANY).then(|| Pattern::List(item.into()))
}

pub(super) fn member<'a>(members: &'a [Case<Pattern>], key: &str) -> Option<&'a Pattern> {
    members.iter().find(|(known, _)| **known == *key).map(|(_, pattern)| pattern)
}

/// A key that only one has becomes optional.
fn merge_structs(ones: &[Case<Pattern>], others: &[Case<Pattern>]) -> Pattern {
    let mut merged = BTreeMap::new();
    for (key, _) in ones.iter().chain(others) {
        let of = |members| member(members, key).cloned().unwrap_or(Pattern::VOID);
        merged.entry(key.clone()).or_insert_with(|| unify(of(ones), of(others)));
    }
    if merged.len() <= MAX_STRUCT_KEYS {
        return Pattern::Struct(merged.into_iter().collect());
    }
    let values = unify_all(ones.iter().chain(others).map(|(_, pattern)| pattern.clone()));
    Pattern::Dictionary((Pattern::Scalar(Scalar::Symbol), values).into())
}

fn with_members((key, value): (Pattern, Pattern), members: &[Case<Pattern>]) -> Pattern {
    let key = if members.is_empty() { key } else { unify(key, Pattern::Scalar(Scalar::Symbol)) };
    let value = members.iter().map(|(_, pattern)| pattern.clone()).fold(value, unify);
    Pattern::Dictionary((key, value).into())
}

/// Takes each Vec of like items for a list, which may be of another length next time. A spec's
/// `types` are known to be as they are.
pub(super) fn generalise(pattern: Pattern, types: &[Pattern]) -> Pattern {
    let inner = |pattern| generalise(pattern, types);
    match pattern {
        _ if types.contains(&pattern) => pattern,
        Pattern::Tuple(items, _) if items.is_empty() => Pattern::List(Pattern::Skip.into()),
        Pattern::Tuple(items, _) => match as_list(&items) {
            Some(list) => inner(list),
            None => Pattern::Tuple(items.into_iter().map(inner).collect(), None),
        },
        Pattern::List(item) => Pattern::List(inner(*item).into()),
        Pattern::Struct(members) => {
            Pattern::Struct(members.into_iter().map(|(key, it)| (key, inner(it))).collect())
        }
        Pattern::Dictionary(entry) => Pattern::Dictionary((inner(entry.0), inner(entry.1)).into()),
        Pattern::Optional(_) | Pattern::Either(_) => {
            either(choices(pattern).into_iter().map(inner).collect())
        }
        _ => pattern,
    }
}

/// As [`generalise`], but a body's few plain values stay a tuple, so that each has a column.
pub(super) fn generalise_body(body: Pattern, types: &[Pattern]) -> Pattern {
    let is_plain = |item: &Pattern| !matches!(item, Pattern::Struct(_) | Pattern::Tuple(..));
    match body {
        Pattern::Tuple(items, _) if items.iter().all(is_plain) => {
            Pattern::Tuple(items.into_iter().map(|item| generalise(item, types)).collect(), None)
        }
        _ => generalise(body, types),
    }
}

/// The pattern of one value, with no spec to go by.
pub(super) fn of_one(value: &ScVal) -> Pattern {
    generalise(pattern_of(value, &[]), &[])
}
