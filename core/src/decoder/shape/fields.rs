//! The named values that a shape finds.

use std::sync::Arc;

use serde_json::Map;
use stellar_xdr::{ScMapEntry, ScVal, ScVec};

use super::{
    Pattern,
    pattern::{member, unpack},
};
use crate::{
    Address, Amount, ContractId,
    decoder::{DecodeError, value},
    table::Json,
};

/// Holds a map's keys that its shape does not name. No declared name starts like this.
pub const EXTRA: &str = "_extra";

/// How many times an event's size its rows may take. Every row of an `each` repeats the event's
/// other fields, so without a limit the rows would grow with the square of the event.
const MAX_GROWTH: usize = 128;
/// What a field costs in a row, beside its name and its value.
const FIELD_BYTES: usize = 16;

/// The pattern of an `each`, and its items.
type Each<'a> = (&'a Pattern, ScVec);

/// The fields of one row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields {
    named: Vec<(Arc<str>, ScVal)>,
    extra: Vec<ScMapEntry>,
}

impl Fields {
    /// One row, or one for each item of an `each`. Every value must fit its pattern.
    pub(crate) fn rows(parts: [(&Pattern, &ScVal); 2]) -> Result<Vec<Self>, DecodeError> {
        let mut shared = Self::default();
        let mut each = None;
        for (pattern, value) in parts {
            shared.collect(pattern, value, &mut each);
        }
        let Some((item, items)) = each else {
            return Ok(vec![shared]);
        };
        let event_bytes: usize = parts.iter().map(|(_, it)| value::encode(*it).len()).sum();
        if items.len().saturating_mul(shared.bytes_repeated_beside(item)) > MAX_GROWTH * event_bytes
        {
            return Err(DecodeError::new(format!(
                "the event's {} rows would take more than the limit of {MAX_GROWTH} times its own size",
                items.len()
            )));
        }
        let row = |value| {
            let mut row = Self::default();
            row.collect(item, value, &mut None);
            row.join(&shared);
            row
        };
        Ok(items.iter().map(row).collect())
    }

    /// What each row of an `each` repeats: these fields, and the names of the item's own.
    fn bytes_repeated_beside(&self, item: &Pattern) -> usize {
        let own = item.parts().into_iter().filter_map(Pattern::as_field).map(|(name, _)| name);
        let names = self.names().chain(own).map(|name| name.len() + FIELD_BYTES);
        let values = self.named.iter().map(|(_, it)| value::encode(it).len());
        names.chain(values).chain(self.extra.iter().map(|it| value::encode(it).len())).sum()
    }

    fn collect<'a>(&mut self, pattern: &'a Pattern, value: &ScVal, each: &mut Option<Each<'a>>) {
        match (pattern, value) {
            (Pattern::Field(name, inner), _) => self.named.push((name.clone(), inner.spell(value))),
            (Pattern::Either(choices), _) => {
                if let Some(choice) = choices.iter().find(|choice| choice.fits(value)) {
                    self.collect(choice, value, each);
                }
            }
            (Pattern::Optional(inner), _) => self.collect(inner, value, each),
            (Pattern::Packed(inner), _) => {
                self.collect(inner, &unpack(value).unwrap_or(ScVal::Void), each);
            }
            (Pattern::Each(item), ScVal::Vec(Some(items))) => *each = Some((item, items.clone())),
            (Pattern::Tuple(patterns, rest), ScVal::Vec(Some(items))) => {
                for (pattern, value) in patterns.iter().zip(items.iter()) {
                    self.collect(pattern, value, each);
                }
                if let Some(rest) = rest {
                    self.collect(rest, &value::list(items.iter().skip(patterns.len())), each);
                }
            }
            (Pattern::Struct(members), ScVal::Map(Some(map))) => {
                for (key, pattern) in members {
                    self.collect(pattern, member(map, key), each);
                }
                let is_named = |key| members.iter().any(|(name, _)| value::is_text(key, name));
                self.extra.extend(map.iter().filter(|entry| !is_named(&entry.key)).cloned());
            }
            _ => {}
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.named.extend_from_slice(&other.named);
        self.extra.extend_from_slice(&other.extra);
    }

    pub(crate) fn json(&self) -> Map<String, Json> {
        let named = self.named.iter().map(|(name, found)| (name.to_string(), value::json(found)));
        let extra = (!self.extra.is_empty()).then(|| value::map_json(&self.extra));
        named.chain(extra.map(|extra| (EXTRA.to_owned(), extra))).collect()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(name, _)| &**name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    pub(crate) fn only(&self, name: &str) -> Self {
        let named = self.named.iter().filter(|(known, _)| **known == *name).cloned().collect();
        Self { named, extra: Vec::new() }
    }

    /// Void where there is no such field.
    pub(crate) fn get(&self, name: &str) -> &ScVal {
        let found = self.named.iter().find(|(known, _)| **known == *name);
        found.map_or(&ScVal::Void, |(_, value)| value)
    }

    pub(crate) fn amount(&self, name: &str) -> Result<Amount, DecodeError> {
        self.read(name, value::amount)
    }

    pub(crate) fn address(&self, name: &str) -> Result<Address, DecodeError> {
        self.read(name, value::address)
    }

    pub(crate) fn contract(&self, name: &str) -> Result<ContractId, DecodeError> {
        self.read(name, value::contract)
    }

    pub(crate) fn u64(&self, name: &str) -> Result<u64, DecodeError> {
        self.read(name, value::u64)
    }

    pub(crate) fn read<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a ScVal) -> Option<T>,
    ) -> Result<T, DecodeError> {
        read(self.get(name)).ok_or_else(|| DecodeError::new(format!("no usable {name}")))
    }
}
