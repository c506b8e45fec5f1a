use std::fmt;

use stellar_xdr::{self as xdr, ScVal};

use crate::{Hash, decoder::value};

/// As much text as a transaction's memo holds.
const MAX_TEXT: usize = 28;

/// What a sender attached to say whom or what a payment is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memo {
    /// The first `len` of `bytes`, which need not be UTF-8.
    Text {
        bytes: [u8; MAX_TEXT],
        len: usize,
    },
    Id(u64),
    Hash(Hash),
    Return(Hash),
}

impl Memo {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Text { .. } => "text",
            Self::Id(_) => "id",
            Self::Hash(_) => "hash",
            Self::Return(_) => "return",
        }
    }

    pub(super) fn of_transaction(memo: &xdr::Memo) -> Option<Self> {
        match memo {
            xdr::Memo::None => None,
            xdr::Memo::Text(text) => Self::text(text.as_slice()),
            xdr::Memo::Id(id) => Some(Self::Id(*id)),
            xdr::Memo::Hash(hash) => Some(Self::Hash(Hash(hash.0))),
            xdr::Memo::Return(hash) => Some(Self::Return(Hash(hash.0))),
        }
    }

    /// A token's `to_muxed_id`, where that is not a number.
    pub(super) fn of_event(id: &ScVal) -> Option<Self> {
        match id {
            ScVal::String(text) => Self::text(text.as_slice()),
            ScVal::Bytes(bytes) => bytes.as_slice().try_into().ok().map(Hash).map(Self::Hash),
            _ => None,
        }
    }

    fn text(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; MAX_TEXT];
        bytes.get_mut(..text.len())?.copy_from_slice(text);
        Some(Self::Text { bytes, len: text.len() })
    }
}

/// Text is escaped as all chain strings are, an id is decimal, and a hash is hex.
impl fmt::Display for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { bytes, len } => f.pad(&value::escape(bytes.get(..*len).unwrap_or(bytes))),
            Self::Id(id) => id.fmt(f),
            Self::Hash(hash) | Self::Return(hash) => hash.fmt(f),
        }
    }
}
