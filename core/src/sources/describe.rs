//! What the docs, the API and the verifier are told about a source.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    TimeRule, View,
    shape::{Outcome, Shape, Via},
};
use crate::{ContractId, Hash, LedgerSeq, served::ServedTable, table::labels};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Description {
    pub name: String,
    pub summary: &'static str,
    pub version: u32,
    pub gate: Gate,
    pub tables: &'static [ServedTable],
    /// What a contract can be to the source.
    pub roles: BTreeSet<String>,
    /// The trust roots, each after its role.
    pub roots: Vec<(String, ContractId)>,
    /// The ledger from which it must have read the chain to know all its factories' contracts.
    pub factory_history: Option<LedgerSeq>,
    /// Whether `undecoded` has each event that such a contract could have emitted.
    pub records_strangers: bool,
    /// The rule that `published_at` obeys, if the source is an oracle.
    pub time_rule: Option<TimeRule>,
    /// The code that its contracts may run. Empty if it needs no audit.
    pub audited: BTreeSet<Hash>,
    pub shapes: Vec<ShapeDescription>,
    pub views: Vec<View>,
}

/// One layout of an event or a call, in the notation of `docs/declared-sources.md`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ShapeDescription {
    pub roles: Vec<String>,
    pub kind: String,
    /// For a call, the topic is its function and the body its arguments.
    pub is_call: bool,
    pub topics: String,
    pub body: String,
    /// `None` if it needs no row.
    pub table: Option<ServedTable>,
    pub checked: Checked,
}

impl From<&Shape> for ShapeDescription {
    fn from(shape: &Shape) -> Self {
        let (topics, body) = shape.text.clone();
        let table = match shape.outcome {
            Outcome::Fills(table) => Some(table),
            Outcome::Ignored => None,
            Outcome::Recorded | Outcome::Piece | Outcome::Unnamed => {
                Some(ServedTable::ProtocolEvents)
            }
        };
        Self {
            roles: shape.roles.clone(),
            kind: shape.kind.to_string(),
            is_call: shape.via == Via::Call,
            topics,
            body,
            table,
            checked: shape.checked,
        }
    }
}

labels! {
    /// What admits a source's data.
    Gate {
        /// The network itself wrote it.
        Ledger = "ledger",
        /// The contract is on a list.
        AllowList = "allow_list",
        /// The contract is a trust root, or one announced it.
        Factory = "factory",
        /// As for a factory, or the contract's address derives from a trust root's.
        Derivation = "derivation",
        /// The asset is watched.
        Watch = "watch",
    }
}

labels! {
    /// What a shape was checked against.
    Checked {
        Mainnet = "mainnet",
        /// A specification, a contract's source or a description, and no real bytes.
        Specification = "spec",
    }
}

impl Gate {
    /// The rule, as a phrase.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Ledger => "none is needed: the network itself wrote the data",
            Self::AllowList => "the contract is listed",
            Self::Factory => "the contract is listed, or an admitted factory announced it",
            Self::Derivation => {
                "the contract is listed or announced, or its address derives from a factory's"
            }
            Self::Watch => "the asset is watched",
        }
    }
}
