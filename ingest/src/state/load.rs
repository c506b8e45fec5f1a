//! Gives the served tier its starting state.
//!
//! Rows are written in batches that nobody sees, and one statement then puts them in the place of
//! the earlier load. So a load can be killed at any moment, and the same command resumes it.

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Network, state::LoadScope};
use ledgerproof_services::{Store, StoreError};
use serde::Serialize;

use super::{Checkpoint, CheckpointRows, StateError, StateStore, rows::by_table};
use crate::{
    Anchor, Error, Pipeline, TableDigest,
    served::{Lock, SettingsChange},
};

/// On pubnet its hot archive has values that the entries never had when they were evicted.
const PROTOCOL_WITH_OUTDATED_VALUES: u32 = 23;

/// What to load.
pub struct Load {
    pub checkpoint: Checkpoint,
    pub network: Network,
    /// Whether the user's own hash or validators vouch for the header.
    pub is_anchored: bool,
    pub settings: SettingsChange,
}

#[derive(Clone, Debug, Serialize)]
pub struct LoadReport {
    pub ledger: LedgerSeq,
    pub hash: Hash,
    pub scope: LoadScope,
    pub tables: Vec<TableDigest>,
    /// The rows that an interrupted load had written already.
    pub resumed_rows: u32,
}

impl Load {
    /// The children that it finds make their sources stale, and the caller derives those again.
    pub async fn run(&self, pipeline: &Pipeline) -> Result<LoadReport, Error> {
        let Self { checkpoint, network, .. } = self;
        let served = pipeline.served();
        let limits = &pipeline.options().limits;
        let store = served.store().starting_state().ok_or_else(|| StoreError::Unusable {
            store: Store::Served,
            why: "it keeps no starting state".to_owned(),
        })?;
        let _lease = served.store().lease("state load").await?.ok_or(StateError::OtherLoad)?;
        self.check_chain(pipeline).await?;

        // Nothing is written, not even a setting, until the buckets have been hashed.
        let planned = self.settings.applied_to(&served.state().await?, network, limits)?;
        let settings =
            planned.sources.iter().filter_map(|(name, it)| Some((name, it.settings.as_ref()?)));
        let scope = LoadScope::of(settings);
        let mut rows = CheckpointRows::read(checkpoint, &scope, network).await?;
        if let Some(lake) = pipeline.lake() {
            lake.claim(network).await?;
        }
        served.configure(network, &self.settings, limits).await?;
        self.bind_chain(pipeline).await?;

        let anchor = self.anchor();
        let (load, resumed_rows) = store.begin_load(anchor, &scope).await?;
        write_rows(store, load, resumed_rows, &mut rows).await?;
        let (tables, children) = rows.finish()?;
        let admit = SettingsChange::default().edit(move |all| {
            for (name, settings) in all.iter_mut().filter(|(_, it)| it.declaration.is_none()) {
                if let Some(found) = children.get(name) {
                    settings.loaded.extend(found);
                }
            }
        });
        served.configure(network, &admit, limits).await?;
        if !store.finish_load(load, &by_table(&tables)).await? {
            return Err(StateError::OtherLoad.into());
        }
        store.delete_loads_before(load).await?;
        Ok(LoadReport { ledger: anchor.ledger, hash: anchor.hash, scope, tables, resumed_rows })
    }

    fn anchor(&self) -> Anchor {
        Anchor { ledger: self.checkpoint.ledger(), hash: self.checkpoint.header().hash }
    }

    /// Holds the archive to the stores' network, and to their nearest ledger on each side.
    async fn check_chain(&self, pipeline: &Pipeline) -> Result<(), Error> {
        let Self { checkpoint, network, .. } = self;
        let ledger = checkpoint.ledger();
        if let Some(actual) = pipeline.network().await?.filter(|held| held != network) {
            return Err(Error::wrong_network("the stored data", actual, network));
        }
        checkpoint.archive().require_network(network)?;
        if *network == Network::pubnet()
            && checkpoint.header().xdr.ledger_version == PROTOCOL_WITH_OUTDATED_VALUES
        {
            return Err(StateError::OutdatedValues(ledger).into());
        }
        let mut held = pipeline.served().state().await?.covered_by_any();
        if let Some(lake) = pipeline.lake() {
            held.extend(lake.facts().await?.requested.ranges());
        }
        let after = held.within(LedgerRange::starting_at(ledger));
        let before = held.difference(&after);
        let nearest = [before.span().map(LedgerRange::last), after.span().map(LedgerRange::first)];
        let mut is_tied = self.is_anchored || held.is_empty();
        for stored in nearest.into_iter().flatten() {
            let header = match checkpoint.archive().header(stored).await {
                Err(error) if error.is_absent() => continue,
                header => header.map_err(StateError::from)?,
            };
            for store in [Store::Lake, Store::Served] {
                match pipeline.anchors().stored_hash(store, stored).await? {
                    Some(hash) if hash != header.hash => {
                        return Err(StateError::OtherChain(stored).into());
                    }
                    found => is_tied |= found.is_some(),
                }
            }
        }
        match self.anchor().is_linked(pipeline.served().store().snapshot().await?.as_mut()).await? {
            Some(false) => Err(StateError::OtherChain(ledger).into()),
            None if !is_tied => Err(StateError::UnknownChain(ledger).into()),
            _ => Ok(()),
        }
    }

    /// Keeps the checkpoint's hash in both stores, so that no later ingest can bring another chain.
    async fn bind_chain(&self, pipeline: &Pipeline) -> Result<(), Error> {
        let anchor = self.anchor();
        let ledger = LedgerRange::single(anchor.ledger);
        let mut known = pipeline.anchors().within(ledger).await?;
        let mut tx = pipeline.served().store().begin().await?;
        tx.lock(&[Lock::Log]).await?;
        known.extend(tx.anchors(ledger).await?);
        let is_linked = anchor.is_linked(tx.as_mut()).await?;
        if is_linked == Some(false) || known.iter().any(|it| *it != anchor) {
            return Err(StateError::OtherChain(anchor.ledger).into());
        }
        tx.put_anchors(ledger, &[anchor]).await?;
        tx.commit().await?;
        // An ingest writes the lake first, and holds it only to its own anchors.
        if let Some(lake) = pipeline.lake()
            && lake.store().anchors(ledger).await?.is_empty()
        {
            lake.store().note_anchor(anchor).await?;
        }
        Ok(())
    }
}

/// Every row is made, since the digests and the children need them all. Those that an earlier
/// attempt wrote are not written again.
async fn write_rows(
    store: &dyn StateStore,
    load: i64,
    mut written: u32,
    rows: &mut CheckpointRows,
) -> Result<(), Error> {
    let mut made = 0_u32;
    loop {
        let batch = rows.next_batch().await?;
        if batch.is_empty() {
            return Ok(());
        }
        let unwritten = batch.get((written - made) as usize..).unwrap_or_default();
        if !unwritten.is_empty() && !store.append(load, written, unwritten).await? {
            return Err(StateError::OtherLoad.into());
        }
        made = made.saturating_add(batch.len().try_into().unwrap_or(u32::MAX));
        written = written.max(made);
    }
}
