//! Following a growing bucket: the tail at once, and catching up behind it.

mod leave;

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use tokio::sync::{OnceCell, mpsc};

use super::{
    Ingest, Pipeline, Report,
    fill::Fill,
    locked,
    tail::{QUEUED_LEDGERS, Tail, back_off},
};
use crate::{Error, Store, describe};

/// How often what the tail has passed is checked for holes, and rollups are brought up to date.
const RECENT_INTERVAL: Duration = Duration::from_secs(2);

/// How often finished history is checked for stale ranges, and its holes are tried again.
const HISTORY_INTERVAL: Duration = Duration::from_secs(15);

/// A store that does not answer a trivial question in this time is left out of a round.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a stopping process waits for the stores to take its last windows.
const STOP_TIMEOUT: Duration = Duration::from_secs(18);

/// What to follow.
#[derive(Clone)]
pub struct Follow {
    /// Its `ledgers` are the history to fill behind the tail.
    pub ingest: Ingest,
    /// The tail begins here or at the bucket's newest ledger, whichever is later.
    pub not_before: LedgerSeq,
    pub poll_interval: Duration,
}

impl Follow {
    pub fn new(ingest: Ingest) -> Self {
        Self { ingest, not_before: LedgerSeq(0), poll_interval: Duration::from_millis(500) }
    }
}

struct Follower<'a> {
    pipeline: &'a Pipeline,
    follow: &'a Follow,
    /// Each store admits the bucket once, when it is first seen up.
    lake_admits: OnceCell<()>,
    served_admits: OnceCell<()>,
    passed: Mutex<Option<LedgerRange>>,
    holes: Mutex<RangeSet>,
}

/// The two halves of catching up, which run side by side so that neither waits for the other.
#[derive(Clone, Copy)]
enum Stretch {
    /// Before the tail's first ledger.
    History(LedgerRange),
    /// What the tail has passed.
    Recent,
}

impl Pipeline {
    /// Runs until [`Self::stop`], or until an error that waiting cannot cure. Either store may be
    /// down at any time, the start included.
    pub async fn follow(&self, follow: &Follow) -> Result<(), Error> {
        let newest = follow.ingest.bucket.newest().await?;
        // A batch may be named for ledgers that it does not hold yet.
        let asked_end = follow.ingest.ledgers.span().map(LedgerRange::last);
        let first = newest.map(|newest| asked_end.map_or(newest, |end| end.min(newest)));
        let first = first.unwrap_or(LedgerSeq(2)).max(follow.not_before);
        let history = first.previous().and_then(|last| LedgerRange::new(LedgerSeq(0), last));

        let (lake_admits, served_admits, passed, holes) = Default::default();
        let follower =
            Follower { pipeline: self, follow, lake_admits, served_admits, passed, holes };
        let tail = Tail { pipeline: self, follow, first, passed: &follower.passed };
        let (to_lake, for_lake) = mpsc::channel(QUEUED_LEDGERS as usize);
        let (to_served, for_served) = mpsc::channel(QUEUED_LEDGERS as usize);
        let mut read = Ok(());
        let work = async {
            futures::try_join!(
                async {
                    // Whatever ends the tail, the stores get what it has read.
                    read = tail.run([to_lake, to_served]).await;
                    self.stop();
                    Ok(())
                },
                tail.write(Store::Lake, for_lake, || follower.admit(Store::Lake)),
                tail.write(Store::Served, for_served, || follower.admit(Store::Served)),
                follower.catch_up(Stretch::History(history.unwrap_or(LedgerRange::single(first)))),
                follower.catch_up(Stretch::Recent),
            )?;
            follower.leave().await
        };
        let overdue = async {
            self.stopped().await;
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        let written = tokio::select! {
            biased;
            done = Box::pin(work) => done,
            () = overdue => {
                follower.give_up().await;
                Ok(())
            }
        };
        read.and(written)
    }
}

impl Follower<'_> {
    async fn admit(&self, store: Store) -> Result<(), Error> {
        let (pipeline, ingest) = (self.pipeline, &self.follow.ingest);
        let to_lake = || async {
            pipeline.admit_to_lake(ingest).await?;
            let Some(lake) = pipeline.lake() else { return Ok(()) };
            Ok(lake.request(&ingest.ledgers.within(lake.facts().await?.kept())).await?)
        };
        let to_served = || async {
            pipeline.admit_to_served(ingest).await?;
            Ok(pipeline.served.note_followed(&ingest.ledgers).await?)
        };
        match store {
            Store::Lake => self.lake_admits.get_or_try_init(to_lake).await,
            Store::Served => self.served_admits.get_or_try_init(to_served).await,
        }
        .copied()
    }

    async fn is_up(&self, store: Store) -> Result<bool, Error> {
        let probe = async {
            self.admit(store).await?;
            match (store, self.pipeline.lake()) {
                (Store::Lake, Some(lake)) => drop(lake.facts().await?),
                (Store::Lake, None) => {}
                (Store::Served, _) => drop(self.pipeline.served.state().await?),
            }
            Ok(())
        };
        let probed = tokio::time::timeout(PROBE_TIMEOUT, probe).await;
        let silent = |elapsed| Err(crate::StoreError::refused(store, elapsed).into());
        self.pipeline.ignore_if_transient(store, probed.unwrap_or_else(silent))
    }

