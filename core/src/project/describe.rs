//! What the docs, the API and the verifier are told about a source.

use std::collections::BTreeSet;

use super::{Admission, CheckedAgainst, TimeRule, View};
use crate::{
    ContractId, Hash, LedgerSeq,
    decoder::shape::{Handling, Shape, Via},
    served::ServedTable,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub summary: &'static str,
    pub version: u32,
    pub admission: Admission,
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShapeDescription {
    pub roles: Vec<String>,
    pub kind: String,
    /// For a call, the topic is its function and the body its arguments.
    pub is_call: bool,
    pub topics: String,
    pub body: String,
    /// `None` if it needs no row.
    pub table: Option<ServedTable>,
    pub checked: CheckedAgainst,
}

impl From<&Shape> for ShapeDescription {
    fn from(shape: &Shape) -> Self {
        let (topics, body) = shape.text.clone();
        let table = match shape.handling {
            Handling::Fills(table) => Some(table),
            Handling::Ignored => None,
            Handling::Recorded | Handling::Piece | Handling::Unnamed => {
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
