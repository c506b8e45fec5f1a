//! The rows that a ledger should have.

use bytes::Bytes;
use ledgerproof_core::{
    Address, ContractId, Hash, Timestamp,
    lake::{
        ChangeStage, EXTRACTOR_VERSION, EventRow, EventStage, Evidence, LakeLedger, LedgerRow,
        OperationRow, TransactionRow,
    },
    table::Label,
    xdr,
};
use stellar_xdr::{
    ContractEvent, ContractEventBody, LedgerEntry, LedgerEntryData, ScVal, StellarValueExt,
};

use super::{
    Coded, DecodedLedger, DecodedTx, ReferenceError, call::CallProof, count, encode, label, row,
};

/// The protocol in which a Soroban fee bump's `feeCharged` still included its refund.
const UNREPORTED_REFUNDS: u32 = 20;
const MAX_TOPIC_BYTES: usize = 64;

/// An event and its place in its transaction.
struct Emitted<'a> {
    stage: EventStage,
    tx_index: u32,
    op_index: Option<u32>,
    event_index: usize,
    evidence: Evidence,
    event: &'a Coded<ContractEvent>,
}

impl DecodedLedger<'_> {
    /// The `digest` column is left zero.
    pub(crate) fn rows(&self) -> Result<LakeLedger, ReferenceError> {
        let mut transactions = Vec::new();
        let mut operations = Vec::new();
        let mut events = Vec::new();
        for (tx, tx_index) in self.transactions.iter().zip(0..) {
            let proof = self.proof_of(tx);
            transactions.push(self.transaction_row(tx, tx_index, proof)?);
            self.add_operations(tx, tx_index, &mut operations)?;
            events.extend(events_of(tx, tx_index, proof));
        }
        events.sort_by_key(|it| {
            (it.stage != EventStage::BeforeAllTxs, it.stage == EventStage::AfterAllTxs)
        });
        let head = self.head(operations.len(), &events)?;
        let events =
            events.iter().zip(0..).map(|(event, position)| self.event_row(event, position));
        let events = events.collect::<Result<_, _>>()?;
        Ok(LakeLedger { head, transactions, operations, events, changes: self.changes.clone() })
    }

    fn head(&self, op_count: usize, events: &[Emitted]) -> Result<LedgerRow, ReferenceError> {
        let header = &self.header.value;
        let all = &self.transactions;
        let closed_at = match &header.scp_value.ext {
            StellarValueExt::SignedMs(value) => Timestamp::from_millis(value.close_time_ms.0),
            StellarValueExt::EmptyTxSetMs(value) => Timestamp::from_millis(value.close_time_ms.0),
            _ => Timestamp::from_seconds(header.scp_value.close_time.0),
        };
        let tx_events = events.iter().filter(|event| event.op_index.is_none()).count();
        Ok(row!(LedgerRow {
            ledger: self.sequence(),
            hash: self.claimed_hash,
            previous_hash: Hash(header.previous_ledger_hash.0),
            closed_at: closed_at,
            protocol_version: header.ledger_version,
            tx_count: count(all.len()),
            successful_tx_count: count(all.iter().filter(|tx| tx.is_successful()).count()),
            op_count: count(op_count),
            op_event_count: count(events.len() - tx_events),
            tx_event_count: count(tx_events),
            entry_change_count: count(self.changes.len()),
            classic_trade_count: count(all.iter().map(DecodedTx::trade_count).sum()),
            header_xdr: self.header.xdr,
            tx_set_frame: self.tx_set_frame,
            meta_version: self.meta_version,
            has_classic_events: all.is_empty() || tx_events > 0,
            has_diagnostics: self.has_diagnostics,
            extractor_version: EXTRACTOR_VERSION,
            digest: Hash::default(),
        })?)
    }

    fn transaction_row(
        &self,
        tx: &DecodedTx,
        tx_index: u32,
        proof: Option<CallProof>,
    ) -> Result<TransactionRow, ReferenceError> {
        let result = &tx.result.value;
        let uses_originals = matches!(proof, Some(CallProof::Rewritten | CallProof::Broken { .. }));
        let originals = if uses_originals { tx.original_events.as_ref() } else { None };
        Ok(row!(TransactionRow {
            ledger: self.sequence(),
            tx_index: tx_index,
            tx_hash: tx.hash,
            inner_tx_hash: tx.inner_hash(&self.decoder.network)?,
            source_account: tx.source_account(),
            fee_account: tx.fee_account(),
            successful: tx.is_successful(),
            result_code: label(result.result.name()),
            fee_charged: result.fee_charged.saturating_sub(self.unreported_refund(tx, tx_index)),
            op_count: count(tx.operations().len()),
            tx_set_offset: tx.tx_set_offset,
            envelope_xdr: tx.envelope.xdr,
            result_xdr: tx.result.xdr,
            return_value_xdr: proof.and(tx.return_value.clone()),
            original_events_xdr: originals.map(|events| events.xdr.clone()),
        })?)
    }

    fn unreported_refund(&self, tx: &DecodedTx, tx_index: u32) -> i64 {
        let payer = tx.fee_account();
        if payer.is_none() || !tx.is_soroban() || self.applied_protocol() != UNREPORTED_REFUNDS {
            return 0;
        }
        let balance = |entry: &Option<Bytes>| {
            let entry: LedgerEntry = xdr::decode(entry.as_ref()?, &self.decoder.limits).ok()?;
            let LedgerEntryData::Account(account) = entry.data else { return None };
            (payer == Some(Address::from(&account.account_id))).then_some(account.balance)
        };
        (self.changes.iter())
            .filter(|row| {
                (row.stage, row.tx_index) == (ChangeStage::AfterOperations, Some(tx_index))
            })
            .filter_map(|row| balance(&row.after_xdr)?.checked_sub(balance(&row.before_xdr)?))
            .fold(0, i64::saturating_add)
    }

    fn add_operations(
        &self,
        tx: &DecodedTx,
        tx_index: u32,
        rows: &mut Vec<OperationRow>,
    ) -> Result<(), ReferenceError> {
        for (index, operation) in tx.operations().iter().enumerate() {
            let own_source = operation.source_account.as_ref().map(Address::from);
            rows.push(row!(OperationRow {
                ledger: self.sequence(),
                tx_index: tx_index,
                op_index: count(index),
                op_type: label(operation.body.name()),
                source_account: own_source.unwrap_or_else(|| tx.source_account()),
                successful: tx.is_successful(),
                body_xdr: encode(&operation.body)?,
                result_xdr: tx.operation_results().get(index).map(encode).transpose()?,
            })?);
        }
        Ok(())
    }

    fn event_row(&self, emitted: &Emitted, position: u32) -> Result<EventRow, ReferenceError> {
        let Coded { value: event, xdr } = emitted.event;
        Ok(row!(EventRow {
            ledger: self.sequence(),
            position: position,
            stage: emitted.stage,
            tx_index: emitted.tx_index,
            op_index: emitted.op_index,
            event_index: count(emitted.event_index),
            contract: event.contract_id.as_ref().map(ContractId::from),
            topic: topic(event),
            evidence: emitted.evidence,
            event_xdr: *xdr,
        })?)
    }
}

