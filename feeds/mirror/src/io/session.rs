//! A spell as the database's only writer.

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
    source::Source,
    store::{Layouts, Lease, SOURCE_KEY, Saved, Store},
};
use crate::{
    Error,
    model::{config::Settings, state::SourceState},
};

/// How long a session that ends waits for the batches that it has begun.
const BATCH_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Session<'a> {
    pub(super) store: &'a Store,
    pub(super) lease: Lease<'a>,
    pub(super) saved: Saved,
    pub(super) layouts: Layouts,
    /// Each kind of walk has turns of its own, so that no backfill delays the others.
    pub(super) chunks: Semaphore,
    pub(super) rescans: Semaphore,
    pub(super) short_walks: Semaphore,
    /// Shared by the batches that are being written.
    pub(super) writing: RwLock<()>,
    last_version: AtomicU64,
    /// The entity of each batch that is begun and not known to be in both tables, by version.
    unsettled: Mutex<BTreeMap<u64, String>>,
    recorded_progress: Mutex<Option<u64>>,
}

impl<'a> Session<'a> {
    pub(super) async fn begin(store: &'a Store, settings: &Settings) -> Result<Self, Error> {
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
            unsettled: Mutex::default(),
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
        if !locked(&self.unsettled).is_empty() {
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
        let mut unsettled = locked(&self.unsettled);
        let version = self.next_version();
        unsettled.insert(version, entity.to_owned());
        version
    }

    pub(super) fn end_batch(&self, version: u64) {
        locked(&self.unsettled).remove(&version);
    }

    pub(super) fn is_settled(&self, entity: &str) -> bool {
        !locked(&self.unsettled).values().any(|name| name == entity)
    }

    /// The version up to which all of an entity's batches are in both tables.
    pub(super) fn applied(&self, entity: &str) -> u64 {
        let unsettled = locked(&self.unsettled);
        let oldest = unsettled.iter().find(|(_, name)| *name == entity);
        oldest.map_or_else(|| self.last_version.load(Relaxed), |(version, _)| version - 1)
    }

    /// Holds the source to the furthest it has been, and notes when it gets further.
    pub(super) async fn track(&self, source: &Source<'_>) -> Result<(), Error> {
        source.hold_to(self.saved.reached())?;
        let recorded = *locked(&self.recorded_progress);
        let Some(head) = source.head().filter(|head| Some(head.progress) > recorded) else {
            return Ok(());
        };
        let state =
            SourceState { chain: head.chain, progress: head.progress, since: self.store.now() };
        self.store.save(SOURCE_KEY, self.next_version(), &state).await?;
        *locked(&self.recorded_progress) = Some(head.progress);
        Ok(())
    }
}
