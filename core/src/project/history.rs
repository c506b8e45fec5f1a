//! How much of the chain a source must have read to know every contract of its factories.

use std::collections::BTreeSet;

use stellar_xdr::ContractDataEntry;

use super::Projector;
use crate::{ContractId, LedgerSeq, Network, decoder::Child, registry::Reason};

impl Projector {
    /// The first ledger in which a factory could announce a contract that is not listed. `None` if
    /// the source has no factory.
    pub fn factory_history(&self) -> Option<LedgerSeq> {
        let roles = self.context.shapes.announcing_roles();
        let factories = self.context.listed.values().filter(|member| roles.contains(&member.role));
        let is_shipped = factories.map(|it| it.reason != Reason::Added).min()?;
        let is_listed = is_shipped && self.context.network == Network::pubnet();
        let listed_through = if is_listed { self.source.listed_through } else { None };
        let unlisted = listed_through.and_then(|ledger| LedgerSeq(ledger).next());
        let unlisted = unlisted.unwrap_or(self.context.network.first_with_contracts());
        let loaded = self.factories().into_iter().map(|it| self.loaded_through.get(&it)?.next());
        Some(loaded.min().flatten().map_or(unlisted, |unloaded| unloaded.max(unlisted)))
    }

    /// The listed contracts that announce others.
    pub(crate) fn factories(&self) -> BTreeSet<ContractId> {
        let roles = self.context.shapes.announcing_roles();
        let listed = self.context.listed.values();
        listed.filter(|member| roles.contains(&member.role)).map(|it| it.contract).collect()
    }

    /// Whether the contract comes with the release, and is no trust root.
    pub(crate) fn ships_child(&self, contract: &ContractId) -> bool {
        self.context.listed.get(contract).is_some_and(|it| it.reason == Reason::Shipped)
    }

    pub(crate) fn finds_all_children(&self) -> bool {
        self.source.finds_all_children
    }

    pub(crate) fn children(&self, of: ContractId, entry: &ContractDataEntry) -> Vec<Child> {
        self.decoder.children(of, entry, &self.context)
    }
}
