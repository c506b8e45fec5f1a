//! The work that fills the stores: backfill, live tail and rebuild.
//!
//! Nothing here remembers a position. Each run asks the stores what they lack, so it can be killed
//! at any moment, and any number of runs can work side by side.
//!
//! [`Pipeline`] holds what a process shares, and hands each job to the part that does it.

mod affected_rows;
mod anchors;
mod backfill;
mod batch;
mod commit;
mod derive;
mod digest;
mod estimate;
mod fill;
mod follow;
mod hazard;
mod history;
mod index;
mod index_walk;
mod ingest;
mod lake_writer;
mod preview;
mod progress;
mod rebuild;
mod rederive;
mod report;
mod requests;
mod retention;
mod retry;
mod source_cache;

use std::sync::Arc;

use ledgerproof_core::{LedgerRange, Limits, Network, RangeSet, project::LedgerInput};
use ledgerproof_services::{Retry, Transient, locked};
use tokio_util::sync::CancellationToken;

pub use self::{
    anchors::Anchors,
    digest::{Digest, TableDigest, TableHasher, WindowHasher},
    estimate::Estimate,
    follow::Follow,
    hazard::Hazard,
    ingest::Ingest,
    progress::{BucketHealth, Progress, ProgressSnapshot},
    rebuild::{Rebuild, RebuildPlan, SourcePlan},
    report::FillReport,
    requests::Requests,
    retention::{Floors, LedgersByStore, Pruner, Retention},
    source_cache::SourceCache,
};
use self::{commit::Committer, derive::Deriver, lake_writer::LakeWriter};
use crate::{
    Error, Workers,
    bucket::Bucket,
    lake::Lake,
    reader::{BucketReader, LedgerReader},
    served::Served,
};

/// How the work is done. None of it changes what the stores end up holding.
#[derive(Clone, Debug)]
pub struct PipelineOptions {
    pub limits: Limits,
    pub workers: Workers,
    /// The most ledgers in a window, and the size of the pieces that processes lease.
    pub window_ledgers: u32,
    /// The most XDR in a window. A handful of windows are in memory at once.
    pub window_bytes: usize,
    pub retry: Retry,
}

impl Default for PipelineOptions {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            workers: Workers::default(),
            window_ledgers: 1_000,
            window_bytes: 32 << 20,
            retry: Retry::default(),
        }
    }
}

/// Both stores and the means to fill them. Cheap to clone; clones share progress and stopping.
#[derive(Clone)]
pub struct Pipeline {
    lake: Option<Lake>,
    served: Served,
    options: PipelineOptions,
    sources: SourceCache,
    progress: Arc<Progress>,
    stop: CancellationToken,
}

impl Pipeline {
    pub fn new(lake: Option<Lake>, served: Served, options: PipelineOptions) -> Self {
        let sources = SourceCache::new(served.clone(), options.limits);
        Self {
            lake,
            served,
            options,
            sources,
            progress: Arc::default(),
            stop: CancellationToken::new(),
        }
    }

    pub fn lake(&self) -> Option<&Lake> {
        self.lake.as_ref()
    }

    pub fn served(&self) -> &Served {
        &self.served
    }

    pub fn options(&self) -> &PipelineOptions {
        &self.options
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    pub fn sources(&self) -> &SourceCache {
        &self.sources
    }

    pub fn anchors(&self) -> Anchors<'_> {
        Anchors { lake: self.lake(), served: &self.served }
    }

