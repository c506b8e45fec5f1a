use bytes::Bytes;
use stellar_xdr::ScValType;

use crate::{
    ContractId, LedgerSeq,
    table::{Label, labels, row},
};

row! {
    /// A row of `ledger_entry_changes`. The header does not commit to these.
    EntryChangeRow {
        ledger: LedgerSeq,
        /// The change's place in the order that the ledger applied them. Changes made in one step
        /// are in the order of their keys.
        position: u32,
        stage: ChangeStage,
        tx_index: Option<u32>,
        op_index: Option<u32>,
        change: ChangeKind,
        entry_type: Label,
        /// Whose contract data it is.
        contract: Option<ContractId>,
        /// `LedgerKey`.
        key_xdr: Bytes,
        /// `LedgerEntry`.
        before_xdr: Option<Bytes>,
        /// `LedgerEntry`.
        after_xdr: Option<Bytes>,
    }
}

impl EntryChangeRow {
    /// Whether the entry is a contract's instance, which names its code.
    pub fn is_of_instance(&self) -> bool {
        // An instance's key is its type, its contract's address, this tag and its durability.
        const TAG_AT: usize = 40;
        let tag = (ScValType::LedgerKeyContractInstance as i32).to_be_bytes();
        self.contract.is_some() && self.key_xdr.get(TAG_AT..).is_some_and(|it| it.starts_with(&tag))
    }
}

labels! {
    /// The step of closing a ledger that made a change.
    ChangeStage {
        Fee = "fee",
        BeforeOperations = "before_operations",
        Operation = "operation",
        AfterOperations = "after_operations",
        Refund = "refund",
        Upgrade = "upgrade",
        Eviction = "eviction",
    }
}

labels! {
    ChangeKind {
        Created = "created",
        Updated = "updated",
        Removed = "removed",
        /// Brought back from the archive. An update or removal may follow as a row of its own.
        Restored = "restored",
        /// Expired. A persistent entry is archived by this, not deleted.
        Evicted = "evicted",
    }
}
