//! The tip of a growing bucket, handed to each store through a queue of its own.
//!
//! The tail never waits for a store. What a store misses, because it is slow or down, stays
//! uncovered, and catching up fills it.

use std::{sync::Mutex, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::TryStreamExt;
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use tokio::{sync::mpsc, time::Instant};

use super::{
    BucketHealth, Follow, Pipeline, locked,
    window::{Batch, Batcher},
};
use crate::{Checked, Error, Reading, Store, bucket::BucketError, describe};

/// The ledgers that may wait for one store. The tail also skips ahead to stay this near the tip.
pub(super) const QUEUED_LEDGERS: u32 = 128;

/// How far the lake may trail the served tier at the tip. A ledger takes it about 135 ms.
const LAKE_LAG: Duration = Duration::from_secs(5);
const LAKE_POLL: Duration = Duration::from_millis(100);

/// Delays between attempts at something that keeps failing.
pub(super) fn back_off() -> impl Iterator<Item = Duration> {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250));
    delays.with_max_delay(Duration::from_secs(10)).without_max_times().build()
}

pub(super) struct Tail<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) follow: &'a Follow,
    pub(super) first: LedgerSeq,
    /// The ledgers that it has been past, whatever became of them.
    pub(super) passed: &'a Mutex<Option<LedgerRange>>,
}

