use bytes::Bytes;

use super::LakeTable;
use crate::{Hash, LedgerSeq, Timestamp, table::row};

row! {
    /// A row of `ledgers`. It is written last, with the counts and the digest of the ledger's other rows.
    LedgerRow {
        ledger: LedgerSeq,
        hash: Hash,
        previous_hash: Hash,
        closed_at: Timestamp,
        /// As in the header. An upgrade ledger shows the new version but ran under the old.
        protocol_version: u32,
        tx_count: u32,
        successful_tx_count: u32,
        /// Operations of failed transactions too.
        op_count: u32,
        op_event_count: u32,
        tx_event_count: u32,
        entry_change_count: u32,
        classic_trade_count: u32,
        /// `LedgerHeader`.
        header_xdr: Bytes,
        /// The transaction set with its envelopes cut out.
        tx_set_frame: Bytes,
        /// The version of `LedgerCloseMeta`: 0 has a plain transaction set, later ones a
        /// generalized one.
        meta_version: u32,
        /// Whether the export has events for classic operations. True without transactions.
        has_classic_events: bool,
        /// Whether the export has any diagnostic event. The lake does not keep them.
        has_diagnostics: bool,
        extractor_version: u32,
        /// See [`LakeLedger::digest`](super::LakeLedger::digest).
        digest: Hash,
    }
}

impl LedgerRow {
    /// How many rows the ledger has in a table.
    pub fn row_count(&self, table: LakeTable) -> u64 {
        match table {
            LakeTable::Ledgers => 1,
            LakeTable::Transactions => self.tx_count.into(),
            LakeTable::Operations | LakeTable::OperationResults => self.op_count.into(),
            LakeTable::ContractEvents => {
                u64::from(self.op_event_count) + u64::from(self.tx_event_count)
            }
            LakeTable::EntryChanges => self.entry_change_count.into(),
        }
    }

    /// Whether this export of the ledger has something that `other` leaves out.
    pub fn is_fuller_than(&self, other: &Self) -> bool {
        (self.has_classic_events && !other.has_classic_events)
            || (self.has_diagnostics && !other.has_diagnostics)
    }

    pub fn link(&self) -> Link {
        Link {
            ledger: self.ledger,
            hash: self.hash,
            previous_hash: self.previous_hash,
            closed_at: self.closed_at,
            has_classic_events: self.has_classic_events,
        }
    }
}

row! {
    /// A ledger's place in the chain. The served tier's `ledgers` table holds these.
    #[derive(Copy)]
    Link {
        ledger: LedgerSeq,
        hash: Hash,
        previous_hash: Hash,
        closed_at: Timestamp,
        has_classic_events: bool,
    }
}

impl Link {
    /// Whether the two cannot both be on one chain.
    pub fn contradicts(&self, other: &Self) -> bool {
        let (earlier, later) =
            if self.ledger < other.ledger { (self, other) } else { (other, self) };
        match later.ledger.0 - earlier.ledger.0 {
            0 => later.hash != earlier.hash,
            1 => later.previous_hash != earlier.hash,
            _ => false,
        }
    }
}
