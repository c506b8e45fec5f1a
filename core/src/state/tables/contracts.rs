//! The rows of contracts' data and code.

use bytes::Bytes;
use serde_json::json;
use stellar_xdr::{
    ContractCodeEntry, ContractDataDurability, ContractDataEntry, ContractExecutable, ScVal,
};

use super::{Common, record};
use crate::{
    Address, Hash,
    decoder::value,
    table::{Json, Label, Record},
};

pub(super) fn data(it: &ContractDataEntry, archived: bool, common: &Common) -> Record {
    let stored = match &it.val {
        ScVal::ContractInstance(instance) => {
            let (kind, wasm_hash) = executable(&instance.executable);
            let storage = instance.storage.as_ref().map(|map| value::map_json(map));
            json!({"executable": kind, "wasm_hash": wasm_hash, "storage": storage})
        }
        other => value::json(other),
    };
    record! { common;
        contract: Address = (&it.contract).into(),
        durability: Label = durability(it.durability).into(),
        key: Json = key(&it.key),
        value: Json = stored,
        archived: bool = archived,
    }
}

pub(super) fn code(it: &ContractCodeEntry, archived: bool, common: &Common) -> Record {
    record! { common;
        hash: Hash = Hash(it.hash.0),
        wasm: Bytes = Bytes::copy_from_slice(&it.code),
        archived: bool = archived,
    }
}

pub(super) fn durability(durability: ContractDataDurability) -> &'static str {
    match durability {
        ContractDataDurability::Persistent => "persistent",
        ContractDataDurability::Temporary => "temporary",
    }
}

pub(super) fn key(key: &ScVal) -> Json {
    match key {
        ScVal::LedgerKeyContractInstance => json!({"instance": true}),
        ScVal::LedgerKeyNonce(it) => json!({"nonce": it.nonce.to_string()}),
        other => value::json(other),
    }
}

/// Its kind, and the hash of its code if it has one.
pub(in crate::state) fn executable(it: &ContractExecutable) -> (&'static str, Option<Hash>) {
    match it {
        ContractExecutable::Wasm(hash) => ("wasm", Some(Hash(hash.0))),
        ContractExecutable::StellarAsset => ("stellar_asset", None),
        ContractExecutable::ExternalRef(_) => ("external_ref", None),
    }
}
