//! The rows of `ledger_entry_changes`, in the order that the ledger applied them.

use std::borrow::Cow;

use bytes::Bytes;
use stellar_xdr::{LedgerEntryChangeType as Wire, LedgerEntryType, ScAddressType};

use super::{Extraction, count, error::CheckFailure, transaction::AppliedTx};
use crate::{
    ContractId,
    lake::{ChangeKind, ChangeStage, EntryChangeRow},
    xdr::{self, Node, Part},
};

/// Up to this protocol, meta kept the changes of a transaction that an internal error undid.
const LAST_PROTOCOL_WITH_UNDONE_CHANGES: u32 = 12;

/// The step that one list of changes belongs to.
#[derive(Clone, Copy)]
struct ChangeOrigin {
    stage: ChangeStage,
    tx_index: Option<u32>,
    op_index: Option<u32>,
}

impl ChangeOrigin {
    fn of_ledger(stage: ChangeStage) -> Self {
        Self { stage, tx_index: None, op_index: None }
    }

    fn of(tx: &AppliedTx, stage: ChangeStage) -> Self {
        Self { stage, tx_index: Some(tx.index), op_index: None }
    }
}

/// One `LedgerEntryChange`.
struct WireChange<'a> {
    kind: Wire,
    key: Cow<'a, [u8]>,
    entry: Option<&'a [u8]>,
}

impl<'a> Extraction<'a> {
    pub(super) fn changes(
        &self,
        applied: &[AppliedTx<'a>],
    ) -> Result<Vec<EntryChangeRow>, CheckFailure> {
        let steps = self.steps(applied);
        let changes = steps.iter().flat_map(|(_, list)| list.children(Part::Change));
        let row_count = changes.filter(|change| change.tag() != Ok(Wire::State as i32)).count();
        let evictions = self.sorted_evictions();
        let mut rows = Vec::with_capacity(row_count + evictions.len());
        let mut changes = Vec::new();
        for (step, list) in steps {
            changes.clear();
            for change in list.children(Part::Change) {
                changes.push(self.wire_change(change)?);
            }
            self.add_list(step, &mut changes, &mut rows);
        }
        for key in evictions {
            let step = ChangeOrigin::of_ledger(ChangeStage::Eviction);
            rows.push(self.change_row(step, rows.len(), ChangeKind::Evicted, key, None, None));
        }
        Ok(rows)
    }

    fn steps(&self, applied: &[AppliedTx<'a>]) -> Vec<(ChangeOrigin, Node<'a>)> {
        let list = |tx: &AppliedTx, holder: Node<'a>, part, stage| {
            holder.find(part).map(|list| (ChangeOrigin::of(tx, stage), list))
        };
        let fee = |tx: &AppliedTx<'a>| list(tx, tx.processing, Part::FeeChanges, ChangeStage::Fee);
        let before = |tx: &AppliedTx<'a>| {
            list(tx, tx.meta, Part::ChangesBefore, ChangeStage::BeforeOperations)
        };
        let refund =
            |tx: &AppliedTx<'a>| list(tx, tx.processing, Part::RefundChanges, ChangeStage::Refund);

        // From meta v2, all Soroban transactions are prepared before any of them runs.
        let (together, one_by_one): (Vec<_>, Vec<_>) =
            applied.iter().partition(|tx| self.header.meta_version >= 2 && tx.is_soroban());

        let mut steps: Vec<_> = applied.iter().filter_map(fee).collect();
        for tx in one_by_one {
            steps.extend(before(tx));
            self.add_run(tx, &mut steps);
        }
        steps.extend(together.iter().copied().filter_map(before));
        for tx in together {
            self.add_run(tx, &mut steps);
        }
        steps.extend(applied.iter().filter_map(refund));
        let upgrades = self.root.children(Part::UpgradeChanges);
        steps.extend(upgrades.map(|list| (ChangeOrigin::of_ledger(ChangeStage::Upgrade), list)));
        steps
    }

