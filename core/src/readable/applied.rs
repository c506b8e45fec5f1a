//! A transaction's envelope and result, decoded and seen through any fee bump.

use stellar_xdr::{
    FeeBumpTransactionInnerTx, InnerTransactionResultResult as InnerOutcome, MuxedAccount,
    Operation, OperationBody, OperationResult, OperationResultTr, ScVal, SorobanTransactionData,
    TransactionEnvelope, TransactionExt, TransactionResult, TransactionResultResult as Outcome,
    TransactionV1Envelope,
};

use super::result_code;
use crate::{
    Limits, Network, Party,
    lake::{LakeLedger, TransactionRow},
    served::operation_id,
    table::Label,
    xdr,
};

pub(super) struct AppliedTx<'a> {
    pub(super) ledger: &'a LakeLedger,
    pub(super) row: &'a TransactionRow,
    pub(super) network: &'a Network,
    /// Under a fee bump, the inner transaction's: the outer one only says that it failed.
    pub(super) result_code: &'static str,
    /// Under a fee bump, the outer bid.
    pub(super) max_fee: i64,
    pub(super) soroban: Option<SorobanTransactionData>,
    pub(super) return_value: Option<ScVal>,
    source: MuxedAccount,
    operations: Vec<Operation>,
    /// Empty if the transaction failed before its operations ran.
    results: Vec<OperationResult>,
}

#[derive(Clone, Copy)]
pub(super) struct AppliedOp<'a> {
    pub(super) tx: &'a AppliedTx<'a>,
    pub(super) index: u32,
    /// Its own, or else its transaction's.
    pub(super) source: Party,
    pub(super) body: &'a OperationBody,
    result: Option<&'a OperationResult>,
}

impl<'a> AppliedTx<'a> {
    pub(super) fn decode(
        ledger: &'a LakeLedger,
        row: &'a TransactionRow,
        network: &'a Network,
        limits: &Limits,
    ) -> Result<Self, stellar_xdr::Error> {
        let parts = |TransactionV1Envelope { tx, .. }, max_fee: Option<i64>| {
            let soroban = match tx.ext {
                TransactionExt::V0 => None,
                TransactionExt::V1(data) => Some(data),
            };
            (tx.source_account, tx.operations, max_fee.unwrap_or(tx.fee.into()), soroban)
        };
        let (source, operations, max_fee, soroban) = match xdr::decode(&row.envelope_xdr, limits)? {
            TransactionEnvelope::TxV0(envelope) => {
                let tx = envelope.tx;
                let source = MuxedAccount::Ed25519(tx.source_account_ed25519);
                (source, tx.operations, tx.fee.into(), None)
            }
            TransactionEnvelope::Tx(envelope) => parts(envelope, None),
            TransactionEnvelope::TxFeeBump(bump) => {
                let FeeBumpTransactionInnerTx::Tx(inner) = bump.tx.inner_tx;
                parts(inner, Some(bump.tx.fee))
            }
        };
        let (code, results) = code_and_results(xdr::decode(&row.result_xdr, limits)?);
        let returned = row.return_value_xdr.as_ref().map(|bytes| xdr::decode(bytes, limits));
        Ok(Self {
            ledger,
            row,
            network,
            result_code: xdr::transaction_result_code_name(code).unwrap_or_default(),
            max_fee,
            soroban,
            return_value: returned.transpose()?,
            source,
            operations: operations.into(),
            results,
        })
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = AppliedOp<'_>> {
        self.operations.iter().zip(0..).map(|(operation, index)| AppliedOp {
            tx: self,
            index,
            source: operation.source_account.as_ref().unwrap_or(&self.source).into(),
            body: &operation.body,
            result: self.results.get(index as usize),
        })
    }
}

fn code_and_results(
    TransactionResult { result, .. }: TransactionResult,
) -> (i32, Vec<OperationResult>) {
    let code = result.discriminant() as i32;
    match result {
        Outcome::TxSuccess(results) | Outcome::TxFailed(results) => (code, results.into()),
        Outcome::TxFeeBumpInnerSuccess(inner) | Outcome::TxFeeBumpInnerFailed(inner) => {
            let code = inner.result.result.discriminant() as i32;
            match inner.result.result {
                InnerOutcome::TxSuccess(results) | InnerOutcome::TxFailed(results) => {
                    (code, results.into())
                }
                _ => (code, Vec::new()),
            }
        }
        _ => (code, Vec::new()),
    }
}

impl<'a> AppliedOp<'a> {
    /// Horizon counts operations from 1, and Stellar RPC from 0.
    pub(super) fn horizon_id(self) -> i64 {
        let row = self.tx.row;
        operation_id(row.ledger, row.tx_index, self.index.saturating_add(1)).cast_signed()
    }

    pub(super) fn result_code(self) -> Option<Label> {
        self.result.map(result_code::name)
    }

    /// Its result, unless the transaction failed and so undid what that tells of.
    pub(super) fn outcome(self) -> Option<&'a OperationResultTr> {
        match self.result {
            Some(OperationResult::OpInner(outcome)) if self.tx.row.successful => Some(outcome),
            _ => None,
        }
    }
}
