//! Finds a contract's code itself. Whatever is given here has the hash that was asked for.

use futures::TryStreamExt;
use ledgerproof_core::{
    ContractId, Hash, LedgerRange, LedgerSeq, Limits,
    lake::{LakeLedger, OperationRow},
    xdr,
};
use ledgerproof_ingest::{Error, Pipeline, reader::Unavailable};
use stellar_xdr::{HostFunction, LedgerEntry, LedgerEntryData, OperationBody};

use super::{Code, LEDGERS_PER_SCAN, history, stretches};
use crate::{error::Result, pass::survey_lake};

/// A WASM file.
pub struct Wasm(Vec<u8>);

impl Wasm {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn checked(bytes: Vec<u8>, hash: Hash) -> Option<Self> {
        (Hash::of([&bytes]) == hash).then_some(Self(bytes))
    }

    /// From a `LedgerEntry`.
    pub fn in_entry(entry: &[u8], hash: Hash, limits: &Limits) -> Option<Self> {
        match xdr::decode::<LedgerEntry>(entry, limits).ok()?.data {
            LedgerEntryData::ContractCode(entry) => Self::checked(entry.code.into(), hash),
            _ => None,
        }
    }

    /// From a created or restored entry, or from an upload. That may have failed, or have changed
    /// nothing because the code was there already.
    pub fn in_ledger(ledger: &LakeLedger, hash: Hash, limits: &Limits) -> Option<Self> {
        let uploaded = |row: &OperationRow| match xdr::decode(&row.body_xdr, limits).ok()? {
            OperationBody::InvokeHostFunction(call) => match call.host_function {
                HostFunction::UploadContractWasm(code) => Self::checked(code.into(), hash),
                _ => None,
            },
            _ => None,
        };
        let mut entries = ledger.changes.iter().filter(|it| *it.entry_type == *"contract_code");
        let mut calls = ledger.operations.iter().filter(|it| *it.op_type == *OperationRow::CALL);
        let stored = entries.find_map(|it| Self::in_entry(it.after_xdr.as_ref()?, hash, limits));
        stored.or_else(|| calls.find_map(uploaded))
    }

    pub async fn in_starting_state(pipeline: &Pipeline, hash: Hash) -> Result<Option<Self>> {
        let Some(store) = pipeline.served().store().starting_state() else { return Ok(None) };
        let Some(stored) = store.code(hash).await? else { return Ok(None) };
        let checked = Self::checked(stored, hash);
        if checked.is_none() {
            tracing::warn!(
                "the starting state's copy of {hash} is damaged: run `state load` again"
            );
        }
        Ok(checked)
    }

    /// With the ledger that has it. It is an error if only a damaged one may.
    pub async fn in_lake(
        pipeline: &Pipeline,
        hash: Hash,
        range: LedgerRange,
    ) -> Result<Option<(LedgerSeq, Self)>> {
        let Some(lake) = pipeline.lake() else { return Ok(None) };
        let options = pipeline.options();
        let limits = options.limits;
        let held = survey_lake(Some(lake)).await?.1.held;
        let mut damaged = None;
        for stretch in stretches(&held.within(range), LEDGERS_PER_SCAN) {
            let ledgers = lake.code_log()?.uploads(hash, stretch).await?;
            let mut windows = pipeline.reader().accepting_stale().stream(&ledgers).await?;
            while let Some(window) = windows.try_next().await? {
                damaged = damaged.or(window.unavailable.into_iter().find(Unavailable::is_damaged));
                let find = move || {
                    let mut ledgers = window.checked.iter().map(|it| &it.rows);
                    ledgers
                        .find_map(|it| Some((it.sequence(), Self::in_ledger(it, hash, &limits)?)))
                };
                if let Some(found) = options.workers.run(find).await? {
                    return Ok(Some(found));
                }
            }
        }
        damaged.map_or(Ok(None), |ledger| Err(Error::DamagedLake(ledger).into()))
    }
}

/// The last ledger of a range for which the stores show what a contract ran, and that code.
pub async fn last_known_code(
    pipeline: &Pipeline,
    contract: ContractId,
    range: LedgerRange,
) -> Result<Option<(LedgerSeq, Code)>> {
    let mut known = Vec::new();
    if let Some(store) = pipeline.served().store().starting_state() {
        for (ledger, _, entry) in store.instances(&[contract]).await? {
            let code = Code::of_instance(&entry, &pipeline.options().limits);
            known.extend(code.filter(|_| range.contains(ledger)).map(|code| (ledger, code)));
        }
    }
    if pipeline.lake().is_some() {
        let spans = history(pipeline, contract).await?.into_iter();
        known.extend(
            spans.filter_map(|it| Some((it.ledgers.intersection(range)?.last(), it.code?))),
        );
    }
    // The ledger of an upgrade is in two spans, and the later one has what it left.
    Ok(known.into_iter().max_by_key(|(ledger, _)| *ledger))
}
