//! A place between two rows. It names a key and not a count, so no write can move it.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ledgerproof_core::{
    Timestamp,
    table::{Column, Json, Kind, Record},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::api) enum Order {
    Asc,
    Desc,
}

impl Order {
    pub(super) fn reversed(self) -> Self {
        if self == Self::Asc { Self::Desc } else { Self::Asc }
    }
}

/// Where a walk begins.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::api) struct Start {
    pub(super) key: Vec<String>,
    /// Whether the row with this key is the walk's first, or the one before its first.
    pub(super) inclusive: bool,
}

impl Start {
    pub(in crate::api) fn after(row: &Record, key: &[Column]) -> Self {
        let text = |column: &Column| match row.get(column.name) {
            Json::String(text) => text.clone(),
            Json::Null => String::new(),
            other => other.to_string(),
        };
        Self { key: key.iter().map(text).collect(), inclusive: false }
    }

    /// `None` unless Postgres can read each part as its column's type.
    pub(in crate::api) fn checked(self, key: &[Column]) -> Option<Self> {
        let canonicalize = |(column, text): (&Column, String)| match column.kind {
            Kind::Number => text.parse::<u32>().ok().map(|number| number.to_string()),
            Kind::Time => text.parse::<Timestamp>().ok().map(|time| time.to_string()),
            _ => Some(text).filter(|text| !text.contains('\0')),
        };
        (self.key.len() == key.len()).then_some(())?;
        let key = key.iter().zip(self.key).map(canonicalize).collect::<Option<_>>()?;
        Some(Self { key, ..self })
    }

    /// The same place, for a walk the other way.
    pub(super) fn turned(&self) -> Self {
        Self { key: self.key.clone(), inclusive: !self.inclusive }
    }
}

/// The order in which a page is shown, the order in which its rows are found, and from where.
#[derive(Serialize, Deserialize)]
pub(super) struct Cursor(pub(super) Order, pub(super) Order, pub(super) Start);

/// Text that is safe in a URL and in a header.
pub(in crate::api) fn encode(value: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(value).unwrap_or_default())
}

pub(in crate::api) fn decode<T: for<'de> Deserialize<'de>>(text: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}
