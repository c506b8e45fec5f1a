//! What the source said about one id.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{cell, entity::Entity, field::ID, findings, key, raw::RawJson};
use crate::Error;

/// A row as JSON, sorted by key, with its values unparsed.
pub(crate) type Object<'a> = BTreeMap<&'a str, RawJson<'a>>;

/// The hash of a deletion. Being deleted is a state like any other, so a row that returns
/// unchanged is still a change.
pub(crate) const DELETED: u128 = 0;

#[derive(Clone, Debug)]
pub(crate) struct Observation {
    /// The row's [`key`].
    pub(crate) id: String,
    /// Of the fields that are not null, so that a new field leaves the rows without it alone.
    pub(crate) hash: u128,
    /// Compact JSON, sorted by key. Empty for a deletion.
    pub(crate) payload: String,
    /// The typed table's columns, in RowBinary.
    pub(crate) cells: Vec<u8>,
}

impl Observation {
    pub(crate) fn of(entity: &Entity, object: &Object<'_>) -> Result<Self, Error> {
        let keyless = || Error::Protocol(format!("a row of {} has no id or key", entity.name));
        Self::keyed(entity, key_of(entity, object).ok_or_else(keyless)?, object)
    }

    fn keyed(entity: &Entity, id: String, object: &Object<'_>) -> Result<Self, Error> {
        let size = object.iter().map(|(name, value)| name.len() + value.get().len() + 4).sum();

        let mut payload = String::with_capacity(size + 1);
        let mut hasher = Sha256::new();
        for (name, value) in object {
            payload.push(if payload.is_empty() { '{' } else { ',' });
            let start = payload.len();
            for part in ["\"", name, "\":", value.get()] {
                payload.push_str(part);
            }
            if !cell::is_null(*value) {
                hasher.update(&payload[start..]);
            }
        }
        payload.push('}');

        let mut cells = Vec::with_capacity(size);
        for field in &entity.fields {
            // A payload from before the field was added lacks it.
            let value = object.get(&*field.name).copied().unwrap_or(RawJson::NULL);
            cell::encode(field.storage, value, &mut cells)
                .ok_or_else(|| findings::value_does_not_fit(entity, field, &id, value.get()))?;
        }
        let hash = hasher.finalize().first_chunk().copied().map_or(DELETED, u128::from_le_bytes);
        Ok(Self { id, hash, payload, cells })
    }

    pub(crate) fn deletion(entity: &Entity, id: String) -> Self {
        let cells = vec![cell::NULL; entity.fields.len()];
        Self { id, hash: DELETED, payload: String::new(), cells }
    }

    /// Reads a row of the raw log.
    pub(crate) fn recorded(entity: &Entity, id: String, payload: &str) -> Result<Self, Error> {
        if payload.is_empty() {
            return Ok(Self::deletion(entity, id));
        }
        let object = serde_json::from_str(payload).map_err(|error| {
            Error::Database(format!("a raw payload of {} is not JSON: {error}", entity.name))
        })?;
        Self::keyed(entity, id, &object)
    }

    /// The key that the entity now gives this row, if its payload has the fields for that.
    pub(crate) fn current_key(&self, entity: &Entity) -> Option<String> {
        key_of(entity, &serde_json::from_str(&self.payload).ok()?)
    }

    pub(crate) fn is_deletion(&self) -> bool {
        self.payload.is_empty()
    }

    /// A field's value, as JSON.
    pub(crate) fn value(&self, field: &str) -> Option<String> {
        let object: Object<'_> = serde_json::from_str(&self.payload).ok()?;
        object.get(field).map(|value| value.get().to_owned())
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + self.id.len() + self.payload.capacity() + self.cells.capacity()
    }
}

fn key_of(entity: &Entity, object: &Object<'_>) -> Option<String> {
    let text =
        |field: &str| cell::text(object.get(field).copied().filter(|it| !cell::is_null(*it))?);
    Some(match &entity.key_field {
        Some(field) => key::join(&text(field)?, &text(ID)?),
        None => text(ID)?.into_owned(),
    })
}
