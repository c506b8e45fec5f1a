//! What is stored beside a source's rows so that answers about them can be exact.
//!
//! Annotations are written and replaced with their window. They are outside the digest, because
//! ledgers that release 0.1 wrote have none.

use std::collections::BTreeSet;

use crate::{
    ContractId, Hash, LedgerSeq,
    table::{Column, Label, Record, Row, labels, row},
};

labels! {
    AnnotationTable {
        Undecoded = "undecoded",
        FeeBumps = "fee_bumps",
    }
}

labels! {
    /// Why something on chain gave no row.
    UndecodedReason {
        /// An admitted contract's event or call has none of its source's shapes.
        Unrecognised = "unrecognised",
        /// A stranger's event has a shape of a contract that a factory could have announced.
        Unadmitted = "unadmitted",
        /// A watched token's event opens like a movement, but cannot be read as one.
        Unreadable = "unreadable",
    }
}

row! {
    /// Something on chain that may belong to a source, and gave no row.
    #[derive(PartialOrd, Ord)]
    Undecoded {
        source: Label,
        ledger: LedgerSeq,
        tx_hash: Option<Hash>,
        contract: Option<ContractId>,
        /// What the event would have been, where that can be told.
        kind: Option<Label>,
        reason: UndecodedReason,
    }
}

row! {
    /// The inner hash of a fee bump from which a source read something.
    #[derive(PartialOrd, Ord)]
    FeeBump {
        source: Label,
        ledger: LedgerSeq,
        tx_hash: Hash,
        inner_tx_hash: Hash,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pub undecoded: BTreeSet<Undecoded>,
    pub fee_bumps: BTreeSet<FeeBump>,
}

impl AnnotationTable {
    pub fn columns(self) -> &'static [Column] {
        match self {
            Self::Undecoded => Undecoded::COLUMNS,
            Self::FeeBumps => FeeBump::COLUMNS,
        }
    }
}

impl Annotations {
    pub fn records(&self, table: AnnotationTable) -> Vec<Record> {
        match table {
            AnnotationTable::Undecoded => self.undecoded.iter().map(Row::record).collect(),
            AnnotationTable::FeeBumps => self.fee_bumps.iter().map(Row::record).collect(),
        }
    }
}
