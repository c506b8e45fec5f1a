use bytes::Bytes;

use crate::{
    Address, LedgerSeq,
    table::{Label, row},
};

row! {
    /// A row of `operations`, those of failed transactions included.
    OperationRow {
        ledger: LedgerSeq,
        tx_index: u32,
        op_index: u32,
        op_type: Label,
        /// The operation's own source, or else its transaction's.
        source_account: Address,
        /// Whether the transaction succeeded. If not, the operation had no effect whatever its
        /// own result says.
        successful: bool,
        /// `OperationBody`.
        body_xdr: Bytes,
        /// `OperationResult`, unless the transaction failed before its operations ran.
        result_xdr: Option<Bytes>,
    }
}

impl OperationRow {
    /// The type of an operation that calls, creates or uploads a contract.
    pub const CALL: &str = "invoke_host_function";
}

row! {
    /// A row of the view `operation_results`.
    OperationResultRow {
        ledger: LedgerSeq,
        tx_index: u32,
        op_index: u32,
        op_type: Label,
        successful: bool,
        result_xdr: Option<Bytes>,
    }
}

impl From<&OperationRow> for OperationResultRow {
    fn from(operation: &OperationRow) -> Self {
        let OperationRow { ledger, tx_index, op_index, op_type, successful, result_xdr, .. } =
            operation.clone();
        Self { ledger, tx_index, op_index, op_type, successful, result_xdr }
    }
}
