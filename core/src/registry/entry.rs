use serde::{Deserialize, Serialize};

use crate::{
    ContractId, LedgerSeq,
    table::{Json, Label, Record, labels, row},
};

labels! {
    /// Why a contract belongs to a source.
    Reason {
        /// It is one of the source's trust roots.
        Root = "root",
        /// It is among the known contracts that come with ledgerproof.
        Shipped = "shipped",
        /// The settings name it.
        Added = "added",
        /// A loaded checkpoint shows it to be a factory's child.
        Loaded = "loaded",
        /// An admitted contract announced it.
        Announced = "announced",
        /// Its address derives from a trust root's.
        Derived = "derived",
    }
}

/// A contract that belongs to a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub contract: ContractId,
    /// What it is to its protocol, such as `factory` or `pool`.
    pub role: String,
    /// A pool's tokens in the pool's own order, where they are known.
    pub tokens: Vec<ContractId>,
    pub reason: Reason,
    /// The contract that announced it, or from whose address its own derives.
    pub parent: Option<ContractId>,
}

impl Member {
    pub(super) fn from_record(record: &Record) -> Option<Self> {
        serde_json::to_value(record).and_then(serde_json::from_value).ok()
    }

    pub(crate) fn adds_tokens_to(&self, other: &Self) -> bool {
        other.tokens.is_empty() && !self.tokens.is_empty()
    }

    pub(super) fn decodes_like(&self, other: &Self) -> bool {
        self.role == other.role && self.tokens == other.tokens
    }

    fn tokens_json(&self) -> Json {
        self.tokens.iter().map(ToString::to_string).collect()
    }
}

row! {
    /// The chain's word that a contract belongs to a source from this operation on.
    Announcement {
        contract: ContractId,
        role: Label,
        tokens: Json,
        reason: Reason,
        parent: Option<ContractId>,
    }
}

impl Announcement {
    pub(super) fn member(&self) -> Member {
        let tokens = self.tokens.as_array().into_iter().flatten();
        Member {
            contract: self.contract,
            role: self.role.to_string(),
            tokens: tokens.filter_map(|token| token.as_str()?.parse().ok()).collect(),
            reason: self.reason,
            parent: self.parent,
        }
    }
}

impl From<&Member> for Announcement {
    fn from(member: &Member) -> Self {
        Self {
            contract: member.contract,
            role: member.role.clone().into(),
            tokens: member.tokens_json(),
            reason: member.reason,
            parent: member.parent,
        }
    }
}

row! {
    /// A row of `contracts`: the registry, for people to read. Ingest never does.
    ContractRow {
        source: Label,
        contract: ContractId,
        role: Label,
        tokens: Json,
        reason: Reason,
        parent: Option<ContractId>,
        /// Where it was announced. Null if it belongs in every ledger.
        ledger: Option<LedgerSeq>,
    }
}

impl ContractRow {
    pub(crate) fn new(source: Label, member: &Member, ledger: Option<LedgerSeq>) -> Self {
        let Announcement { contract, role, tokens, reason, parent } = member.into();
        Self { source, contract, role, tokens, reason, parent, ledger }
    }
}
