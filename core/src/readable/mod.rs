//! The lake's operations and calls, with their XDR spelled out. No store keeps these tables.

mod applied;
mod calls;
mod details;
mod fields;
mod operation_details;
mod result_code;

use self::applied::AppliedTx;
pub use self::{calls::Call, operation_details::OperationDetails};
use crate::{
    Hash, LedgerSeq, Limits, Network,
    lake::{LakeLedger, OperationRow},
    table::{Column, Record, Row, labels},
};

labels! {
    /// The tables that are made from one ledger's lake rows, whenever they are asked for.
    ReadableTable {
        OperationDetails = "operation_details",
        Calls = "calls",
    }
}

/// A lake row whose XDR the full decoder refuses.
#[derive(Debug, thiserror::Error)]
#[error("ledger {ledger}: transaction {tx_hash} cannot be read")]
pub struct UnreadableTransaction {
    ledger: LedgerSeq,
    tx_hash: Hash,
    source: stellar_xdr::Error,
}

impl ReadableTable {
    /// Raised whenever the same ledger gives other rows, so that `export` mixes no old files with new.
    pub const VERSION: u32 = 1;

    pub fn columns(self) -> &'static [Column] {
        match self {
            Self::OperationDetails => OperationDetails::COLUMNS,
            Self::Calls => Call::COLUMNS,
        }
    }

    /// A ledger's rows in apply order, those of failed transactions included. Needs
    /// [`Limits::stack_bytes`] of stack.
    pub fn records(
        self,
        ledger: &LakeLedger,
        network: &Network,
        limits: &Limits,
    ) -> Result<Vec<Record>, UnreadableTransaction> {
        let calls = ledger.operations.iter().filter(|row| *row.op_type == *OperationRow::CALL);
        let calling: Vec<_> = calls.map(|row| row.tx_index).collect();
        let mut records = Vec::new();
        for row in &ledger.transactions {
            if self == Self::Calls && calling.binary_search(&row.tx_index).is_err() {
                continue;
            }
            let tx = AppliedTx::decode(ledger, row, network, limits).map_err(|source| {
                UnreadableTransaction { ledger: row.ledger, tx_hash: row.tx_hash, source }
            })?;
            records.extend(tx.operations().filter_map(|op| match self {
                Self::OperationDetails => Some(OperationDetails::of(op).record()),
                Self::Calls => Call::of(op).map(|call| call.record()),
            }));
        }
        Ok(records)
    }
}
