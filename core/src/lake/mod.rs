//! The lake's rows: every ledger, taken apart but with its XDR kept.

mod contract_events;
mod entry_changes;
mod ledgers;
mod mentions;
mod operations;
mod transactions;

pub use self::{
    contract_events::{EventRow, EventStage, Evidence},
    entry_changes::{ChangeKind, ChangeStage, EntryChangeRow},
    ledgers::{LedgerRow, Link},
    mentions::{Mention, Roles},
    operations::{OperationResultRow, OperationRow},
    transactions::TransactionRow,
};
use crate::{
    Hash, LedgerSeq,
    table::{Column, Record, Row, labels},
};

/// Raised whenever extraction gives other rows for the same ledger. Older lake ledgers are stale.
pub const EXTRACTOR_VERSION: u32 = 1;

labels! {
    /// The lake's tables of chain data.
    LakeTable {
        Ledgers = "ledgers",
        Transactions = "transactions",
        Operations = "operations",
        /// A view of `operations`.
        OperationResults = "operation_results",
        ContractEvents = "contract_events",
        EntryChanges = "ledger_entry_changes",
    }
}

impl LakeTable {
    /// The stored tables that a `ledgers` row counts and digests.
    pub const CHILDREN: [Self; 4] =
        [Self::Transactions, Self::Operations, Self::ContractEvents, Self::EntryChanges];

    pub fn columns(self) -> &'static [Column] {
        match self {
            Self::Ledgers => LedgerRow::COLUMNS,
            Self::Transactions => TransactionRow::COLUMNS,
            Self::Operations => OperationRow::COLUMNS,
            Self::OperationResults => OperationResultRow::COLUMNS,
            Self::ContractEvents => EventRow::COLUMNS,
            Self::EntryChanges => EntryChangeRow::COLUMNS,
        }
    }

    /// The columns that tell one ledger's rows apart, in the order that the rows are kept.
    pub fn key(self) -> &'static [&'static str] {
        match self {
            Self::Ledgers => &[],
            Self::Transactions => &["tx_index"],
            Self::Operations | Self::OperationResults => &["tx_index", "op_index"],
            Self::ContractEvents | Self::EntryChanges => &["position"],
        }
    }
}

/// All the lake rows of one ledger, each table in the order of its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LakeLedger {
    pub head: LedgerRow,
    pub transactions: Vec<TransactionRow>,
    pub operations: Vec<OperationRow>,
    pub events: Vec<EventRow>,
    pub changes: Vec<EntryChangeRow>,
}

impl LakeLedger {
    /// A ledger whose other rows are yet to be added.
    pub fn new(head: LedgerRow) -> Self {
        Self {
            head,
            transactions: Vec::new(),
            operations: Vec::new(),
            events: Vec::new(),
            changes: Vec::new(),
        }
    }

    pub fn sequence(&self) -> LedgerSeq {
        self.head.ledger
    }

    /// The transaction with this outer or inner hash. Several fee bumps can wrap one transaction,
    /// and at most one of them succeeds: that one is preferred.
    pub fn transaction(&self, hash: crate::Hash) -> Option<&TransactionRow> {
        let all = self.transactions.iter();
        all.filter(|tx| tx.tx_hash == hash || tx.inner_tx_hash == Some(hash))
            .min_by_key(|tx| !tx.successful)
    }

    /// How many rows of a table are here, which [`LedgerRow::row_count`] should equal.
    pub fn row_count(&self, table: LakeTable) -> usize {
        match table {
            LakeTable::Ledgers => 1,
            LakeTable::Transactions => self.transactions.len(),
            LakeTable::Operations | LakeTable::OperationResults => self.operations.len(),
            LakeTable::ContractEvents => self.events.len(),
            LakeTable::EntryChanges => self.changes.len(),
        }
    }

    pub fn records(&self, table: LakeTable) -> Vec<Record> {
        match table {
            LakeTable::Ledgers => vec![self.head.record()],
            LakeTable::Transactions => self.transactions.iter().map(Row::record).collect(),
            LakeTable::Operations => self.operations.iter().map(Row::record).collect(),
            LakeTable::OperationResults => {
                self.operations.iter().map(|row| OperationResultRow::from(row).record()).collect()
            }
            LakeTable::ContractEvents => self.events.iter().map(Row::record).collect(),
            LakeTable::EntryChanges => self.changes.iter().map(Row::record).collect(),
        }
    }

    /// The hash of every cell of every row, except the `digest` column that stores it. That is
    /// three times the bytes that the chain's own hashes cover, so it is BLAKE3 for speed.
    pub fn digest(&self) -> Hash {
        let mut digest = RowDigest::new();
        digest.add(&[LedgerRow { digest: Hash::default(), ..self.head.clone() }]);
        digest.add(&self.transactions);
        digest.add(&self.operations);
        digest.add(&self.events);
        digest.add(&self.changes);
        Hash(digest.hasher.update(&digest.pending).finalize().into())
    }
}

struct RowDigest {
    hasher: blake3::Hasher,
    /// Hashing cell by cell would cost more than the hash itself.
    pending: Vec<u8>,
}

impl RowDigest {
    /// BLAKE3 is fastest on whole, aligned blocks of a power of two.
    const BLOCK_BYTES: usize = 16 << 10;

    fn new() -> Self {
        Self { hasher: blake3::Hasher::new(), pending: Vec::with_capacity(2 * Self::BLOCK_BYTES) }
    }

    fn add<R: Row>(&mut self, rows: &[R]) {
        self.pending.extend_from_slice(&(rows.len() as u64).to_be_bytes());
        for row in rows {
            row.visit(
                #[inline(always)]
                |cell| cell.write_canonical(&mut self.pending),
            );
            let whole = self.pending.len() - self.pending.len() % Self::BLOCK_BYTES;
            if whole > 0 {
                self.hasher.update(&self.pending[..whole]);
                self.pending.drain(..whole);
            }
        }
    }
}
