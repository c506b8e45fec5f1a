//! The tip of a growing bucket, handed to each store through a queue of its own.
//!
//! The tail never waits for a store. What a store misses, because it is slow or down, stays
//! uncovered, and catching up fills it.

use futures::TryStreamExt;
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_services::{Store, describe};
use tokio::sync::mpsc;

use super::{Follower, recheck::Recheck};
use crate::{
    Error,
    bucket::BucketError,
    pipeline::{
        BucketHealth,
        batch::{Batch, Batcher},
        locked,
    },
    reader::{Extracted, Reading},
};

/// The ledgers that may wait for one store. The tail also skips ahead to stay this near the tip.
pub(in crate::pipeline) const QUEUED_LEDGERS: u32 = 128;

pub(super) struct Tail<'a> {
    pub(super) follower: &'a Follower<'a>,
    pub(super) first: LedgerSeq,
}

impl Tail<'_> {
    /// Reads from `first` on until the pipeline is stopped. Closing the queues lets the stores
    /// finish what is in them.
    pub(super) async fn read(&self, queues: [mpsc::Sender<Extracted>; 2]) -> Result<(), Error> {
        let Follower { pipeline, follow, .. } = self.follower;
        let mut waits = pipeline.options.retry.waits();
        let mut unwritten = Recheck::new(pipeline.options.retry);
        while let Some(polled) =
            pipeline.stop.run_until_cancelled(self.poll(&queues, &mut unwritten)).await
        {
            let (health, pause) = match polled {
                Ok(()) => {
                    waits = pipeline.options.retry.waits();
                    (BucketHealth::Readable, follow.poll_interval)
                }
                Err(Error::Bucket(error)) => {
                    tracing::warn!("{}", describe(&error));
                    let is_denied = matches!(error, BucketError::Denied { .. });
                    let health =
                        if is_denied { BucketHealth::Denied } else { BucketHealth::Unreachable };
                    (health, waits.next().unwrap_or_default())
                }
                Err(error) => return Err(error),
            };
            pipeline.progress.update(|progress| progress.bucket = health);
            pipeline.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    /// A ledger beyond the bucket's newest is not written yet, and so is no error. `unwritten`
    /// holds the ledgers that the newest batch is named for and did not have when it was read.
    async fn poll(
        &self,
        queues: &[mpsc::Sender<Extracted>],
        unwritten: &mut Recheck<LedgerRange>,
    ) -> Result<(), Error> {
        let pipeline = self.follower.pipeline;
        let ingest = &self.follower.follow.ingest;
        let Some(newest) = ingest.bucket.poll_newest().await? else { return Ok(()) };
        if unwritten.deferred().is_some_and(|it| it.last() == newest) {
            return Ok(());
        }
        pipeline.progress.update(|progress| progress.bucket_newest = Some(newest));
        let Some(all) = LedgerRange::new(self.first, newest) else { return Ok(()) };
        let passed = self.follower.passed();
        let near = LedgerRange::starting_at(LedgerSeq(newest.0.saturating_sub(QUEUED_LEDGERS - 1)));
        let new = passed.map_or(Some(all), |passed| all.after(passed.last()));
        let Some(new) = new.and_then(|new| new.intersection(near)) else { return Ok(()) };

        let mut readings =
            pipeline.bucket_reader(&ingest.bucket, &ingest.network).read(&new.into());
        while let Some(reading) = readings.try_next().await? {
            pipeline.progress.record_reading(&reading);
            // A batch may be named for ledgers that it does not hold yet, so go by what was read.
            *locked(&self.follower.passed) = LedgerRange::new(self.first, reading.ledgers().last());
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
        let read_through = self.follower.passed().map(LedgerRange::last);
        if let Some(rest) = read_through.map_or(Some(new), |ledger| new.after(ledger)) {
            unwritten.record(rest);
            pipeline.progress.update(|progress| progress.bucket_newest = rest.first().previous());
        }
        Ok(())
    }

    /// Writes what the tail queues for one store, in as few windows as possible, until the queue
    /// closes.
    pub(super) async fn write(
        &self,
        store: Store,
        mut queue: mpsc::Receiver<Extracted>,
    ) -> Result<(), Error> {
        let Follower { pipeline, health, .. } = self.follower;
        let mut ledgers = Vec::new();
        let mut served_through = None;
        while queue.recv_many(&mut ledgers, QUEUED_LEDGERS as usize).await > 0 {
            let batches = Batcher::cut(&pipeline.options, ledgers.drain(..));
            let written = async {
                health.prepare(store).await?;
                for batch in batches {
                    match store {
                        Store::Lake => self.add_to_lake(&batch).await?,
                        Store::Served => {
                            served_through = self.add_to_served(batch, served_through).await?;
                        }
                    }
                }
                Ok(())
            };
            health.record(store, written.await)?;
        }
        Ok(())
    }

    /// The request comes first, since a ledger with none is a finding.
    async fn add_to_lake(&self, batch: &Batch) -> Result<(), Error> {
        let Some(writer) = self.follower.pipeline.lake_writer() else { return Ok(()) };
        writer.lake.request(&batch.range.into()).await?;
        writer.write(batch).await.map(drop)
    }

    /// Takes and returns the last ledger of the latest window that every source wrote.
    async fn add_to_served(
        &self,
        batch: Batch,
        through: Option<LedgerSeq>,
    ) -> Result<Option<LedgerSeq>, Error> {
        let pipeline = self.follower.pipeline;
        let range = batch.range;
        if through.and_then(LedgerSeq::next) != Some(range.first()) {
            pipeline
                .served
                .note_followed(&range.hull(LedgerRange::single(self.first)).into())
                .await?;
        }
        let failed = pipeline.committer().commit_batch(batch, |_| true).await?.failed;
        for (source, why) in &failed {
            tracing::error!("source {source} is stalled: {why}");
        }
        Ok(if failed.is_empty() { Some(range.last()) } else { None })
    }
}
