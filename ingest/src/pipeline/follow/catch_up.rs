//! Filling in what the tail did not write. One task takes the history before the tail's first
//! ledger and another what the tail has passed, so that neither waits for the other.

use std::{collections::BTreeSet, time::Duration};

use ledgerproof_core::{LedgerRange, RangeSet};
use ledgerproof_services::{Retry, Store, describe};

use super::{Follower, discovery::Discovery, recheck::Recheck};
use crate::{
    Error,
    pipeline::{FillReport, fill::Fill, locked},
};

/// How often what the tail has passed is checked for holes, and rollups are brought up to date.
const RECENT_INTERVAL: Duration = Duration::from_secs(2);

/// How often finished history is checked for stale ranges.
const HISTORY_INTERVAL: Duration = Duration::from_secs(15);

/// The most ranges of each kind that a round logs.
const LOGGED_RANGES: usize = 100;

pub(super) struct CatchUp<'a> {
    follower: &'a Follower<'a>,
    /// The ledgers that both stores are known to have had. Later rounds need not ask about them.
    done: RangeSet,
    holes: Recheck<RangeSet>,
    /// What came of indexing an earlier release's ledgers. It is done once.
    indexing: Option<FillReport>,
    /// The problems of the last round, so that each is logged when it first appears.
    logged: BTreeSet<String>,
    /// The back-off, while rounds keep failing.
    waits: Option<Box<dyn Iterator<Item = Duration> + Send + Sync>>,
}

#[derive(Clone, Copy)]
struct StoresUp {
    lake: bool,
    served: bool,
}

/// What a round did. `None` if a store was down.
type Round = Result<Option<FillReport>, Error>;

impl<'a> CatchUp<'a> {
    pub(super) fn new(follower: &'a Follower<'a>) -> Self {
        let holes =
            Recheck::new(Retry { first_wait: RECENT_INTERVAL, ..follower.pipeline.options.retry });
        Self {
            follower,
            holes,
            indexing: None,
            done: RangeSet::new(),
            logged: BTreeSet::new(),
            waits: None,
        }
    }

