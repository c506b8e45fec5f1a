//! The classic assets that a ledger names. Any contract can imitate an asset's events and entries, so
//! only one whose address derives from an asset counts.

use std::collections::HashMap;

use ledgerproof_core::{Address, ClassicAsset, ContractId, Network};
use stellar_xdr::Asset;

pub(super) struct Assets<'a> {
    network: &'a Network,
    pub(super) lumens: ContractId,
    keys: HashMap<ClassicAsset, ContractId>,
    by_key: HashMap<ContractId, ClassicAsset>,
    /// `None` for a text that names no asset.
    by_name: HashMap<Vec<u8>, Option<ContractId>>,
}

impl<'a> Assets<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        let native = ClassicAsset::from(Asset::Native);
        let lumens = native.contract_id(network);
        let keys = [(native.clone(), lumens)].into();
        Self { network, lumens, keys, by_key: [(lumens, native)].into(), by_name: HashMap::new() }
    }

    /// Learns the asset.
    pub(super) fn key(&mut self, asset: ClassicAsset) -> ContractId {
        *self.keys.entry(asset).or_insert_with_key(|asset| {
            let key = asset.contract_id(self.network);
            self.by_key.insert(key, asset.clone());
            key
        })
    }

    /// Learns the asset that an event's topic names.
    pub(super) fn key_of_name(&mut self, name: &[u8]) -> Option<ContractId> {
        if let Some(key) = self.by_name.get(name) {
            return *key;
        }
        let asset = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
        let key = asset.map(|asset| self.key(asset));
        self.by_name.insert(name.to_vec(), key);
        key
    }

    pub(super) fn knows(&self, key: ContractId) -> bool {
        self.by_key.contains_key(&key)
    }

    pub(super) fn issuer(&self, key: ContractId) -> Option<Address> {
        self.by_key.get(&key)?.issuer()
    }

    pub(super) fn name(&self, key: ContractId) -> String {
        self.by_key.get(&key).map_or_else(|| key.to_string(), ToString::to_string)
    }
}
