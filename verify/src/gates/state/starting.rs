//! Holds the starting state to its digests, to the stored chain, and to the archive if there is one.

use std::collections::BTreeMap;

use ledgerproof_core::{
    ContractId, LedgerRange,
    state::{LoadScope, LoadedTable},
};
use ledgerproof_ingest::{
    Error,
    archive::{Archive, ArchiveError},
    state::{
        Checkpoint, CheckpointRows, LoadedState, StateError, StateHasher, StateStore, StoredRows,
    },
};
use ledgerproof_report::{Fault, Finding, Storage};

use crate::{
    observations::{Observations, Subject},
    pass::PassContext,
    remedy::Remedy,
    rows::TableRef,
    verdict::StartingState,
};

const LOADS: TableRef = TableRef { store: Storage::Served, name: "state_loads", key: &[] };
const ORIGIN: &str = "the checkpoint";

/// What it found without the archive is recorded even if the archive then fails.
pub(super) async fn check(context: &PassContext, seen: &mut Observations) -> Result<(), Error> {
    let Some(store) = context.served.store().starting_state() else { return Ok(()) };
    let Some(loaded) = store.loaded().await? else { return Ok(()) };
    let ledger = loaded.checkpoint.ledger;
    let remedy = Remedy::manual(format!("ledgerproof state load ARCHIVE --at {ledger}"));
    let earlier = context.survey.verdict.verdict.starting_state.filter(|it| it.load == loaded.id);
    if earlier.is_some_and(|it| !it.ok) {
        let what = "the starting state failed an earlier run, and has not been loaded since";
        seen.fail(&remedy, [LOADS.finding(Fault::Different, what)]);
    }
    let options = &context.options;
    let archive = options.history_archive.as_ref().zip(loaded.scope.as_ref());
    let is_known = earlier.is_some_and(|it| it.held_to_archive || archive.is_none());
    if !loaded.starts(options.range) || (options.incremental && is_known) {
        return Ok(());
    }

    let mut findings = check_stored(context, store, &loaded).await?;
    let mut compared = Ok(());
    if let Some((archive, scope)) = archive {
        let found = compare(context, archive, (store, &loaded), scope).await;
        compared = found.map(|found| findings.extend(found));
    }
    if store.loaded().await?.as_ref() != Some(&loaded) {
        seen.notes.push("the starting state was being replaced, and was not checked".to_owned());
        return Ok(());
    }
    let is_held = archive.is_some() && compared.is_ok();
    let ok = findings.is_empty() && earlier.is_none_or(|it| it.ok);
    let held_to_archive = is_held || earlier.is_some_and(|it| it.held_to_archive);
    seen.starting_state = Some(StartingState { load: loaded.id, ledger, ok, held_to_archive });
    seen.fail(&remedy, findings);
    seen.compared_tables(LoadedTable::ALL.iter().copied().map(table_ref));
    let against = if is_held { "the archive's buckets" } else { "its own digests only" };
    seen.notes.push(format!("the starting state at {ledger} was compared with {against}"));
    if is_held {
        seen.count(1);
        seen.compared.push((Subject::EverySource, LedgerRange::single(ledger).into()));
    }
    compared
}

fn table_ref(table: LoadedTable) -> TableRef {
    TableRef { name: table.name(), key: table.key(), ..LOADS }
}

async fn check_stored(
    context: &PassContext,
    store: &dyn StateStore,
    loaded: &LoadedState,
) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    let mut snapshot = context.served.store().snapshot().await?;
    if loaded.checkpoint.is_linked(snapshot.as_mut()).await? == Some(false) {
        let what = "the starting state is of another chain than the stored ledgers";
        findings.push(LOADS.finding(Fault::Disputed, what));
    }
    let sources = snapshot.state().await?.sources;
    snapshot.commit().await?;

    for found in StateHasher::of_stored(store, loaded.id).await? {
        if loaded.digests.get(found.table) != Some(&found.digest) {
            let what = "the rows are not those that were loaded";
            findings.push(TableRef { name: found.table, ..LOADS }.finding(Fault::Different, what));
        }
    }

    let projectors: BTreeMap<_, _> = (context.survey.sources.iter())
        .filter(|it| sources.get(it.name()) == context.survey.served.sources.get(it.name()))
        .filter(|it| it.projector.factory_history().is_some())
        .map(|it| (it.name(), &it.projector))
        .collect();
    let mut pools = StoredRows::new(store, loaded.id, LoadedTable::Pools);
    while let Some(row) = pools.next_row().await? {
        if let Some(projector) = row.text("source").and_then(|it| projectors.get(it))
            && row
                .text("pool")
                .and_then(|it| it.parse::<ContractId>().ok())
                .is_some_and(|it| !projector.lists(&it))
        {
            let what =
                "the source's settings have lost a contract that the starting state admitted";
            findings.push(table_ref(LoadedTable::Pools).about(&row, Fault::Missing, what));
            break;
        }
    }
    Ok(findings.into_iter().map(|finding| Finding { source: None, ..finding }).collect())
}

/// Makes the rows again. One row more or fewer shifts all that follow, so it names only the first
/// difference in each table.
async fn compare(
    context: &PassContext,
    archive: &Archive,
    (store, loaded): (&dyn StateStore, &LoadedState),
    scope: &LoadScope,
) -> Result<Vec<Finding>, Error> {
    let ledger = loaded.checkpoint.ledger;
    let header = archive.header(ledger).await.map_err(StateError::from)?;
    if header.hash != loaded.checkpoint.hash {
        return Err(Error::State(StateError::Archive(ArchiveError::Damaged {
            archive: archive.to_string(),
            file: format!("header {ledger}"),
            why: "it is not the one whose state was loaded".to_owned(),
        })));
    }
    let checkpoint = Checkpoint::open(archive, &header, &context.pipeline_options()).await?;
    let mut expected = CheckpointRows::read(&checkpoint, scope, &context.decoder.network).await?;
    let stored = LoadedTable::ALL.iter().map(|&it| (it, StoredRows::new(store, loaded.id, it)));
    let mut agreeing: BTreeMap<_, _> = stored.collect();
    let mut findings = Vec::new();
    loop {
        let batch = expected.next_batch().await?;
        if batch.is_empty() {
            break;
        }
        for row in batch {
            let Some(stored) = agreeing.get_mut(&row.table()) else { continue };
            let found = stored.next_row().await?;
            let expected = row.record();
            if found.as_ref() != Some(&expected) {
                let table = table_ref(row.table());
                let what = "the checkpoint has this row next, and the table another or none";
                let differences = table.compare([&expected], &found, ORIGIN);
                findings.push(match <[_; 1]>::try_from(differences) {
                    Ok([finding]) => finding,
                    Err(_) => table.about(&expected, Fault::Different, what),
                });
                agreeing.remove(&row.table());
            }
        }
    }
    for (table, mut stored) in agreeing {
        let surplus = stored.next_row().await?;
        findings.extend(table_ref(table).compare([], &surplus, ORIGIN));
    }
    Ok(findings.into_iter().map(|finding| Finding { source: None, ..finding }).collect())
}