    pub(super) async fn run_on_history(mut self, history: LedgerRange) -> Result<(), Error> {
        let Follower { pipeline, follow, .. } = self.follower;
        let mut discovery = Discovery::new(&follow.fill_all_of, history, &pipeline.options.workers);
        while !pipeline.stop.is_cancelled() {
            let round = self.history_round(history, &mut discovery).await;
            let interval = if discovery.is_finished() { HISTORY_INTERVAL } else { Duration::ZERO };
            let pause = self.pause_after(round, interval)?;
            pipeline.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    pub(super) async fn run_on_recent(mut self) -> Result<(), Error> {
        let stop = &self.follower.pipeline.stop;
        let mut passed = None;
        while !stop.is_cancelled() {
            let mut pause = RECENT_INTERVAL;
            if let Some(passed) = passed {
                let round = self.recent_round(passed).await;
                pause = self.pause_after(round, RECENT_INTERVAL)?;
            }
            // Taken before the pause, so that the tail's own writes have landed by its end.
            passed = self.follower.passed();
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    async fn recent_round(&mut self, passed: LedgerRange) -> Round {
        let up = self.probe().await?;
        self.fill(&passed.into(), passed, up).await
    }

    async fn history_round(
        &mut self,
        history: LedgerRange,
        discovery: &mut Discovery<'_>,
    ) -> Round {
        let Follower { pipeline, follow, .. } = self.follower;
        let up = self.probe().await?;
        // History waits for the lake, rather than read the bucket once for each store.
        if !up.lake {
            return Ok(None);
        }
        // Either store may be the only one that heard what an earlier run was asked for.
        let mut asked = follow.ingest.ledgers.union(discovery.found());
        if let Some(lake) = pipeline.lake() {
            asked.extend(lake.facts().await?.requested.ranges());
        }
        if up.served {
            asked.extend(pipeline.served.state().await?.followed().ranges());
        }
        let Some(discovered) = pipeline.stop.run_until_cancelled(discovery.advance(&asked)).await
        else {
            return Ok(None);
        };
        let discovered = discovered?;
        if up.served && !discovered.is_empty() {
            pipeline.served.note_followed(&discovered).await?;
        }

        let mut report = self.fill(&asked.union(&discovered), history, up).await?;
        if let Some(report) = &mut report {
            // Another bucket or process may have got further than this follower's tail.
            let mut ahead = pipeline.served.state().await?.underived_ledgers();
            ahead.remove(self.follower.passed().map_or(history, |passed| passed.hull(history)));
            report.merge(self.follower.derive_again(pipeline, &ahead, up.lake).await?);
            if self.indexing.is_none() {
                self.indexing = Some(pipeline.index_stored(&LedgerRange::ALL.into()).await?);
            }
            report.merge(self.indexing.clone().unwrap_or_default());
        }
        Ok(report)
    }

    async fn probe(&self) -> Result<StoresUp, Error> {
        let health = &self.follower.health;
        let (lake, served) =
            futures::try_join!(health.probe(Store::Lake), health.probe(Store::Served))?;
        Ok(StoresUp { lake, served })
    }

    /// Fills the stores that are up.
    async fn fill(&mut self, asked: &RangeSet, scope: LedgerRange, up: StoresUp) -> Round {
        let pipeline = self.follower.pipeline;
        let deferred = self.holes.deferred().cloned().unwrap_or_default();
        let wanted = asked.within(scope).difference(&self.done).difference(&deferred);
        let fill = Fill {
            lake: if up.lake { pipeline.lake() } else { None },
            served: if up.served { Some(&pipeline.served) } else { None },
            wanted: wanted.clone(),
            scope,
            ..self.follower.fill(pipeline)
        };
        let mut report = fill.run().await?;
        if deferred.is_empty() || !report.missing.is_empty() {
            self.holes.record(report.missing.union(&deferred));
        }
        report.missing.extend(deferred.ranges());
        let mut holes = locked(&self.follower.holes);
        holes.remove(scope);
        holes.extend(report.missing.ranges());
        pipeline.progress.update(|progress| progress.holes = holes.len());
        if !(up.lake && up.served) {
            return Ok(None);
        }
        if !report.stopped_early && report.failed_sources.is_empty() {
            self.done.extend(wanted.difference(&report.failed_ledgers()).ranges());
        }
        Ok(Some(report))
    }

    /// Logs a round's outcome, and gives the time until the next round.
    fn pause_after(&mut self, round: Round, interval: Duration) -> Result<Duration, Error> {
        match round {
            Ok(Some(report)) => {
                self.log_new_problems(&report);
                self.waits = None;
                Ok(interval)
            }
            Ok(None) => Ok(RECENT_INTERVAL),
            Err(error) if error.is_service_failure() => {
                tracing::warn!("catching up will be tried again: {}", describe(&error));
                let retry = &self.follower.pipeline.options.retry;
                let waits = self.waits.get_or_insert_with(|| Box::new(retry.waits()));
                Ok(waits.next().unwrap_or(RECENT_INTERVAL))
            }
            Err(error) => Err(error),
        }
    }

    fn log_new_problems(&mut self, report: &FillReport) {
        let mut problems: BTreeSet<_> = report.problems.iter().cloned().collect();
        problems.extend(report.describe_withheld());
        for hole in report.missing.ranges().take(LOGGED_RANGES) {
            problems.insert(format!("the bucket has a hole at {hole}, below its newest ledger"));
        }
        for (source, why) in &report.failed_sources {
            problems.insert(format!("source {source} is stalled: {why}"));
        }
        for stale in report.left_stale.ranges().take(LOGGED_RANGES) {
            problems.insert(format!(
                "ledgers {stale} are stale, and neither the lake nor a bucket has them"
            ));
        }
        for problem in problems.difference(&self.logged) {
            tracing::error!("{problem}");
        }
        self.logged = problems;
    }
}
