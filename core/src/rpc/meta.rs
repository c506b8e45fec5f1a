//! The parts of a `LedgerCloseMeta` that the lake does not keep, byte for byte.

use bytes::Bytes;

use crate::{
    Limits,
    lake::LedgerRow,
    xdr::{Node, Outline, Part, XdrError},
};

/// The first version of `TransactionMeta` that keeps events with their operations.
const UNIFIED_EVENTS: i32 = 4;

/// What applying one transaction gave, in XDR.
#[derive(Clone, Debug)]
pub struct TransactionMeta {
    /// `TransactionMeta`.
    pub xdr: Bytes,
    /// Each a `DiagnosticEvent`.
    pub diagnostic_events: Vec<Bytes>,
    /// Each a `TransactionEvent`.
    pub transaction_events: Vec<Bytes>,
    /// For each operation, each `ContractEvent`.
    pub contract_events: Vec<Vec<Bytes>>,
}

/// In apply order, as the ledger's rows of `transactions` are. Needs [`Limits::stack_bytes`] of stack.
pub fn transaction_metas(
    ledger: &Bytes,
    limits: &Limits,
) -> Result<Vec<TransactionMeta>, XdrError> {
    let outline = Outline::of_whole_ledger(ledger, limits)?;
    let all = |holder: Node, part| -> Vec<Bytes> {
        holder.children(part).map(|node| ledger.slice(node.range())).collect()
    };
    let take_apart = |applied: Node| {
        let meta = applied.child(Part::TxMeta)?;
        let contract_events = if meta.tag()? >= UNIFIED_EVENTS {
            meta.children(Part::OperationMeta).map(|it| all(it, Part::Event)).collect()
        } else {
            // Only a Soroban transaction has a return value, and its one operation has the events.
            meta.find(Part::ReturnValue).map(|_| all(meta, Part::Event)).into_iter().collect()
        };
        Ok(TransactionMeta {
            xdr: ledger.slice(meta.range()),
            diagnostic_events: all(meta, Part::Diagnostic),
            transaction_events: all(meta, Part::TxEvent),
            contract_events,
        })
    };
    outline.root().children(Part::Applied).map(take_apart).collect()
}

/// A `LedgerHeaderHistoryEntry`: the hash, the header and an empty extension.
pub fn header_entry(head: &LedgerRow) -> Vec<u8> {
    [&head.hash.0[..], &head.header_xdr, &[0; 4]].concat()
}
