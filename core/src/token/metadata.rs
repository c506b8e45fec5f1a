//! Decimals, symbol and name, where the common libraries keep them in a token's instance.
//!
//! This is convention only: the truth is whatever the token's `decimals()` returns.

use serde::{Deserialize, Deserializer, de::Error};
use stellar_xdr::{LedgerEntry, LedgerEntryData, ScMapEntry, ScVal};

use crate::{Limits, decoder::value, table::labels, xdr};

/// With more, no `i128` could hold one whole unit.
pub const MAX_DECIMALS: u32 = 38;
/// A longer symbol or name is left out, since it would be in every answer about the token.
const MAX_TEXT_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metadata {
    #[serde(deserialize_with = "decimals")]
    pub decimals: Option<u32>,
    pub symbol: Option<String>,
    pub name: Option<String>,
}

labels! {
    MetadataLayout {
        /// `decimal` under `METADATA`.
        SorobanSdk = "soroban_sdk",
        /// `decimals` under `METADATA`.
        OpenZeppelin = "openzeppelin",
        /// `decimals` under `["Meta"]`.
        OpenZeppelin07 = "openzeppelin_0_7",
    }
}

impl Metadata {
    /// Takes the XDR of a `LedgerEntry`. Needs [`Limits::stack_bytes`] of stack.
    pub fn of_instance(entry: &[u8], limits: &Limits) -> Option<(MetadataLayout, Self)> {
        let LedgerEntryData::ContractData(data) =
            xdr::decode::<LedgerEntry>(entry, limits).ok()?.data
        else {
            return None;
        };
        let found: Vec<_> = value::storage(&data.val).iter().flat_map(read).collect();
        let (layout, mut metadata) = found.first()?.clone();
        // An upgrade can leave the old layout behind, and nothing says which one the code reads.
        if found.iter().any(|(_, other)| other.decimals != metadata.decimals) {
            metadata.decimals = None;
        }
        Some((layout, metadata))
    }
}

fn read(stored: &ScMapEntry) -> Vec<(MetadataLayout, Metadata)> {
    use MetadataLayout::{OpenZeppelin, OpenZeppelin07, SorobanSdk};
    let is_symbol =
        |key: &ScVal, text| matches!(key, ScVal::Symbol(_)) && value::is_text(key, text);
    let layouts: &[_] = match value::items(&stored.key) {
        [] if is_symbol(&stored.key, "METADATA") => {
            &[(SorobanSdk, "decimal"), (OpenZeppelin, "decimals")]
        }
        [key] if is_symbol(key, "Meta") => &[(OpenZeppelin07, "decimals")],
        _ => &[],
    };
    let ScVal::Map(Some(fields)) = &stored.val else { return Vec::new() };
    let text = |key| {
        let bytes = value::text_bytes(value::entry(fields, key)?)?;
        (bytes.len() <= MAX_TEXT_BYTES).then(|| value::escape(bytes))
    };
    let in_layout = |&(layout, key): &(MetadataLayout, &str)| {
        let decimals = match value::entry(fields, key)? {
            ScVal::U32(decimals) if *decimals <= MAX_DECIMALS => Some(*decimals),
            _ => None,
        };
        Some((layout, Metadata { decimals, symbol: text("symbol"), name: text("name") }))
    };
    layouts.iter().filter_map(in_layout).collect()
}

fn decimals<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u32>, D::Error> {
    match u32::deserialize(value)? {
        decimals @ 0..=MAX_DECIMALS => Ok(Some(decimals)),
        _ => Err(D::Error::custom(format!("a token has at most {MAX_DECIMALS} decimals"))),
    }
}
