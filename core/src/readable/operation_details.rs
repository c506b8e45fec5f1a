use super::{applied::AppliedOp, details};
use crate::{
    Address, Hash, LedgerSeq, Timestamp,
    table::{Json, Label, row},
    xdr,
};

row! {
    /// An operation, with its fields by name.
    OperationDetails {
        /// Horizon's.
        operation_id: i64,
        ledger: LedgerSeq,
        closed_at: Timestamp,
        tx_hash: Hash,
        tx_index: u32,
        op_index: u32,
        op_type: Label,
        source_account: Address,
        source_account_muxed: Option<String>,
        /// Whether the transaction succeeded. If not, the operation had no effect whatever its
        /// own result says.
        successful: bool,
        tx_result_code: Label,
        /// Null if the transaction failed before its operations ran.
        result_code: Option<Label>,
        details: Json,
    }
}

impl OperationDetails {
    pub(super) fn of(op: AppliedOp) -> Self {
        let tx = op.tx.row;
        let op_type = xdr::operation_type_name(op.body.discriminant() as i32);
        Self {
            operation_id: op.horizon_id(),
            ledger: tx.ledger,
            closed_at: op.tx.ledger.head.closed_at,
            tx_hash: tx.tx_hash,
            tx_index: tx.tx_index,
            op_index: op.index,
            op_type: op_type.unwrap_or_default().into(),
            source_account: op.source.address,
            source_account_muxed: op.source.muxed.map(|muxed| muxed.to_string()),
            successful: tx.successful,
            tx_result_code: op.tx.result_code.into(),
            result_code: op.result_code(),
            details: details::of(op),
        }
    }
}
