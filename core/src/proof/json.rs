//! What must hold of a proof's JSON before its fields are read.

use std::{cell::Cell, collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use super::limits::MAX_JSON_VALUES;
use crate::table::Verbatim;

/// The `format` of a JSON object.
pub(super) fn format_of(text: &str) -> serde_json::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Head {
        format: Option<Verbatim>,
    }
    // A struct can be read from an array too.
    if !text.trim_start().starts_with('{') {
        return Err(Error::custom("it does not begin with `{`"));
    }
    let Head { format } = serde_json::from_str(text)?;
    Ok(format.and_then(|Verbatim(format)| format.as_str().map(str::to_owned)))
}

pub(super) enum ScanError {
    TooManyValues,
    Invalid(serde_json::Error),
}

/// Counts the values without keeping them, and refuses a repeated key: of two equal keys we would
/// check one, and another reader might believe the other.
pub(super) fn scan(text: &str) -> Result<(), ScanError> {
    let values = Cell::new(0);
    let scanned = ValueCounter(&values).deserialize(&mut serde_json::Deserializer::from_str(text));
    if values.get() > MAX_JSON_VALUES {
        return Err(ScanError::TooManyValues);
    }
    scanned.map_err(ScanError::Invalid)
}

/// Holds the number of values so far.
#[derive(Clone, Copy)]
struct ValueCounter<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for ValueCounter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        self.0.update(|values| values + 1);
        if self.0.get() > MAX_JSON_VALUES {
            return Err(Error::custom("too many values"));
        }
        json.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?),)*) => {$(
        fn $visit<E: Error>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for ValueCounter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept! {
        visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str),
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut seen = BTreeSet::new();
        while let Some(key) = fields.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(Error::custom(format!("the key {key:?} is given twice")));
            }
            fields.next_value_seed(self)?;
        }
        Ok(())
    }
}
