//! The loop that every writer runs: ask the stores what they lack, do some of it, ask again.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use ledgerproof_core::{LedgerRange, Network, RangeSet};

use super::{
    FillReport, Pipeline,
    backfill::backfill,
    lake_writer::wait_for_tip,
    locked,
    rederive::{rederive, rederive_by_index},
};
use crate::{
    Error,
    bucket::Bucket,
    lake::{Lake, LakeCoverage, LakeFacts},
    served::{ActiveSource, Lease, Served},
    workers::spawned,
};

/// How long to wait before looking again at work that another process has leased.
const LEASED_WORK_WAIT: Duration = Duration::from_millis(250);

/// Another writer can invalidate a pass, so allow several that leave the same work to do before
/// giving up.
const MAX_PASSES_WITHOUT_PROGRESS: usize = 10;

/// One run. It ends when the stores lack nothing that it can give them.
pub(super) struct Fill<'a> {
    pub(super) pipeline: &'a Pipeline,
    /// `None` for a store that there is none of, or that is down.
    pub(super) lake: Option<&'a Lake>,
    pub(super) served: Option<&'a Served>,
    pub(super) network: Network,
    pub(super) bucket: Option<Arc<dyn Bucket>>,
    /// Read for what `bucket` lacks.
    pub(super) archive: Option<Arc<dyn Bucket>>,
    /// What the stores are to hold, besides what either holds already.
    pub(super) wanted: RangeSet,
    /// The ledgers that may be read from the bucket again just because a release changed a source,
    /// or because only the lake's index has them. That could be all of history, so only those that
    /// a command names are.
    pub(super) upgrades: RangeSet,
    /// Nothing outside it is looked at.
    pub(super) scope: LedgerRange,
    /// `None` for all.
    pub(super) only: Option<BTreeSet<String>>,
    /// What a pass through the index gave up: ledgers that it could not read, which the other passes
    /// report, and stretches in which it would have read most.
    pub(super) left_to_scan: Mutex<RangeSet>,
    pub(super) report: Mutex<FillReport>,
}

/// What is left to do within some ledgers.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Work {
    pub(super) from_bucket: RangeSet,
    pub(super) from_lake: RangeSet,
    /// Stored in both, and lacked only by sources for which the index says which to read.
    pub(super) by_index: RangeSet,
    /// Those from the bucket that the lake was asked for and lacks. It must hold no others.
    pub(super) for_lake: RangeSet,
    /// Those from the bucket that are indexed, and so must have the stored digest.
    pub(super) index_only: RangeSet,
}

/// The ledgers that some source has no fresh rows for.
#[derive(Default)]
struct Unserved {
    all: RangeSet,
    /// Those that it ought to have them for, because it or another source has written them.
    written: RangeSet,
    /// Those of them that are not worth reading from the bucket unasked.
    deferred: RangeSet,
    /// Those that a source lacks which must read every ledger.
    to_scan: RangeSet,
}

/// Whether a pass left work to the processes that have leased it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PassOutcome {
    Complete,
    LeftToOthers,
}

