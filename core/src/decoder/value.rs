//! Contract values, read exactly.

use std::fmt::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use ethnum::{I256, U256};
use serde_json::{Map, json};
use stellar_xdr::{Limits, ScMapEntry, ScVal, WriteXdr};

use crate::{Address, Amount, ContractId, table::Json};

/// A level can take two of JSON's, and common parsers stop at 128.
const MAX_JSON_DEPTH: u32 = 32;

/// Integers beyond 32 bits become strings and bytes become hex. What JSON cannot hold, or is
/// nested too deep, becomes `{"xdr": base64}`.
pub(crate) fn json(value: &ScVal) -> Json {
    nested_json(value, 0)
}

pub(crate) fn map_json(entries: &[ScMapEntry]) -> Json {
    nested_map_json(entries, 1)
}

fn nested_json(value: &ScVal, depth: u32) -> Json {
    match value {
        ScVal::Void => Json::Null,
        ScVal::Bool(value) => (*value).into(),
        ScVal::U32(value) => (*value).into(),
        ScVal::I32(value) => (*value).into(),
        ScVal::Vec(Some(items)) if depth < MAX_JSON_DEPTH => {
            items.iter().map(|item| nested_json(item, depth + 1)).collect()
        }
        ScVal::Map(Some(entries)) if depth < MAX_JSON_DEPTH => nested_map_json(entries, depth + 1),
        _ => {
            text(value).map_or_else(|| json!({ "xdr": STANDARD.encode(encode(value)) }), Json::from)
        }
    }
}

/// An object if each key has a text of its own, and else a list of pairs.
fn nested_map_json(entries: &[ScMapEntry], depth: u32) -> Json {
    let keys: Option<Map<_, _>> =
        entries.iter().map(|entry| Some((text(&entry.key)?, Json::Null))).collect();
    let values = entries.iter().map(|entry| (&entry.key, nested_json(&entry.val, depth)));
    if keys.is_some_and(|keys| keys.len() == entries.len()) {
        Json::Object(values.filter_map(|(key, value)| Some((text(key)?, value))).collect())
    } else {
        values.map(|(key, value)| Json::Array(vec![nested_json(key, depth), value])).collect()
    }
}

/// The text of a number, an address, a string, a symbol or some bytes.
pub(crate) fn text(value: &ScVal) -> Option<String> {
    match value {
        ScVal::Bytes(bytes) => Some(hex::encode(bytes)),
        ScVal::Address(address) => {
            let mut strkey = String::new();
            write!(strkey, "{address}").ok().map(|()| strkey)
        }
        _ => text_bytes(value).map(escape).or_else(|| Some(amount(value)?.to_string())),
    }
}

/// Postgres refuses NULs and invalid UTF-8, so those bytes are written `\xNN`, and `\` is doubled.
pub(crate) fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace('\\', r"\\").replace('\0', r"\x00"));
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

pub(crate) fn text_bytes(value: &ScVal) -> Option<&[u8]> {
    match value {
        ScVal::String(text) => Some(text.as_slice()),
        ScVal::Symbol(text) => Some(text.as_slice()),
        _ => None,
    }
}

pub(crate) fn is_text(value: &ScVal, text: &str) -> bool {
    text_bytes(value) == Some(text.as_bytes())
}

pub(crate) fn amount(value: &ScVal) -> Option<Amount> {
    Some(match value {
        ScVal::U32(number) => (*number).into(),
        ScVal::I32(number) => (*number).into(),
        ScVal::I64(number) => (*number).into(),
        ScVal::U128(parts) => u128::from(parts).into(),
        ScVal::I128(parts) => i128::from(parts).into(),
        ScVal::U256(_) => u256(value)?.into(),
        ScVal::I256(it) => {
            let high = join(it.hi_hi.cast_unsigned(), it.hi_lo).cast_signed();
            I256::from_words(high, join(it.lo_hi, it.lo_lo).cast_signed()).into()
        }
        _ => u64(value)?.into(),
    })
}

pub(crate) fn u256(value: &ScVal) -> Option<U256> {
    let ScVal::U256(parts) = value else { return None };
    Some(U256::from_words(join(parts.hi_hi, parts.hi_lo), join(parts.lo_hi, parts.lo_lo)))
}

fn join(high: u64, low: u64) -> u128 {
    (u128::from(high) << 64) | u128::from(low)
}

pub(crate) fn u64(value: &ScVal) -> Option<u64> {
    match value {
        ScVal::U64(number) => Some(*number),
        ScVal::Timepoint(time) => Some(time.0),
        ScVal::Duration(duration) => Some(duration.0),
        _ => None,
    }
}

pub(crate) fn address(value: &ScVal) -> Option<Address> {
    match value {
        ScVal::Address(address) => Some(address.into()),
        _ => None,
    }
}

pub(crate) fn contract(value: &ScVal) -> Option<ContractId> {
    address(value)?.contract()
}

/// Empty unless the value is a list.
pub(crate) fn items(value: &ScVal) -> &[ScVal] {
    match value {
        ScVal::Vec(Some(items)) => items,
        _ => &[],
    }
}

pub(crate) fn list<'a>(items: impl IntoIterator<Item = &'a ScVal>) -> ScVal {
    ScVal::Vec(items.into_iter().cloned().collect::<Vec<_>>().try_into().ok())
}

/// The value under a symbol or string.
pub(crate) fn entry<'a>(entries: &'a [ScMapEntry], key: &str) -> Option<&'a ScVal> {
    entries.iter().find(|entry| is_text(&entry.key, key)).map(|entry| &entry.val)
}

/// Writing to memory without limits cannot fail.
pub(crate) fn encode(value: &impl WriteXdr) -> Vec<u8> {
    value.to_xdr(Limits::none()).unwrap_or_default()
}

/// An instance's storage. Empty for any other value.
pub(crate) fn storage(value: &ScVal) -> &[ScMapEntry] {
    match value {
        ScVal::ContractInstance(instance) => instance.storage.as_ref().map_or(&[], |map| map),
        _ => &[],
    }
}
