use bytes::Bytes;
use stellar_xdr::ContractEventType;

use crate::{
    ContractId, LedgerSeq,
    table::{Label, labels, row},
};

row! {
    /// A row of `contract_events`: an operation's event or a transaction's fee event. Diagnostic
    /// events are not kept.
    EventRow {
        ledger: LedgerSeq,
        /// The event's place in the ledger, by stage and then in apply order.
        position: u32,
        stage: EventStage,
        tx_index: u32,
        /// Null for a transaction's own events.
        op_index: Option<u32>,
        /// Counted within the operation, or else among the transaction's own events.
        event_index: u32,
        contract: Option<ContractId>,
        /// The first topic, if it is a symbol or string of up to 64 printable ASCII characters;
        /// otherwise empty.
        topic: Label,
        evidence: Evidence,
        /// `ContractEvent`.
        event_xdr: Bytes,
    }
}

impl EventRow {
    /// Whether the host emitted it, as it does when a contract replaces its code. A contract can
    /// copy such an event's topics, but not its type.
    pub fn is_system(&self) -> bool {
        // The type follows the extension point and the optional contract id.
        let type_at = if self.contract.is_some() { 40 } else { 8 };
        let system = (ContractEventType::System as i32).to_be_bytes();
        self.event_xdr.get(type_at..).is_some_and(|rest| rest.starts_with(&system))
    }
}

labels! {
    /// When an event happened.
    EventStage {
        BeforeAllTxs = "before_all_txs",
        Operation = "operation",
        AfterTx = "after_tx",
        AfterAllTxs = "after_all_txs",
    }
}

labels! {
    /// Whether the ledger's header commits to something, from the strongest to the weakest.
    Evidence {
        /// It was hashed up to the header.
        Proven = "proven",
        /// The header commits to a call's events, but the export rewrote them and kept no
        /// originals.
        Unproven = "unproven",
        /// No header commits to it: classic and fee events, and entry changes.
        Uncommitted = "uncommitted",
    }
}
