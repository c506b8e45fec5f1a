//! The loop that every writer runs: ask the stores what they lack, do some of it, ask again.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use ledgerproof_core::{LedgerRange, Network, RangeSet};

use super::{Pipeline, Report, locked};
use crate::{
    Error,
    bucket::Bucket,
    lake::{Lake, LakeCoverage},
    reader::spawned,
    served::{Lease, Served},
};

/// How long to wait before looking again at work that another process has leased.
const LEASED_WORK_WAIT: Duration = Duration::from_millis(250);

/// Passes in a row that may leave the same work to do. Rivals can undo one, but not all.
const FRUITLESS_PASSES: usize = 10;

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
    /// Where the bucket may be read again only because of an upgrade. That can be all of history,
    /// so it is only where a command names the ledgers.
    pub(super) upgrades: RangeSet,
    /// Nothing outside it is looked at.
    pub(super) scope: LedgerRange,
    /// `None` for all.
    pub(super) only: Option<BTreeSet<String>>,
    pub(super) report: Mutex<Report>,
}

/// What is left to do within some ledgers.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Work {
    pub(super) from_bucket: RangeSet,
    pub(super) from_lake: RangeSet,
    /// Those from the bucket that the lake was asked for and keeps. It must hold no others.
    pub(super) for_lake: RangeSet,
}

/// The ledgers that some source has no fresh rows for.
#[derive(Default)]
struct Unserved {
    all: RangeSet,
    /// Those that it ought to have them for, because it or another source has written them.
    written: RangeSet,
    /// Those of them that are not worth reading from the bucket unasked.
    deferred: RangeSet,
}