impl Tail<'_> {
    /// Reads from `first` on until the pipeline is stopped. Closing the queues lets the stores
    /// finish what is in them.
    pub(super) async fn run(&self, queues: [mpsc::Sender<Checked>; 2]) -> Result<(), Error> {
        let (pipeline, mut delays) = (self.pipeline, back_off());
        while let Some(polled) = pipeline.stop.run_until_cancelled(self.poll(&queues)).await {
            let (health, pause) = match polled {
                Ok(()) => {
                    delays = back_off();
                    (BucketHealth::Readable, self.follow.poll_interval)
                }
                Err(Error::Bucket(error)) => {
                    tracing::warn!("{}", describe(&error));
                    let is_denied = matches!(error, BucketError::Denied { .. });
                    let health =
                        if is_denied { BucketHealth::Denied } else { BucketHealth::Unreachable };
                    (health, delays.next().unwrap_or_default())
                }
                Err(error) => return Err(error),
            };
            pipeline.progress.update(|progress| progress.bucket = health);
            pipeline.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    /// A ledger beyond the bucket's newest is not written yet, and so is no error.
    async fn poll(&self, queues: &[mpsc::Sender<Checked>]) -> Result<(), Error> {
        let (ingest, first) = (&self.follow.ingest, self.first);
        let Some(newest) = ingest.bucket.newest().await? else { return Ok(()) };
        self.pipeline.progress.update(|progress| progress.bucket_newest = Some(newest));
        let Some(all) = LedgerRange::new(first, newest) else { return Ok(()) };
        let passed = *locked(self.passed);
        let near = LedgerRange::starting_at(LedgerSeq(newest.0.saturating_sub(QUEUED_LEDGERS - 1)));
        let new = passed.map_or(Some(all), |passed| all.after(passed.last()));
        let Some(new) = new.and_then(|new| new.intersection(near)) else { return Ok(()) };

        let mut readings = self.pipeline.reader(&ingest.bucket, &ingest.network).read(&new.into());
        while let Some(reading) = readings.try_next().await? {
            self.pipeline.note_reading(&reading);
            // A batch may be named for ledgers that it does not hold yet, so go by what was read.
            *locked(self.passed) = LedgerRange::new(first, reading.ledgers().last());
            match reading {
                Reading::Checked(checked) => {
                    for queue in queues {
                        _ = queue.try_send(checked.clone());
                    }
                }
                Reading::Refused(refusal) if refusal.unknown_xdr => {
                    return Err(Error::UnreadableXdr(refusal.to_string()));
                }
                Reading::Refused(refusal) => tracing::error!("refused {refusal}"),
            }
        }
        Ok(())
    }

    /// Writes what the tail queues for one store, as few windows as have gathered, until the queue
    /// closes. `ready` admits the bucket to the store.
    pub(super) async fn write<F: Future<Output = Result<(), Error>>>(
        &self,
        store: Store,
        mut queue: mpsc::Receiver<Checked>,
        ready: impl Fn() -> F,
    ) -> Result<(), Error> {
        let (pipeline, mut ledgers, mut served_through) = (self.pipeline, Vec::new(), None);
        while queue.recv_many(&mut ledgers, QUEUED_LEDGERS as usize).await > 0 {
            let batches = Batcher::cut(&pipeline.options, ledgers.drain(..));
            let written = async {
                ready().await?;
                for batch in batches {
                    match store {
                        Store::Lake => self.add_to_lake(&batch).await?,
                        Store::Served => served_through = self.serve(batch, served_through).await?,
                    }
                }
                Ok(())
            };
            pipeline.ignore_if_transient(store, written.await)?;
        }
        Ok(())
    }

    /// The request comes first, since a ledger with none is a finding.
    async fn add_to_lake(&self, batch: &Batch) -> Result<(), Error> {
        let Some(lake) = self.pipeline.lake() else { return Ok(()) };
        lake.request(&batch.range.into()).await?;
        self.pipeline.write_to_lake(batch).await.map(drop)
    }

    /// Takes and returns the last ledger of the latest window that every source wrote.
    async fn serve(
        &self,
        batch: Batch,
        through: Option<LedgerSeq>,
    ) -> Result<Option<LedgerSeq>, Error> {
        let (pipeline, range) = (self.pipeline, batch.range);
        if through.and_then(LedgerSeq::next) != Some(range.first()) {
            pipeline
                .served
                .note_followed(&range.hull(LedgerRange::single(self.first)).into())
                .await?;
        }
        let failed = pipeline.commit(pipeline.derive_batch(batch, |_| true).await?).await?.failed;
        for (source, why) in &failed {
            tracing::error!("source {source} is stalled: {why}");
        }
        Ok(failed.is_empty().then_some(range.last()))
    }
}

impl Pipeline {
    /// A writer gives the newest ledgers to the served tier before the lake has them. Waits for
    /// those among `absent`, and returns whether any has arrived.
    pub(super) async fn await_lake(&self, absent: &RangeSet) -> Result<bool, Error> {
        let Some(lake) = self.lake.as_ref().filter(|_| !absent.is_empty()) else {
            return Ok(false);
        };
        let (state, facts) = (self.served.state().await?, lake.facts().await?);
        let Some(written) = state.covered_by_any().span() else { return Ok(false) };
        let tip = LedgerSeq(written.last().0.saturating_sub(QUEUED_LEDGERS));
        let asked = state.followed().union(&facts.requested).within(facts.kept());
        let due = absent.intersection(&asked).within(LedgerRange::starting_at(tip));
        let deadline = Instant::now() + LAKE_LAG;
        loop {
            let arrived = lake.coverage(&due).await?.current();
            if arrived == due || Instant::now() >= deadline {
                return Ok(!arrived.is_empty());
            }
            tokio::time::sleep(LAKE_POLL).await;
        }
    }

    /// Notes whether a store is up, and returns that. Only an error that waiting cannot cure is
    /// passed on.
    pub(super) fn ignore_if_transient(
        &self,
        store: Store,
        result: Result<(), Error>,
    ) -> Result<bool, Error> {
        let failure = match result {
            Ok(()) => None,
            Err(error) if error.is_transient() => Some(error),
            Err(error) => return Err(error),
        };
        let was_down = self.progress.update(|progress| {
            let down = match store {
                Store::Lake => &mut progress.lake_down,
                Store::Served => &mut progress.served_down,
            };
            std::mem::replace(down, failure.is_some())
        });
        match (&failure, was_down) {
            (Some(error), false) => tracing::warn!("{}; carrying on without it", describe(error)),
            (None, true) => tracing::info!("{store} is back"),
            _ => {}
        }
        Ok(failure.is_none())
    }
}
