//! The small values that everything else is made of.

mod address;
mod amount;
mod asset;
mod hash;
mod muxed;
mod network;
mod range;
mod timestamp;

pub use self::{
    address::{Address, ContractId},
    amount::Amount,
    asset::{ClassicAsset, TypedAsset},
    hash::Hash,
    muxed::{MuxedAddress, Party},
    network::Network,
    range::{LedgerRange, LedgerSeq, RangeSet},
    timestamp::Timestamp,
};

/// Text that is not the kind of value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(100).collect(), expected }
    }
}

/// Makes a type's text form its `Debug` and serde form too.
macro_rules! written_as_text {
    ($type:ty) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use written_as_text;