impl<'a> Fill<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, network: Network) -> Self {
        Self {
            pipeline,
            lake: pipeline.lake(),
            served: Some(pipeline.served()),
            network,
            bucket: None,
            archive: None,
            wanted: RangeSet::new(),
            upgrades: LedgerRange::ALL.into(),
            scope: LedgerRange::ALL,
            only: None,
            left_to_scan: Mutex::default(),
            report: Mutex::default(),
        }
    }

    /// Ends at the first error.
    pub(super) async fn run(self) -> Result<FillReport, Error> {
        self.attempt().await?;
        Ok(std::mem::take(&mut *self.report()))
    }

    /// Resumes after transient errors. The report covers every attempt.
    pub(super) async fn run_with_retries(self) -> Result<FillReport, Error> {
        self.pipeline.retrying(|| self.attempt()).await?;
        Ok(std::mem::take(&mut *self.report()))
    }

    async fn attempt(&self) -> Result<(), Error> {
        if let Some(lake) = self.lake {
            lake.request(&self.wanted.within(lake.facts().await?.indexable())).await?;
        }
        let mut previous = Work::default();
        let mut passes_without_progress = 0;
        // Ledgers that another writer adds meanwhile are its own to derive, or this would never end.
        let mut bounds = RangeSet::from(self.scope);
        loop {
            let work = self.work(&bounds.union(&self.stale().await?)).await?;
            if previous == Work::default() {
                bounds = self.horizon(&work).await?;
            }
            let outcome = if self.pipeline.stop.is_cancelled() {
                self.report().stopped_early = true;
                break;
            } else if self.bucket.is_some() && !work.from_bucket.is_empty() {
                backfill(self, &work).await?
            } else if !work.from_lake.is_empty() {
                rederive(self, &work.from_lake).await?
            } else if !work.by_index.is_empty() {
                rederive_by_index(self, &work.by_index).await?
            } else if wait_for_tip(self.lake, &self.pipeline.served, &work.from_bucket).await? {
                PassOutcome::LeftToOthers
            } else {
                self.report().left_stale.extend(work.from_bucket.ranges());
                break;
            };
            if work == previous && outcome == PassOutcome::Complete {
                passes_without_progress += 1;
            } else {
                passes_without_progress = 0;
            }
            if passes_without_progress == MAX_PASSES_WITHOUT_PROGRESS {
                let left = work.from_bucket.union(&work.from_lake).union(&work.by_index);
                return Err(Error::Worker(format!("the stores do not keep ledgers {left:.5}")));
            }
            if outcome == PassOutcome::LeftToOthers {
                tokio::time::sleep(LEASED_WORK_WAIT).await;
            }
            previous = work;
        }
        self.finish().await
    }

    /// The ledgers that this run is responsible for, given the work that it found at its start.
    async fn horizon(&self, work: &Work) -> Result<RangeSet, Error> {
        let mut horizon = self.wanted.union(&work.from_bucket).union(&work.from_lake);
        if let Some(served) = self.served {
            horizon = horizon.union(&served.state().await?.covered_by_any());
        }
        let end = horizon.span().map(LedgerRange::last);
        let from_start = end.and_then(|end| LedgerRange::new(self.scope.first(), end));
        Ok(from_start.map(RangeSet::from).unwrap_or_default().within(self.scope))
    }

    /// Derived even beyond the horizon: this run may have made stale what another wrote there.
    async fn stale(&self) -> Result<RangeSet, Error> {
        let Some(served) = self.served else { return Ok(RangeSet::new()) };
        let state = served.state().await?;
        let by_source = state.enabled().map(|(name, _)| state.stale(name).within(self.scope));
        Ok(by_source.flat_map(Vec::from).collect())
    }

    /// Asks both stores what they lack within `bounds`.
    pub(super) async fn work(&self, bounds: &RangeSet) -> Result<Work, Error> {
        let bounds = bounds.difference(&self.report().failed_ledgers());
        let wanted = self.wanted.intersection(&bounds);
        let Unserved { all: unserved, written: stale, deferred, to_scan } =
            self.unserved(&bounds).await?;
        let (asked, facts, lake) = match self.lake {
            Some(lake) => {
                let facts = lake.facts().await?;
                let kept = bounds.within(facts.indexable());
                let coverage = lake.coverage(&wanted.union(&unserved).intersection(&kept)).await?;
                (wanted.union(&facts.requested).intersection(&kept), facts, coverage)
            }
            None => (RangeSet::new(), LakeFacts::default(), LakeCoverage::default()),
        };
        self.record_broken_links(&lake);
        let current = lake.current();
        let index_only = lake.index_only.difference(&lake.stale);
        let finished = current.union(&index_only.difference(&facts.bodies_due()));
        let lacking = asked.difference(&finished);
        let named = wanted.union(&lake.index_only.intersection(&self.upgrades));
        let due = named.union(&stale).intersection(&unserved).difference(&deferred);
        let from_bucket = wanted.intersection(&lacking).union(&due.difference(&current));
        let for_lake = from_bucket.intersection(&lacking);
        let from_lake = unserved.intersection(&current).difference(&lake.disputed());

        let mut readable = from_lake.clone();
        if self.bucket.is_some() {
            let bodiless = from_bucket.intersection(&index_only).difference(&lake.disputed());
            readable.extend(bodiless.difference(&for_lake).ranges());
        }
        let by_index = readable.intersection(&stale).intersection(&facts.indexed);
        let by_index = by_index.difference(&to_scan).difference(&locked(&self.left_to_scan));
        let from_bucket = from_bucket.difference(&by_index);
        Ok(Work {
            index_only: from_bucket.intersection(&lake.index_only),
            from_lake: from_lake.difference(&by_index),
            for_lake,
            from_bucket,
            by_index,
        })
    }

    async fn unserved(&self, bounds: &RangeSet) -> Result<Unserved, Error> {
        if self.served.is_none() {
            return Ok(Unserved::default());
        }
        let (state, sources) = self.pipeline.sources.load().await?;
        for (name, _) in state.enabled().filter(|(name, _)| self.writes_source(name)) {
            if !sources.iter().any(|source| source.name() == name) {
                let why = "another release of ledgerproof owns it: upgrade, or run `ingest`";
                self.report().failed_sources.insert(name.into(), why.into());
            }
        }
        for name in state.lost_sources().filter(|name| self.writes_source(name)) {
            let why = "its stored settings are gone: give them again, with `ingest --source`";
            self.report().failed_sources.insert(name.into(), why.into());
        }
        let sources = sources.iter().filter(|source| self.writes_source(source.name()));
        let lacking =
            |source: &ActiveSource| Vec::from(bounds.difference(&state.fresh(source.name())));
        let unserved: RangeSet = sources.clone().flat_map(lacking).collect();
        let to_scan =
            sources.filter(|it| !it.projector.follows_emitters()).flat_map(lacking).collect();
        let written = state.covered_by_any().intersection(&unserved);
        let mut deferred = unserved.difference(&self.upgrades);
        if !deferred.is_empty() {
            deferred = deferred.intersection(&state.awaiting_upgrade());
        }
        Ok(Unserved { all: unserved, written, deferred, to_scan })
    }

    fn record_broken_links(&self, lake: &LakeCoverage) {
        let mut report = self.report();
        for later in &lake.broken_links {
            let earlier = later.0.saturating_sub(1);
            report.add_problem(format!("ledgers {earlier} and {later} do not link in the lake"));
        }
        report.damaged.extend(lake.disputed().ranges());
    }

    async fn finish(&self) -> Result<(), Error> {
        {
            let report = &mut *self.report();
            // A ledger that no bucket has is only missing if it was asked for.
            report.left_stale = report.left_stale.union(&report.missing.difference(&self.wanted));
            report.missing = report.missing.intersection(&self.wanted);
            let withheld = report.withheld_ledgers();
            report.ingested = report.ingested.difference(&withheld);
            report.rederived = report.rederived.difference(&withheld);
        }
        match self.served {
            Some(served) => Ok(served.store().refresh_rollups().await?),
            None => Ok(()),
        }
    }

    /// Whether a source is this run's to write.
    pub(super) fn writes_source(&self, source: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(source))
            && !self.report().failed_sources.contains_key(source)
    }

    /// `None` while another process has the work. Without a served tier there are no leases.
    pub(super) async fn lease(
        &self,
        work: &str,
        size: u32,
        piece: LedgerRange,
    ) -> Result<Option<Lease>, Error> {
        let Some(served) = self.served else { return Ok(Some(Arc::new(()))) };
        let size = size.max(1);
        let name = format!("{work} {size} {}", piece.first().0 / size);
        // The calling stream is not polled while a store is busy, and would then block the
        // connection that all leases share.
        let served = served.clone();
        spawned(async move { Ok(served.store().lease(&name).await?) }).await
    }

    pub(super) fn report(&self) -> MutexGuard<'_, FillReport> {
        locked(&self.report)
    }
}