fn events_of(tx: &DecodedTx, tx_index: u32, proof: Option<CallProof>) -> Vec<Emitted<'_>> {
    let mut all = Vec::new();
    let operations = if tx.is_successful() { &tx.events[..] } else { &[] };
    for (events, index) in operations.iter().zip(0..) {
        let stage = EventStage::Operation;
        let op_index = Some(index);
        let proof = if index == 0 { proof } else { None };
        all.extend(events.iter().enumerate().map(|(event_index, event)| {
            let evidence = proof.map_or(Evidence::Uncommitted, |it| it.evidence_of(event_index));
            Emitted { stage, tx_index, op_index, event_index, evidence, event }
        }));
    }
    all.extend(tx.own_events.iter().enumerate().map(|(event_index, (stage, event))| {
        let evidence = Evidence::Uncommitted;
        Emitted { stage: *stage, tx_index, op_index: None, event_index, evidence, event }
    }));
    all
}

fn topic(event: &ContractEvent) -> Label {
    let ContractEventBody::V0(body) = &event.body;
    let text: &[u8] = match body.topics.first() {
        Some(ScVal::Symbol(symbol)) => symbol,
        Some(ScVal::String(string)) => string,
        _ => &[],
    };
    let is_printable = |byte: &u8| byte.is_ascii_graphic() || *byte == b' ';
    if text.len() <= MAX_TOPIC_BYTES && text.iter().all(is_printable) {
        String::from_utf8_lossy(text).into_owned().into()
    } else {
        "".into()
    }
}
