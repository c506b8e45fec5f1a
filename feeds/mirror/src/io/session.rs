//! The time during which this process is the database's only writer.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{RwLock, Semaphore},
    time::timeout,
};

use super::{
    locked,
    source::Upstream,
    store::{Layouts, Lease, MirrorDatabase, SOURCE_KEY, SavedState},
};
use crate::{
    Error,
    model::{config::MirrorSettings, state::UpstreamState},
};

/// How long a session that ends waits for the batches that it has begun.
const BATCH_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct WriterSession<'a> {
    pub(super) store: &'a MirrorDatabase,
    pub(super) lease: Lease<'a>,
    pub(super) saved: SavedState,
    pub(super) layouts: Layouts,
    /// Each kind of walk has its own permits, so that no backfill delays the others.
    pub(super) chunks: Semaphore,
    pub(super) rescans: Semaphore,
    pub(super) short_walks: Semaphore,
    /// Shared by the batches that are being written.
    pub(super) writing: RwLock<()>,
    last_version: AtomicU64,
    /// The entity of each batch that is begun and not known to be in both tables, by version.
    pending_batches: Mutex<BTreeMap<u64, String>>,
    recorded_progress: Mutex<Option<u64>>,
}

impl<'a> WriterSession<'a> {
    pub(super) async fn begin(
        store: &'a MirrorDatabase,
        settings: &MirrorSettings,
    ) -> Result<Self, Error> {
        store.create().await?;
        let lease = Lease::take(store, settings.lease_seconds).await?;
        let read = futures::future::try_join(store.saved(settings.chain_id), store.layouts()).await;
        if read.is_err() {
            lease.release().await?;
        }
        let (saved, layouts) = read?;
        Ok(Self {
            store,
            last_version: AtomicU64::new(u64::from(lease.epoch) << u32::BITS),
            lease,
            recorded_progress: Mutex::new(saved.source.map(|source| source.progress)),
            saved,
            layouts,
            chunks: Semaphore::new(settings.workers as usize),
            rescans: Semaphore::new(settings.workers as usize),
            short_walks: Semaphore::new(settings.workers as usize),
            writing: RwLock::default(),
            pending_batches: Mutex::default(),
        })
    }

    /// Keeps the lease while `work` runs, and stops `work` if it is lost.
    ///
    /// An abandoned insert may still land. The lease is then left to run out, so that the next
    /// writer finds those rows and does not log them again.
    pub(super) async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let done = tokio::select! {
            done = work => done,
            Err(lost) = self.lease.keep() => Err(lost),
        };
        if !locked(&self.pending_batches).is_empty() {
            tracing::warn!("a batch is left half written, for the next writer to finish");
        } else if let Err(error) = self.lease.release().await {
            tracing::warn!("the lease is left to run out: {error}");
        }
        done
    }

    /// Waits for the batches that are begun. No other begins meanwhile.
    pub(super) async fn finish_batches(&self) {
        _ = timeout(BATCH_TIMEOUT, self.writing.write()).await;
    }

    pub(super) fn next_version(&self) -> u64 {
        self.last_version.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn begin_batch(&self, entity: &str) -> u64 {
        let mut pending_batches = locked(&self.pending_batches);
        let version = self.next_version();
        pending_batches.insert(version, entity.to_owned());
        version
    }

    pub(super) fn end_batch(&self, version: u64) {
        locked(&self.pending_batches).remove(&version);
    }

    pub(super) fn has_no_pending_batch(&self, entity: &str) -> bool {
        !locked(&self.pending_batches).values().any(|name| name == entity)
    }

    /// The version up to which all of an entity's batches are in both tables.
    pub(super) fn applied(&self, entity: &str) -> u64 {
        let pending_batches = locked(&self.pending_batches);
        let oldest = pending_batches.iter().find(|(_, name)| *name == entity);
        oldest.map_or_else(|| self.last_version.load(Relaxed), |(version, _)| version - 1)
    }

    /// Refuses a source that has fallen behind its saved progress, and saves any new progress.
    pub(super) async fn track(&self, source: &Upstream<'_>) -> Result<(), Error> {
        source.require_progress(self.saved.reached())?;
        let recorded = *locked(&self.recorded_progress);
        let Some(head) = source.head().filter(|head| Some(head.progress) > recorded) else {
            return Ok(());
        };
        let state =
            UpstreamState { chain: head.chain, progress: head.progress, since: self.store.now() };
        self.store.save(SOURCE_KEY, self.next_version(), &state).await?;
        *locked(&self.recorded_progress) = Some(head.progress);
        Ok(())
    }
}