    /// A transaction's operations and what follows them.
    fn add_run(&self, tx: &AppliedTx<'a>, steps: &mut Vec<(ChangeOrigin, Node<'a>)>) {
        if self.header.applied_protocol <= LAST_PROTOCOL_WITH_UNDONE_CHANGES
            && tx.hit_internal_error()
        {
            return;
        }
        for (operation, op_index) in tx.meta.children(Part::OperationMeta).zip(0..) {
            let step = ChangeOrigin {
                op_index: Some(op_index),
                ..ChangeOrigin::of(tx, ChangeStage::Operation)
            };
            steps.push((step, operation));
        }
        let after = tx.meta.find(Part::ChangesAfter);
        steps.extend(after.map(|list| (ChangeOrigin::of(tx, ChangeStage::AfterOperations), list)));
    }

    /// Exports order the keys of a list arbitrarily, so changes are sorted and paired by key.
    fn add_list(
        &self,
        step: ChangeOrigin,
        changes: &mut [WireChange],
        rows: &mut Vec<EntryChangeRow>,
    ) {
        // An entry is restored before anything else happens to it, wherever the export says so.
        let order = |change: &WireChange| change.kind != Wire::Restored;
        changes.sort_by(|a, b| a.key.cmp(&b.key).then(order(a).cmp(&order(b))));

        for of_one_key in changes.chunk_by(|a, b| a.key == b.key) {
            let mut current = None;
            for change in of_one_key {
                let after = change.entry;
                let (kind, before) = match change.kind {
                    Wire::State => {
                        current = after;
                        continue;
                    }
                    Wire::Created => (ChangeKind::Created, None),
                    Wire::Restored => (ChangeKind::Restored, None),
                    Wire::Updated => (ChangeKind::Updated, current.take()),
                    Wire::Removed => (ChangeKind::Removed, current.take()),
                };
                current = after;
                let key = match &change.key {
                    Cow::Borrowed(key) => self.meta.slice_ref(key),
                    Cow::Owned(key) => Bytes::copy_from_slice(key),
                };
                let share = |entry: Option<&[u8]>| entry.map(|entry| self.meta.slice_ref(entry));
                rows.push(self.change_row(
                    step,
                    rows.len(),
                    kind,
                    key,
                    share(before),
                    share(after),
                ));
            }
        }
    }

    fn wire_change(&self, change: Node<'a>) -> Result<WireChange<'a>, CheckFailure> {
        let kind = Wire::try_from(change.tag()?)?;
        let payload = change.bytes_from(4)?;
        if kind == Wire::Removed {
            return Ok(WireChange { kind, key: payload.into(), entry: None });
        }
        Ok(WireChange { kind, key: self.key_of(change)?, entry: Some(payload) })
    }

    /// An entry's key is its type and then its key fields, which mostly stand just so in the entry.
    fn key_of(&self, change: Node<'a>) -> Result<Cow<'a, [u8]>, CheckFailure> {
        const TYPE_AT: usize = 8;
        let start = change.range().start + TYPE_AT;
        let mut fields = change.children(Part::KeyField).peekable();
        // A setting has no key field: its key is the tag of its union.
        let first = fields.peek().map_or(start + 4..start + 8, |field| field.range());
        let end = fields.last().map_or(first.end, |field| field.range().end);
        if first.start == start + 4 {
            return Ok(self.meta[start..end].into());
        }
        let entry_type: [u8; 4] = change.array_at(TYPE_AT)?;
        Ok([&entry_type, &self.meta[first.start..end]].concat().into())
    }

    fn sorted_evictions(&self) -> Vec<Bytes> {
        let mut keys: Vec<_> =
            self.root.children(Part::EvictedKey).map(|key| self.share(key)).collect();
        keys.sort();
        keys
    }

    fn change_row(
        &self,
        ChangeOrigin { stage, tx_index, op_index }: ChangeOrigin,
        position: usize,
        change: ChangeKind,
        key_xdr: Bytes,
        before_xdr: Option<Bytes>,
        after_xdr: Option<Bytes>,
    ) -> EntryChangeRow {
        let entry_type = key_xdr.first_chunk().map(|tag| i32::from_be_bytes(*tag));
        EntryChangeRow {
            ledger: self.header.sequence,
            position: count(position),
            stage,
            tx_index,
            op_index,
            change,
            entry_type: entry_type.and_then(xdr::ledger_entry_type_name).unwrap_or_default().into(),
            contract: contract_of(&key_xdr),
            key_xdr,
            before_xdr,
            after_xdr,
        }
    }
}

fn contract_of(key: &[u8]) -> Option<ContractId> {
    let tags = [LedgerEntryType::ContractData as i32, ScAddressType::Contract as i32];
    let id = key.strip_prefix(tags.map(i32::to_be_bytes).as_flattened())?;
    id.first_chunk().copied().map(ContractId)
}