    async fn catch_up(&self, stretch: Stretch) -> Result<(), Error> {
        let (stop, mut delays) = (&self.pipeline.stop, back_off());
        let (mut done, mut logged) = (RangeSet::new(), BTreeSet::new());
        let (mut scope, interval) = match stretch {
            Stretch::History(range) => (Some(range), HISTORY_INTERVAL),
            Stretch::Recent => (None, RECENT_INTERVAL),
        };
        while !stop.is_cancelled() {
            let round = match scope {
                Some(scope) => self.round(stretch, scope, &mut done).await,
                None => Ok(Some(Report::default())),
            };
            let pause = match round {
                Ok(Some(report)) => {
                    log_once(&report, &mut logged);
                    delays = back_off();
                    interval
                }
                Ok(None) => RECENT_INTERVAL,
                Err(error) if error.is_transient() => {
                    tracing::warn!("catching up will be tried again: {}", describe(&error));
                    delays.next().unwrap_or(interval)
                }
                Err(error) => return Err(error),
            };
            if let Stretch::Recent = stretch {
                // Taken before the pause, so that the tail's own writes have landed by its end.
                scope = *locked(&self.passed);
            }
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    /// Fills the stores that are up. `None` if one was not. `done` gathers the ledgers that both
    /// are known to have had, so that later rounds need not ask about them.
    async fn round(
        &self,
        stretch: Stretch,
        scope: LedgerRange,
        done: &mut RangeSet,
    ) -> Result<Option<Report>, Error> {
        let (lake_up, served_up) =
            futures::try_join!(self.is_up(Store::Lake), self.is_up(Store::Served))?;
        let asked = match stretch {
            Stretch::Recent => scope.into(),
            // History waits for the lake, rather than read the bucket once for each store.
            Stretch::History(_) if !lake_up => return Ok(None),
            Stretch::History(_) => self.history(served_up).await?,
        };
        let wanted = asked.within(scope).difference(done);
        let fill = Fill {
            lake: self.pipeline.lake().filter(|_| lake_up),
            served: served_up.then_some(&self.pipeline.served),
            wanted: wanted.clone(),
            scope,
            ..self.fill(self.pipeline)
        };
        let mut report = fill.run().await?;
        if served_up && matches!(stretch, Stretch::History(_)) {
            let ahead = self.owed_ahead(scope).await?;
            report.absorb(self.derive_again(self.pipeline, &ahead, lake_up).await?);
        }
        let mut holes = locked(&self.holes);
        holes.remove(scope);
        holes.extend(report.missing.ranges());
        self.pipeline.progress.update(|progress| progress.holes = holes.len());
        if !(lake_up && served_up) {
            return Ok(None);
        }
        if !report.stopped_early && report.failed_sources.is_empty() {
            done.extend(wanted.difference(&report.given_up()).ranges());
        }
        Ok(Some(report))
    }

    /// A follower is restarted with the range that it always had, which asks for no upgrade.
    fn fill<'p>(&self, pipeline: &'p Pipeline) -> Fill<'p> {
        Fill { upgrades: RangeSet::new(), ..self.follow.ingest.fill(pipeline) }
    }

    /// What this run was asked for, and what earlier ones were. Either store may be the only one
    /// that heard of it.
    async fn history(&self, served_up: bool) -> Result<RangeSet, Error> {
        let mut history = self.follow.ingest.ledgers.clone();
        if let Some(lake) = self.pipeline.lake() {
            history = history.union(&lake.facts().await?.requested);
        }
        if served_up {
            history = history.union(&self.pipeline.served.state().await?.followed());
        }
        Ok(history)
    }

    /// What is owed beyond the tail, where another bucket or process has got further.
    async fn owed_ahead(&self, history: LedgerRange) -> Result<RangeSet, Error> {
        let mut owed = self.pipeline.served.state().await?.underived_ledgers();
        owed.remove(locked(&self.passed).map_or(history, |passed| passed.hull(history)));
        Ok(owed)
    }

    /// Derives ledgers that the served tier has written before, and asks for no others.
    async fn derive_again(
        &self,
        pipeline: &Pipeline,
        ledgers: &RangeSet,
        lake_up: bool,
    ) -> Result<Report, Error> {
        let (lake, mut report) = (pipeline.lake().filter(|_| lake_up), Report::default());
        for scope in Vec::from(ledgers.clone()) {
            let (wanted, fill) = (RangeSet::new(), self.fill(pipeline));
            report.absorb(Fill { lake, wanted, scope, ..fill }.run().await?);
        }
        Ok(report)
    }
}

/// Logs each problem when it first appears, not in every round that it lasts.
fn log_once(report: &Report, logged: &mut BTreeSet<String>) {
    let holes = report.missing.ranges().take(100);
    let holes =
        holes.map(|hole| format!("the bucket has a hole at {hole}, below its newest ledger"));
    let stalled =
        report.failed_sources.iter().map(|(it, why)| format!("source {it} is stalled: {why}"));
    let stale = report.left_stale.ranges().take(100).map(|stale| {
        format!("ledgers {stale} are stale, and neither the lake nor a bucket has them")
    });
    let quoted = report.problems.iter().cloned().chain(report.describe_withheld());
    let problems: BTreeSet<_> = holes.chain(stalled).chain(stale).chain(quoted).collect();
    for problem in problems.difference(logged) {
        tracing::error!("{problem}");
    }
    *logged = problems;
}
