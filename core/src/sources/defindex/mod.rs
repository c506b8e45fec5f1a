use std::{collections::BTreeMap, sync::OnceLock};

use super::derive;
use crate::{
    ContractId,
    decoder::{Decoder, Operation, Source},
    registry::Member,
};

pub(super) const SOURCE: Source = Source {
    decoder: || Box::<Defindex>::default(),
    ..source!(
        "defindex", version 1, Derivation,
        "DeFindex's factories, vaults and strategies. No event names a new vault, so the first \
         10,000 of each factory are admitted on their addresses. One deposit shows in the vault, \
         the strategy and the Blend pool: sum one layer only. A harvest's `amount` is BLND."
    )
};

/// A hundred times what the busiest factory had made by July 2026.
const VAULTS_PER_FACTORY: u32 = 10_000;

#[derive(Default)]
struct Defindex {
    /// Each possible vault's factory. It follows from the settings, and is seldom needed.
    factories: OnceLock<BTreeMap<ContractId, ContractId>>,
}

impl Decoder for Defindex {
    fn derive(&self, emitter: ContractId, topic: &str, op: Operation) -> Option<Member> {
        let factories =
            (topic == "DeFindexVault").then(|| self.factories.get_or_init(|| vaults(op)))?;
        Some(derive::member((emitter, "vault"), *factories.get(&emitter)?, Vec::new()))
    }
}

/// A vault's salt starts with its number.
fn vaults(op: Operation) -> BTreeMap<ContractId, ContractId> {
    let vault = |factory, number: u32| {
        let mut salt = [0; 32];
        salt[..4].copy_from_slice(&number.to_be_bytes());
        (derive::deployed(op.network(), factory, salt), factory)
    };
    let of_factory = |factory| (0..VAULTS_PER_FACTORY).map(move |number| vault(factory, number));
    derive::factories(op.context).flat_map(of_factory).collect()
}