/// Whether a pass left work to the processes that have leased it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Whole,
    Shared,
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
            report: Mutex::default(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Report, Error> {
        if let Some(lake) = self.lake {
            lake.request(&self.wanted.within(lake.facts().await?.kept())).await?;
        }
        let (mut previous, mut fruitless) = (Work::default(), 0);
        // What the lake gains beside this run is its writer's to derive, or this would never end.
        let mut bounds = RangeSet::from(self.scope);
        loop {
            let work = self.work(&bounds.union(&self.stale().await?)).await?;
            if previous == Work::default() {
                bounds = self.horizon(&work).await?;
            }
            let pass = if self.pipeline.stop.is_cancelled() {
                self.note(|report| report.stopped_early = true);
                break;
            } else if self.bucket.is_some() && !work.from_bucket.is_empty() {
                self.backfill(&work).await?
            } else if !work.from_lake.is_empty() {
                self.rederive(&work.from_lake).await?
            } else if self.lake.is_some() && self.pipeline.await_lake(&work.from_bucket).await? {
                Pass::Shared
            } else {
                self.note(|report| report.left_stale.extend(work.from_bucket.ranges()));
                break;
            };
            fruitless = if work == previous && pass == Pass::Whole { fruitless + 1 } else { 0 };
            if fruitless == FRUITLESS_PASSES {
                let left = work.from_bucket.union(&work.from_lake);
                return Err(Error::Worker(format!("the stores do not keep ledgers {left:.5}")));
            }
            if pass == Pass::Shared {
                tokio::time::sleep(LEASED_WORK_WAIT).await;
            }
            previous = work;
        }
        self.finish().await?;
        Ok(std::mem::take(self.report.get_mut().unwrap_or_else(|it| it.into_inner())))
    }

    /// The ledgers that this run answers for, given the work that it found at its start.
    async fn horizon(&self, work: &Work) -> Result<RangeSet, Error> {
        let mut horizon = self.wanted.union(&work.from_bucket).union(&work.from_lake);
        if let Some(served) = self.served {
            horizon = horizon.union(&served.state().await?.covered_by_any());
        }
        let end = horizon.span().map(LedgerRange::last);
        let from_start = end.and_then(|end| LedgerRange::new(self.scope.first(), end));
        Ok(from_start.map(RangeSet::from).unwrap_or_default().within(self.scope))
    }

    /// Due even beyond the horizon: this run may have made stale what a rival wrote there.
    async fn stale(&self) -> Result<RangeSet, Error> {
        let Some(served) = self.served else { return Ok(RangeSet::new()) };
        let state = served.state().await?;
        let by_source = state.enabled().map(|(name, _)| state.stale(name).within(self.scope));
        Ok(by_source.flat_map(Vec::from).collect())
    }

    /// Asks both stores what they lack within `bounds`.
    pub(super) async fn work(&self, bounds: &RangeSet) -> Result<Work, Error> {
        let bounds = bounds.difference(&locked(&self.report).given_up());
        let wanted = self.wanted.intersection(&bounds);
        let Unserved { all: unserved, written: stale, deferred } = self.unserved(&bounds).await?;
        let (asked, lake) = match self.lake {
            Some(lake) => {
                let facts = lake.facts().await?;
                let kept = bounds.within(facts.kept());
                let coverage = lake.coverage(&wanted.union(&unserved).intersection(&kept)).await?;
                (wanted.union(&facts.requested).intersection(&kept), coverage)
            }
            None => (RangeSet::new(), LakeCoverage::default()),
        };
        self.note_broken_links(&lake);
        let (current, disputed) = (lake.current(), lake.disputed());
        let due = wanted.union(&stale).intersection(&unserved).difference(&deferred);
        let from_bucket = wanted.intersection(&asked).union(&due).difference(&current);
        let from_lake = unserved.intersection(&current).difference(&disputed);
        Ok(Work { for_lake: from_bucket.intersection(&asked), from_bucket, from_lake })
    }

    async fn unserved(&self, bounds: &RangeSet) -> Result<Unserved, Error> {
        if self.served.is_none() {
            return Ok(Unserved::default());
        }
        let (state, sources) = self.pipeline.sources().await?;
        for (name, _) in state.enabled().filter(|(name, _)| self.takes(name)) {
            if !sources.iter().any(|source| source.name() == name) {
                let why = "another release of ledgerproof owns it: upgrade, or run `ingest`";
                self.note(|report| report.failed_sources.insert(name.into(), why.into()));
            }
        }
        for name in state.lost_sources().filter(|name| self.takes(name)) {
            let why = "its stored settings are gone: give them again, with `ingest --source`";
            self.note(|report| report.failed_sources.insert(name.into(), why.into()));
        }
        let sources = sources.iter().filter(|source| self.takes(source.name()));
        let lacking = sources.map(|source| bounds.difference(&state.fresh(source.name())));
        let unserved: RangeSet = lacking.flat_map(Vec::from).collect();
        let written = state.covered_by_any().intersection(&unserved);
        let deferred = state.awaiting_upgrade().difference(&self.upgrades);
        Ok(Unserved { all: unserved, written, deferred })
    }

    fn note_broken_links(&self, lake: &LakeCoverage) {
        let mut report = locked(&self.report);
        for later in &lake.broken_links {
            let earlier = later.0.saturating_sub(1);
            report.quote(format!("ledgers {earlier} and {later} do not link in the lake"));
        }
        report.damaged.extend(lake.disputed().ranges());
    }

    async fn finish(&self) -> Result<(), Error> {
        // A ledger that no bucket has is only missing if it was asked for.
        self.note(|report| {
            report.left_stale = report.left_stale.union(&report.missing.difference(&self.wanted));
            report.missing = report.missing.intersection(&self.wanted);
            let withheld = report.withheld_ledgers();
            report.ingested = report.ingested.difference(&withheld);
            report.rederived = report.rederived.difference(&withheld);
        });
        match self.served {
            Some(served) => Ok(served.store().refresh_rollups().await?),
            None => Ok(()),
        }
    }

    /// Whether a source is this run's to write.
    pub(super) fn takes(&self, source: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(source))
            && !locked(&self.report).failed_sources.contains_key(source)
    }

    /// `None` while another process has the work. Without a served tier there are no leases.
    pub(super) async fn lease(
        &self,
        work: &str,
        piece: LedgerRange,
    ) -> Result<Option<Lease>, Error> {
        let Some(served) = self.served else { return Ok(Some(Arc::new(()))) };
        let size = self.pipeline.options.window_ledgers.max(1);
        let name = format!("{work} {size} {}", piece.first().0 / size);
        // The streams that ask are not polled while a store is busy, and would hold up other leases.
        let served = served.clone();
        spawned(async move { Ok(served.store().lease(&name).await?) }).await
    }

    pub(super) fn note<T>(&self, change: impl FnOnce(&mut Report) -> T) {
        change(&mut locked(&self.report));
    }
}
