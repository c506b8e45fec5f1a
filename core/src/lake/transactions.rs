use bytes::Bytes;

use crate::{
    Address, Hash, LedgerSeq,
    table::{Label, row},
};

row! {
    /// A row of `transactions`, failed ones included.
    TransactionRow {
        ledger: LedgerSeq,
        tx_index: u32,
        /// A fee bump's outer hash.
        tx_hash: Hash,
        /// A fee bump's inner hash.
        inner_tx_hash: Option<Hash>,
        /// Under a fee bump, the inner transaction's.
        source_account: Address,
        /// Who paid for a fee bump.
        fee_account: Option<Address>,
        successful: bool,
        result_code: Label,
        /// Net of refunds.
        fee_charged: i64,
        op_count: u32,
        /// Where the envelope starts in the transaction set's XDR.
        tx_set_offset: u32,
        /// `TransactionEnvelope`.
        envelope_xdr: Bytes,
        /// `TransactionResult`.
        result_xdr: Bytes,
        /// The `SCVal` that a successful contract call returned.
        return_value_xdr: Option<Bytes>,
        /// Where the export rewrote a call's events: the list of `ContractEvent` as emitted.
        original_events_xdr: Option<Bytes>,
    }
}
