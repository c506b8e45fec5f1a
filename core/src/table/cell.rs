use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde_json::Value;

use super::Field;
use crate::{Address, Amount, Hash, Timestamp};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    /// A ledger, a position or a count.
    Number,
    /// Stroops that fit 64 bits.
    Fee,
    Amount,
    Time,
    Hash,
    Xdr,
    Address,
    Text,
    /// Text with few distinct values.
    Label,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub nullable: bool,
}

impl Column {
    pub const fn of<T: Field>(name: &'static str) -> Self {
        Self { name, kind: T::KIND, nullable: T::NULLABLE }
    }
}

/// One value of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Number(u32),
    Fee(i64),
    Amount(Amount),
    Time(Timestamp),
    Hash(Hash),
    Xdr(Cow<'a, Bytes>),
    Address(Address),
    Text(&'a str),
    Json(&'a Value),
}

impl Cell<'_> {
    /// Amounts become strings, hashes hex, XDR base64 and times RFC 3339.
    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Number(value) => (*value).into(),
            Self::Fee(value) => value.to_string().into(),
            Self::Amount(value) => value.to_string().into(),
            Self::Time(value) => value.to_string().into(),
            Self::Hash(value) => value.to_string().into(),
            Self::Xdr(value) => STANDARD.encode(value.as_ref()).into(),
            Self::Address(value) => value.to_string().into(),
            Self::Text(value) => (*value).into(),
            Self::Json(value) => (*value).clone(),
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Appends an encoding under which different cells of one column differ.
    #[inline(always)]
    #[allow(clippy::inline_always, reason = "each column's kind is known, so the match folds away")]
    pub(crate) fn write_canonical(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        let sized = |out: &mut Vec<u8>, bytes: &[u8]| {
            out.push(1);
            out.extend_from_slice(&(bytes.len() as u64).to_be_bytes());
            out.extend_from_slice(bytes);
        };
        match self {
            Self::Null => put(0, &[]),
            Self::Bool(value) => put(1, &[u8::from(*value)]),
            Self::Number(value) => put(1, &value.to_be_bytes()),
            Self::Fee(value) => put(1, &value.to_be_bytes()),
            Self::Time(value) => put(1, &value.millis().to_be_bytes()),
            Self::Hash(value) => put(1, &value.0),
            Self::Address(Address::Account(key)) => put(1, key),
            Self::Address(Address::Contract(id)) => put(2, &id.0),
            Self::Address(Address::ClaimableBalance(id)) => put(3, id),
            Self::Address(Address::LiquidityPool(id)) => put(4, id),
            Self::Xdr(value) => sized(out, value),
            Self::Text(value) => sized(out, value.as_bytes()),
            Self::Amount(value) => sized(out, value.to_string().as_bytes()),
            Self::Json(value) => sized(out, value.to_string().as_bytes()),
        }
    }
}
