//! The rows of `contract_events`.

use stellar_xdr::{ScValType, TransactionEventStage};

use super::{
    Extraction, call_proof::ProvenCall, count, error::CheckFailure, transaction::AppliedTx,
};
use crate::{
    ContractId,
    lake::{EventRow, EventStage, Evidence},
    table::Label,
    xdr::{Node, Part, XdrError},
};

/// Longer first topics are data, not names.
const MAX_TOPIC_LEN: usize = 64;

/// The names of nearly all events, which so need no allocation.
const COMMON_TOPICS: [&str; 4] = ["fee", "transfer", "mint", "burn"];

/// A ledger's events, gathered transaction by transaction.
#[derive(Default)]
pub(super) struct Events {
    before_all: Vec<EventRow>,
    in_order: Vec<EventRow>,
    after_all: Vec<EventRow>,
}

impl Events {
    /// How many belong to operations, and how many to transactions.
    pub(super) fn counts(&self) -> (u32, u32) {
        let all = self.before_all.len() + self.in_order.len() + self.after_all.len();
        let of_operations = self.in_order.iter().filter(|row| row.op_index.is_some()).count();
        (count(of_operations), count(all - of_operations))
    }

    pub(super) fn into_ordered(self) -> Vec<EventRow> {
        let stages = [self.before_all, self.in_order, self.after_all];
        let mut rows = Vec::with_capacity(stages.iter().map(Vec::len).sum());
        for stage in stages {
            rows.extend(stage);
        }
        rows.iter_mut().zip(0..).for_each(|(row, position)| row.position = position);
        rows
    }

    fn push(&mut self, row: EventRow) {
        match row.stage {
            EventStage::BeforeAllTxs => self.before_all.push(row),
            EventStage::Operation | EventStage::AfterTx => self.in_order.push(row),
            EventStage::AfterAllTxs => self.after_all.push(row),
        }
    }
}

/// Meta v3 keeps a call's events on the transaction, and meta v4 on the operation.
pub(super) fn events_of_first_operation<'a>(
    tx: &AppliedTx<'a>,
) -> impl Iterator<Item = Node<'a>> + use<'a> {
    let holders = [Some(tx.meta), tx.meta.find(Part::OperationMeta)];
    holders.into_iter().flatten().flat_map(|holder| holder.children(Part::Event))
}

impl<'a> Extraction<'a> {
    pub(super) fn add_events(
        &self,
        tx: &AppliedTx<'a>,
        call: Option<&ProvenCall>,
        events: &mut Events,
    ) -> Result<(), CheckFailure> {
        if tx.successful {
            for (event, index) in events_of_first_operation(tx).zip(0..) {
                let evidence = call.map_or(Evidence::Uncommitted, |call| call.evidence_of(index));
                let row = self.event_row(tx, event, index)?;
                events.push(EventRow { op_index: Some(0), evidence, ..row });
            }
            for (operation, op_index) in tx.meta.children(Part::OperationMeta).zip(0..).skip(1) {
                for (event, index) in operation.children(Part::Event).zip(0..) {
                    let row = self.event_row(tx, event, index)?;
                    events.push(EventRow { op_index: Some(op_index), ..row });
                }
            }
        }
        for (staged, index) in tx.meta.children(Part::TxEvent).zip(0..) {
            let stage = match TransactionEventStage::try_from(staged.tag()?)? {
                TransactionEventStage::BeforeAllTxs => EventStage::BeforeAllTxs,
                TransactionEventStage::AfterTx => EventStage::AfterTx,
                TransactionEventStage::AfterAllTxs => EventStage::AfterAllTxs,
            };
            let row = self.event_row(tx, staged.child(Part::Event)?, index)?;
            events.push(EventRow { stage, ..row });
        }
        Ok(())
    }

    fn event_row(&self, tx: &AppliedTx, event: Node<'a>, index: u32) -> Result<EventRow, XdrError> {
        let has_contract = event.i32_at(4)? == 1;
        let contract = has_contract.then(|| event.array_at(8).map(ContractId)).transpose()?;
        Ok(EventRow {
            ledger: self.header.sequence,
            position: 0,
            stage: EventStage::Operation,
            tx_index: tx.index,
            op_index: None,
            event_index: index,
            contract,
            topic: first_topic(event, if has_contract { 48 } else { 16 }).unwrap_or("".into()),
            evidence: Evidence::Uncommitted,
            event_xdr: self.share(event),
        })
    }
}

fn first_topic(event: Node, topics_at: usize) -> Option<Label> {
    let topics = event.i32_at(topics_at).ok()?;
    let tag = event.i32_at(topics_at + 4).ok()?;
    if topics == 0 || (tag != ScValType::Symbol as i32 && tag != ScValType::String as i32) {
        return None;
    }
    let len = usize::try_from(event.i32_at(topics_at + 8).ok()?).ok()?;
    let text = event.bytes_from(topics_at + 12).ok()?.get(..len)?;
    if let Some(common) = COMMON_TOPICS.into_iter().find(|common| common.as_bytes() == text) {
        return Some(common.into());
    }
    let is_name = len <= MAX_TOPIC_LEN && text.iter().all(|byte| (b' '..=b'~').contains(byte));
    is_name.then(|| String::from_utf8_lossy(text).into_owned().into())
}
