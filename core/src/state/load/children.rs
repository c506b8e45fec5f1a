//! Finds the children of the sources' factories among a checkpoint's entries.

use std::collections::{BTreeMap, BTreeSet};

use stellar_xdr::{ContractDataEntry, ScVal};

use super::{LoadScope, PoolRow};
use crate::{
    Address, ContractId, LedgerSeq, Limits, Network,
    decoder::Child,
    project::{LoadedChildren, Projector, SourceError, SourceSettings},
    registry::Member,
    sources,
};

/// One source's.
pub(super) struct ChildSearch {
    projector: Projector,
    factories: BTreeSet<ContractId>,
    found: BTreeMap<ContractId, Member>,
    /// The shipped children that exist at the checkpoint.
    expected: BTreeSet<ContractId>,
}

impl ChildSearch {
    /// One for each built-in source that has a factory, whether it is enabled or not.
    pub(super) fn all(
        scope: &LoadScope,
        network: &Network,
        limits: &Limits,
    ) -> Result<Vec<Self>, SourceError> {
        let mut all = Vec::new();
        for name in sources::names() {
            let contracts = scope.added.get(&name).cloned().unwrap_or_default();
            let settings = SourceSettings { contracts, ..SourceSettings::default() };
            let projector = sources::projector(&name, &settings, network, limits)?;
            let factories = projector.factories();
            if !factories.is_empty() {
                let found = BTreeMap::new();
                all.push(Self { projector, factories, found, expected: BTreeSet::new() });
            }
        }
        Ok(all)
    }

    /// Whether an entry of this contract, other than its instance, may name a child.
    pub(super) fn reads_storage_of(&self, contract: ContractId) -> bool {
        self.factories.contains(&contract)
    }

    /// The rows of the children that the entry is the first to show.
    pub(super) fn add(&mut self, contract: ContractId, data: &ContractDataEntry) -> Vec<PoolRow> {
        let is_instance = data.key == ScVal::LedgerKeyContractInstance;
        if is_instance && self.projector.ships_child(&contract) {
            self.expected.insert(contract);
        }
        if !is_instance && !self.reads_storage_of(contract) {
            return Vec::new();
        }
        let mut rows = Vec::new();
        for Child { member, reserves } in self.projector.children(contract, data) {
            if self.found.contains_key(&member.contract) {
                continue;
            }
            rows.push(PoolRow {
                source: self.projector.name().clone(),
                pool: Address::Contract(member.contract),
                role: member.role.clone().into(),
                parent: member.parent,
                tokens: member.tokens.iter().map(ToString::to_string).collect(),
                reserves: reserves.map(|all| all.iter().map(ToString::to_string).collect()),
            });
            self.found.insert(member.contract, member);
        }
        rows
    }

    /// The source's name, and what its settings gain. A search that missed a known child has
    /// misread the storage, and does not claim to have found all.
    pub(super) fn finish(self, checkpoint: LedgerSeq) -> (String, LoadedChildren) {
        let Self { projector, factories, mut found, expected } = self;
        let found_all = projector.finds_all_children()
            && expected.iter().all(|contract| found.contains_key(contract));
        found.retain(|contract, _| !projector.ships_child(contract));
        let complete = factories.into_iter().filter(|_| found_all);
        let complete_through = complete.map(|factory| (factory, checkpoint)).collect();
        (projector.name().to_string(), LoadedChildren { members: found, complete_through })
    }
}
