use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Declaration, Watch};
use crate::{
    Address, ContractId, Hash, LedgerSeq,
    registry::{Member, Reason},
};

/// One source's settings. A change makes all its rows stale, unless [`Self::gives_same_rows`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSettings {
    /// Contracts that belong to the source on the user's word.
    pub contracts: BTreeMap<ContractId, AddedContract>,
    /// Read only by the sources whose admission is [`Admission::Watch`](super::Admission).
    pub watch: Watch,
    /// Holders whose rows are kept in every asset, by the sources that watch accounts.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub accounts: BTreeSet<Address>,
    /// What the source is, if it is not built in.
    pub declaration: Option<Declaration>,
    /// Hashes of code that is audited on the user's word.
    pub audited: BTreeSet<Hash>,
    #[serde(skip_serializing_if = "LoadedChildren::is_empty")]
    pub loaded: LoadedChildren,
}

/// What checkpoints have shown of a source's factories. It only grows, so no load loses a row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedChildren {
    /// Those that are not shipped.
    pub members: BTreeMap<ContractId, Member>,
    /// By factory, the ledger up to which all its children are known.
    pub complete_through: BTreeMap<ContractId, LedgerSeq>,
}

impl LoadedChildren {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn extend(&mut self, more: &Self) {
        self.members.extend(more.members.clone());
        for (&factory, &ledger) in &more.complete_through {
            let known = self.complete_through.entry(factory).or_insert(ledger);
            *known = ledger.max(*known);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddedContract {
    pub role: String,
    pub tokens: Vec<ContractId>,
}

impl SourceSettings {
    /// Whether the two differ at most in which code is audited, which shapes no row.
    pub fn gives_same_rows(&self, other: &Self) -> bool {
        self.unaudited() == other.unaudited()
    }

    /// Only what shapes rows.
    pub fn unaudited(&self) -> Self {
        let mut settings = Self { audited: BTreeSet::new(), ..self.clone() };
        settings.declaration.iter_mut().for_each(|declared| declared.audited.clear());
        settings
    }

    pub fn watches_nothing(&self) -> bool {
        self.watch == Watch::None && self.accounts.is_empty()
    }

    /// Whether later settings leave out an asset, an account or a contract that these name.
    pub fn is_narrowed_by(&self, later: &Self) -> bool {
        later.watch.union(&self.watch) != later.watch
            || !self.accounts.is_subset(&later.accounts)
            || self.contracts.keys().any(|contract| !later.contracts.contains_key(contract))
    }

    /// The added contracts, and the loaded ones as if they had been added.
    pub(crate) fn unshipped(&self) -> BTreeMap<ContractId, AddedContract> {
        let loaded = self.loaded.members.values().cloned();
        let loaded =
            loaded.map(|it| (it.contract, AddedContract { role: it.role, tokens: it.tokens }));
        loaded.chain(self.contracts.clone()).collect()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member> + '_ {
        let declared = self.declaration.iter().flat_map(Declaration::members);
        declared.chain(self.contracts.iter().map(|(contract, added)| Member {
            contract: *contract,
            role: added.role.clone(),
            tokens: added.tokens.clone(),
            reason: Reason::Added,
            parent: None,
        }))
    }
}
