//! JSON whose keys may come from the chain.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Map;

use super::Json;

/// Reads JSON as it was written. Use it for anything that holds a contract's maps.
pub fn parse_json(text: &str) -> serde_json::Result<Json> {
    serde_json::from_str(text).map(|Verbatim(value)| value)
}

/// A value in which every key is only a key. `serde_json`'s `Value` misreads, and its `RawValue`
/// refuses, a key such as `$serde_json::private::RawValue`, which any contract can emit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Verbatim(pub Json);

impl<'de> Deserialize<'de> for Verbatim {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(VerbatimVisitor).map(Self)
    }
}

struct VerbatimVisitor;

macro_rules! scalars {
    ($($visit:ident($type:ty),)*) => {$(
        fn $visit<E: Error>(self, value: $type) -> Result<Json, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for VerbatimVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars! {
        visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str),
    }

    fn visit_unit<E: Error>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let mut array = Vec::new();
        while let Some(Verbatim(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(Json::Array(array))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Json, A::Error> {
        let mut object = Map::new();
        while let Some((key, Verbatim(value))) = fields.next_entry()? {
            object.insert(key, value);
        }
        Ok(Json::Object(object))
    }
}
