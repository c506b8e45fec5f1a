//! A JSON value as the source wrote it.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};

/// The name under which `serde_json` gives a value's text, checked to be JSON, as a map's one entry.
const UNPARSED: &str = "$serde_json::private::RawValue";

/// Stands in for `serde_json`'s `RawValue`, which refuses an object whose first key is
/// [`UNPARSED`]. Any contract can put that into a `jsonb` cell.
#[derive(Clone, Copy)]
pub(crate) struct RawJson<'a>(&'a str);

impl<'a> RawJson<'a> {
    pub(crate) const NULL: Self = Self("null");

    pub(crate) fn get(self) -> &'a str {
        self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawJson<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_newtype_struct(UNPARSED, TextVisitor).map(Self)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = &'de str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let entry = map.next_entry::<IgnoredAny, _>()?;
        entry.map(|(_, text)| text).ok_or_else(|| A::Error::missing_field(UNPARSED))
    }
}
