//! Puts a proof's bytes together as a ledger, so that extraction can check them as it does any.

use stellar_xdr::{
    ContractEvent, DiagnosticEvent, InvokeHostFunctionResult, LedgerCloseMeta, LedgerCloseMetaV0,
    LedgerEntryChanges, LedgerHeaderHistoryEntry, OperationMetaV2, OperationResult,
    OperationResultTr, ReadXdr, ScVal, SorobanTransactionMetaV2, TransactionMeta,
    TransactionMetaV4, TransactionResultMeta, TransactionResultSet, TransactionSet, VecM, WriteXdr,
};

use super::{
    Proof, ProofError,
    file::{Call, Xdr},
};
use crate::{Hash, Limits, extract::extract_transaction, lake::LakeLedger, xdr};

impl Proof {
    /// The ledger's head and the rows of the one transaction, all hashes checked.
    pub(super) fn extract(&self, limits: &Limits) -> Result<LakeLedger, ProofError> {
        let meta = Xdr::of(&self.assemble(limits)?)?.0;
        let ledger = extract_transaction(&meta, self.tx_index, &self.network, limits)?;
        if ledger.transactions.first().is_none_or(|tx| tx.tx_hash != self.tx_hash) {
            let ledger = ledger.sequence();
            let tx_hash = self.tx_hash;
            return Err(ProofError::NoSuchTransaction { ledger, tx_hash });
        }
        // Extraction lets an old call's events go unproven, which these may not.
        if self.committed.call.as_ref().is_some_and(|call| !call.is_result_of(&ledger, limits)) {
            return Err(ProofError::Call);
        }
        Ok(ledger)
    }

    fn assemble(&self, limits: &Limits) -> Result<LedgerCloseMeta, ProofError> {
        let committed = &self.committed;
        let ledger_header = LedgerHeaderHistoryEntry {
            hash: self.ledger.hash.0.into(),
            header: committed.header_xdr.read("header_xdr", limits)?,
            ..Default::default()
        };
        let results: TransactionResultSet = committed.results_xdr.read("results_xdr", limits)?;
        let mut applied: Vec<_> = (Vec::from(results.results).into_iter())
            .map(|result| TransactionResultMeta { result, ..Default::default() })
            .collect();
        if let Some(own) = applied.get_mut(self.tx_index as usize) {
            own.tx_apply_processing = TransactionMeta::V4(self.meta(limits)?);
        }
        let tx_set = TransactionSet {
            previous_ledger_hash: ledger_header.header.previous_ledger_hash.clone(),
            txs: vec![self.envelope(&ledger_header.header, limits)?].try_into()?,
        };
        let tx_processing = applied.try_into()?;
        let meta = LedgerCloseMetaV0 { ledger_header, tx_set, tx_processing, ..Default::default() };
        Ok(LedgerCloseMeta::V0(meta))
    }

    fn meta(&self, limits: &Limits) -> Result<TransactionMetaV4, ProofError> {
        let mut operations = Vec::new();
        for effects in &self.uncommitted {
            operations.push(OperationMetaV2 {
                changes: LedgerEntryChanges(read_all(&effects.changes_xdr, "changes_xdr", limits)?),
                events: read_all(&effects.events_xdr, "events_xdr", limits)?,
                ..Default::default()
            });
        }
        let mut return_value = ScVal::Void;
        let mut originals = Vec::new();
        if let Some(call) = &self.committed.call {
            return_value = call.return_value_xdr.read("return_value_xdr", limits)?;
            let emitted: VecM<ContractEvent> = read_all(&call.events_xdr, "events_xdr", limits)?;
            match operations.first_mut() {
                None => operations.push(OperationMetaV2 { events: emitted, ..Default::default() }),
                Some(operation) if operation.events.is_empty() => operation.events = emitted,
                // Where an export rewrote a call's events, it keeps the originals as diagnostics.
                Some(_) => originals = emitted.into(),
            }
        }
        let diagnostic = |event| DiagnosticEvent { in_successful_contract_call: true, event };
        Ok(TransactionMetaV4 {
            operations: operations.try_into()?,
            soroban_meta: Some(SorobanTransactionMetaV2 {
                return_value: Some(return_value),
                ..Default::default()
            }),
            diagnostic_events: originals
                .into_iter()
                .map(diagnostic)
                .collect::<Vec<_>>()
                .try_into()?,
            ..Default::default()
        })
    }
}

impl Call {
    fn is_result_of(&self, ledger: &LakeLedger, limits: &Limits) -> bool {
        let Ok(count) = u32::try_from(self.events_xdr.len()).map(u32::to_be_bytes) else {
            return false;
        };
        let events = self.events_xdr.iter().map(|event| &event.0[..]);
        let hash = Hash::of([&self.return_value_xdr.0[..], &count].into_iter().chain(events));
        let success = InvokeHostFunctionResult::Success(hash.0.into());
        let result = (ledger.operations.first().filter(|operation| operation.successful))
            .and_then(|operation| xdr::decode(operation.result_xdr.as_ref()?, limits).ok());
        result == Some(OperationResult::OpInner(OperationResultTr::InvokeHostFunction(success)))
    }
}

fn read_all<T: ReadXdr + WriteXdr>(
    values: &[Xdr],
    field: &str,
    limits: &Limits,
) -> Result<VecM<T>, ProofError> {
    let values: Result<Vec<_>, _> = values.iter().map(|it| it.read(field, limits)).collect();
    Ok(values?.try_into()?)
}
