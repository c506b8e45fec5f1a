//! What a statement needs of a checkpoint's state.

use std::collections::BTreeSet;

use stellar_xdr::{ContractExecutable, LedgerEntryData, ScMapEntry, ScVal};

use super::activity::names;
use crate::{
    Address, ContractId, Limits, Network,
    decoder::value::{self, encode},
    state::{StateBalance, StateEntry},
};

/// Where an entry of contract data has its key.
const KEY_AT: usize = 48;
/// How an asset's instance goes on from there: its key, persistent, an instance, of an asset.
const ASSET_INSTANCE: [u8; 16] = [0, 0, 0, 20, 0, 0, 0, 1, 0, 0, 0, 19, 0, 0, 0, 1];

/// One holder's part of a checkpoint's state.
#[derive(Clone, Debug, Default)]
pub struct HolderState {
    pub balances: Vec<StateBalance>,
    /// The deployed contracts of the classic assets that it issues.
    pub issued: BTreeSet<ContractId>,
}

impl HolderState {
    /// Takes any entry, and decodes only one that names the holder.
    pub fn add(
        &mut self,
        holder: Address,
        entry: StateEntry,
        network: &Network,
        limits: &Limits,
    ) -> Result<(), stellar_xdr::Error> {
        self.balances.extend(StateBalance::of_holder(holder, entry, network, limits)?);
        let is_asset = entry.xdr.get(KEY_AT..).is_some_and(|it| it.starts_with(&ASSET_INSTANCE));
        if is_asset && names(entry.xdr, holder) {
            self.issued.extend(issued_by(holder, &entry.decode(limits)?.data));
        }
        Ok(())
    }
}

/// The contract, if this is the instance of an asset of the issuer's. Its admin can be another.
fn issued_by(issuer: Address, entry: &LedgerEntryData) -> Option<ContractId> {
    let LedgerEntryData::ContractData(data) = entry else { return None };
    let ScVal::ContractInstance(instance) = &data.val else { return None };
    let names_issuer = |it: &ScMapEntry| {
        matches!(value::items(&it.key), [tag] if value::is_text(tag, "AssetInfo"))
            && names(&encode(&it.val), issuer)
    };
    let is_issued = instance.executable == ContractExecutable::StellarAsset
        && value::storage(&data.val).iter().any(names_issuer);
    Address::from(&data.contract).contract().filter(|_| is_issued)
}
