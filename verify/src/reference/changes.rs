//! The rows of `ledger_entry_changes`.

use std::collections::BTreeMap;

use bytes::Bytes;
use ledgerproof_core::{
    Address, ContractId, LedgerSeq, Limits,
    lake::{ChangeKind, ChangeStage, EntryChangeRow},
    table::Label,
    xdr,
};
use stellar_xdr::{LedgerEntry, LedgerEntryChange as Change, LedgerKey};

use super::{ReferenceError, count, encode, label, row};

/// The changes that one step of closing a ledger made.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) stage: ChangeStage,
    pub(super) tx_index: Option<u32>,
    pub(super) op_index: Option<u32>,
}

/// Numbers a ledger's changes as they are added.
pub(super) struct Changes {
    pub(super) ledger: LedgerSeq,
    pub(super) rows: Vec<EntryChangeRow>,
}

impl Changes {
    pub(super) fn add(&mut self, step: Step, list: &[Change]) -> Result<(), ReferenceError> {
        let mut by_key = BTreeMap::new();
        for change in list {
            let key = match change {
                Change::Removed(key) => key.clone(),
                Change::Created(entry)
                | Change::Updated(entry)
                | Change::State(entry)
                | Change::Restored(entry) => entry.to_key(),
            };
            by_key.entry(encode(&key)?).or_insert((key, Vec::new())).1.push(change);
        }
        for (key_xdr, (key, mut history)) in by_key {
            history.sort_by_key(|change| !matches!(change, Change::Restored(_)));
            let mut state = None;
            for change in history {
                let (kind, before, after) = match change {
                    Change::State(entry) => (None, None, Some(entry)),
                    Change::Created(entry) => (Some(ChangeKind::Created), None, Some(entry)),
                    Change::Restored(entry) => (Some(ChangeKind::Restored), None, Some(entry)),
                    Change::Updated(entry) => (Some(ChangeKind::Updated), state, Some(entry)),
                    Change::Removed(_) => (Some(ChangeKind::Removed), state, None),
                };
                state = after.map(encode).transpose()?;
                if let Some(kind) = kind {
                    self.push(step, kind, (&key, &key_xdr), [before, state.clone()])?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn evict(&mut self, keys: &[LedgerKey]) -> Result<(), ReferenceError> {
        let step = Step { stage: ChangeStage::Eviction, tx_index: None, op_index: None };
        let keys = keys.iter().map(|key| encode(key).map(|xdr| (xdr, key)));
        let mut keys = keys.collect::<Result<Vec<_>, _>>()?;
        keys.sort();
        (keys.iter()).try_for_each(|(xdr, key)| {
            self.push(step, ChangeKind::Evicted, (key, xdr), [None, None])
        })
    }

    fn push(
        &mut self,
        step: Step,
        kind: ChangeKind,
        (key, key_xdr): (&LedgerKey, &Bytes),
        [before, after]: [Option<Bytes>; 2],
    ) -> Result<(), ReferenceError> {
        let (entry_type, contract) = describe(key);
        let row = row!(EntryChangeRow {
            ledger: self.ledger,
            position: count(self.rows.len()),
            stage: step.stage,
            tx_index: step.tx_index,
            op_index: step.op_index,
            change: kind,
            entry_type: entry_type,
            contract: contract,
            key_xdr: *key_xdr,
            before_xdr: before,
            after_xdr: after,
        })?;
        self.rows.push(row);
        Ok(())
    }
}

fn describe(key: &LedgerKey) -> (Label, Option<ContractId>) {
    let owner = match key {
        LedgerKey::ContractData(data) => Address::from(&data.contract).contract(),
        _ => None,
    };
    (label(key.name()), owner)
}

/// A row as its own entries say that it should be, or why they cannot be read. No hash covers
/// these rows, so this serves only to point at one once the ledger's digest has failed.
pub(crate) fn rederived_change(
    row: &EntryChangeRow,
    limits: &Limits,
) -> Result<EntryChangeRow, stellar_xdr::Error> {
    let mut key: LedgerKey = xdr::decode(&row.key_xdr, limits)?;
    for entry in [&row.before_xdr, &row.after_xdr].into_iter().flatten() {
        key = xdr::decode::<LedgerEntry>(entry, limits)?.to_key();
    }
    let mut expected = row.clone();
    (expected.entry_type, expected.contract) = describe(&key);
    expected.key_xdr = encode(&key)?;
    Ok(expected)
}