    pub fn pruner(&self) -> Pruner<'_> {
        Pruner { pipeline: self, lake: self.lake(), served: &self.served }
    }

    pub fn requests(&self) -> Requests<'_> {
        Requests { lake: self.lake(), served: &self.served }
    }

    /// Reads the lake alone.
    pub fn reader(&self) -> LedgerReader {
        LedgerReader::new(self.lake.clone(), self.options.workers.clone())
    }

    /// Reads the lake, and `bucket` for what the lake cannot give.
    pub fn reader_with(&self, bucket: Option<&Arc<dyn Bucket>>, network: &Network) -> LedgerReader {
        self.reader().with_fallback(bucket.map(|bucket| self.bucket_reader(bucket, network)))
    }

    pub fn bucket_reader(&self, bucket: &Arc<dyn Bucket>, network: &Network) -> BucketReader {
        let PipelineOptions { limits, workers, .. } = &self.options;
        BucketReader::new(bucket.clone(), network.clone(), *limits, workers.clone())
    }

    fn deriver(&self) -> Deriver {
        Deriver { sources: self.sources.clone(), workers: self.options.workers.clone() }
    }

    fn committer(&self) -> Committer<'_> {
        Committer { served: &self.served, deriver: self.deriver(), progress: &self.progress }
    }

    fn lake_writer(&self) -> Option<LakeWriter> {
        Some(LakeWriter { lake: self.lake.clone()?, progress: self.progress.clone() })
    }

    /// Makes running work finish the windows that it has begun, and return.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Repeats resumable work while it fails for a transient reason.
    pub async fn retrying<T, E, F>(&self, attempt: impl Fn() -> F) -> Result<T, E>
    where
        E: Transient + std::error::Error + 'static,
        F: Future<Output = Result<T, E>>,
    {
        retry::resume(&self.options.retry, &self.progress, &self.stop, attempt).await
    }

    /// The network that the stores belong to, once anything has been ingested.
    pub async fn network(&self) -> Result<Option<Network>, Error> {
        match (self.served.state().await?.facts.network, &self.lake) {
            (None, Some(lake)) => Ok(lake.facts().await?.network),
            (network, _) => Ok(network),
        }
    }

    /// The newest ledgers that the served tier has, and that a follower has yet to give the lake.
    pub async fn due_to_lake(&self) -> Result<RangeSet, Error> {
        let Some(lake) = self.lake() else { return Ok(RangeSet::new()) };
        let served = self.served.state().await?.covered_by_any();
        let due = lake_writer::asked_at_tip(lake, &self.served).await?.intersection(&served);
        Ok(due.difference(&lake.coverage(&due).await?.headers()))
    }

    /// Checks that the bucket is of the stores' chain, stores the settings, and estimates what
    /// [`Self::ingest`] will read and write.
    pub async fn estimate(&self, ingest: &Ingest) -> Result<Estimate, Error> {
        self.retrying(|| estimate::estimate(self, ingest)).await
    }

    /// Gives both stores what they lack of these ledgers, and derives again whatever is stale.
    pub async fn ingest(&self, ingest: &Ingest) -> Result<FillReport, Error> {
        ingest.run(self).await
    }

    /// Lowers each floor to the first ledger of an ingest, which then fills in what was pruned. A
    /// floor stays above what `retention` would prune again.
    pub async fn lower_floors(&self, ingest: &Ingest, retention: Retention) -> Result<(), Error> {
        ingest.prepare_stores(self).await?;
        self.pruner().lower_floors(&ingest.ledgers, retention).await
    }

    /// Runs until [`Self::stop`], or until an error that waiting cannot cure. Either store may be
    /// down at any time, the start included.
    pub async fn follow(&self, follow: &Follow) -> Result<(), Error> {
        follow.run(self).await
    }

    /// Which ledgers a rebuild would derive. Writes nothing.
    pub async fn plan_rebuild(&self, rebuild: &Rebuild) -> Result<RebuildPlan, Error> {
        self.retrying(|| rebuild.plan(self)).await
    }

    /// Derives a plan's rows and compares them with the stored ones, as its commits will. Writes
    /// nothing.
    pub async fn preview(&self, rebuild: &Rebuild, plan: &mut RebuildPlan) -> Result<(), Error> {
        preview::preview(self, rebuild, plan).await
    }

    /// Carries out a plan. Readers see each window's old rows or its new ones, never neither. If
    /// it is interrupted, the same rebuild resumes, and so does any ingest.
    pub async fn rebuild(
        &self,
        rebuild: &Rebuild,
        plan: &RebuildPlan,
    ) -> Result<FillReport, Error> {
        rebuild.run(self, plan).await
    }

    /// Derives again whatever is stale or underived: from the lake, or else from `bucket`.
    pub async fn rebuild_stale(
        &self,
        bucket: Option<Arc<dyn Bucket>>,
    ) -> Result<FillReport, Error> {
        rebuild::rebuild_stale(self, bucket).await
    }

    /// Replaces every enabled source's rows in a range, and the stored links too, unless there is a
    /// [`Hazard`]. `inputs` must hold each ledger of the range with all that the sources need.
    pub async fn overwrite(
        &self,
        range: LedgerRange,
        inputs: Vec<LedgerInput>,
    ) -> Result<FillReport, Error> {
        let inputs = Arc::new(inputs);
        let committer = self.committer();
        self.retrying(|| committer.overwrite(range, inputs.clone())).await
    }

    /// Computed from the rows as they are stored, not from the digests stored beside them.
    pub async fn digest(&self, range: LedgerRange) -> Result<Digest, Error> {
        digest::compute(self.lake(), &self.served, &self.options.workers, range).await
    }
}
