use std::fmt::{self, Write};

use crate::{
    Hash, LedgerSeq, Timestamp,
    lake::Evidence,
    table::{Label, row},
};

row! {
    /// The columns that every window row begins with.
    Origin {
        source: Label,
        /// Stable, and in chain order when compared as bytes. See [`Place::row_id`].
        id: String,
        ledger: LedgerSeq,
        closed_at: Timestamp,
        /// Whether the header commits to what the row was read from.
        evidence: Evidence,
    }
}

row! {
    /// The operation that a row was read from.
    #[derive(Copy)]
    Place {
        tx_hash: Hash,
        tx_index: u32,
        op_index: u32,
        /// Null for a row read from the operation itself.
        event_index: Option<u32>,
    }
}

impl Place {
    /// The id that Stellar RPC gives the event, or its first half for an operation, and then the
    /// row's position within that event or operation.
    pub(crate) fn row_id(&self, ledger: LedgerSeq, position: usize) -> String {
        let operation = operation_id(ledger, self.tx_index, self.op_index);
        match self.event_index {
            Some(event) => id(format_args!("{operation:019}-{event:010}-{position:05}")),
            None => id(format_args!("{operation:019}-{position:05}")),
        }
    }
}

/// As `format!`, which would grow its string three times for each of a ledger's many rows.
pub(crate) fn id(parts: fmt::Arguments) -> String {
    const LONGEST: usize = 36;
    let mut id = String::with_capacity(LONGEST);
    // Writing to a string cannot fail.
    _ = id.write_fmt(parts);
    id
}

/// An operation's number in the whole chain, as Stellar RPC counts.
pub(crate) fn operation_id(ledger: LedgerSeq, tx_index: u32, op_index: u32) -> u64 {
    (u64::from(ledger.0) << 32) | ((u64::from(tx_index) + 1) << 12) | u64::from(op_index)
}
