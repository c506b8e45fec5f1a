//! What must hold of a proof's JSON before its fields are read.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// The `format` of a JSON object.
pub(super) fn format_of(text: &str) -> serde_json::Result<Option<String>> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
    Ok(fields.get("format").and_then(|format| serde_json::from_str(format.get()).ok()))
}

/// Of two equal keys we would check one, and another reader might believe the other.
pub(super) fn refuse_repeated_keys(text: &str) -> serde_json::Result<()> {
    serde_json::from_str(text).map(|Unambiguous| ())
}

struct Unambiguous;

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?),)*) => {$(
        fn $visit<E: Error>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Unambiguous {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept! {
        visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str),
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut seen = BTreeSet::new();
        while let Some((key, Self)) = fields.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(Error::custom(format!("the key {key:?} is given twice")));
            }
        }
        Ok(self)
    }
}
