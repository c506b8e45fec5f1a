//! One pass from a bucket to both stores.
//!
//! Reading and the two stores' writing run side by side. Each store has a short queue of windows,
//! and reading waits while either queue is full.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use futures::{SinkExt, StreamExt, TryStreamExt, channel::mpsc};
use ledgerproof_core::{LedgerRange, RangeSet};

use super::{
    Hazard, Pipeline,
    fill::{Fill, Pass, Work},
    locked,
    window::{Batch, Batcher},
};
use crate::{
    Error, Reading,
    bucket::Bucket,
    reader::{Job, jobs, spawned},
    served::{Export, Lease},
};

/// While the lake syncs one window, it can take in the next.
const LAKE_WRITES_AT_ONCE: usize = 2;

/// So many unreadable ledgers in a row are a newer protocol, not damage.
const UNREADABLE_IN_A_ROW: u64 = 100;

/// The newest protocol that this release is known to read in full.
const KNOWN_PROTOCOL: u32 = 30;

/// A window, and the leases that are given up once both stores have it.
type Leased = (Batch, Vec<Lease>);

/// The pieces of work that a pass has leased as it came to them.
#[derive(Default)]
struct Claims {
    /// Every ledger that has been leased, or left to another process.
    decided: RangeSet,
    /// Those that were still to do when this pass leased them.
    to_read: RangeSet,
    leases: VecDeque<(LedgerRange, Lease)>,
    is_shared: bool,
}

impl Fill<'_> {
    /// What the live bucket has trimmed comes first, so that ledgers arrive in order.
    pub(super) async fn backfill(&self, work: &Work) -> Result<Pass, Error> {
        let Some(bucket) = &self.bucket else { return Ok(Pass::Whole) };
        let mut turns = vec![(bucket, RangeSet::from(LedgerRange::ALL))];
        if let Some(archive) = &self.archive {
            let live =
                bucket.bounds().await?.map(|bounds| LedgerRange::starting_at(bounds.first()));
            let all = RangeSet::from(LedgerRange::ALL);
            turns.insert(0, (archive, all.difference(&live.into_iter().collect())));
            turns.push((archive, all));
        }
        let (mut absent, mut pass) = (work.from_bucket.clone(), Pass::Whole);
        self.pipeline.progress.update(|it| it.planned = it.done + absent.len());
        for (bucket, turn) in turns {
            let claims = Mutex::default();
            let seen =
                self.copy(bucket, &absent.intersection(&turn), &work.for_lake, &claims).await?;
            let Claims { decided, to_read, is_shared, .. } = std::mem::take(&mut *locked(&claims));
            absent = absent.difference(&seen).difference(&decided.difference(&to_read));
            pass = if is_shared { Pass::Shared } else { pass };
        }
        if !self.pipeline.stop.is_cancelled() {
            self.note(|report| report.missing.extend(absent.ranges()));
        }
        Ok(pass)
    }

    /// Returns the ledgers that the bucket turned out to have.
    async fn copy(
        &self,
        bucket: &Arc<dyn Bucket>,
        ledgers: &RangeSet,
        asked: &RangeSet,
        claims: &Mutex<Claims>,
    ) -> Result<RangeSet, Error> {
        let ((to_lake, for_lake), (to_served, for_served)) = (mpsc::channel(0), mpsc::channel(0));
        let (seen, (), ()) = futures::try_join!(
            self.read(bucket, ledgers, claims, to_lake.fanout(to_served)),
            self.write_lake(for_lake, asked),
            self.write_served(for_served),
        )?;
        Ok(seen)
    }

    async fn read(
        &self,
        bucket: &Arc<dyn Bucket>,
        ledgers: &RangeSet,
        claims: &Mutex<Claims>,
        mut stores: impl SinkExt<Leased> + Unpin,
    ) -> Result<RangeSet, Error> {
        let jobs = jobs(bucket.clone(), ledgers).try_filter_map(|job| self.claim(job, claims));
        let mut readings = self.pipeline.reader(bucket, &self.network).read_jobs(jobs);
        let mut batcher = Batcher::new(&self.pipeline.options);
        let (mut seen, mut unreadable) = (RangeSet::new(), 0);
        let mut send = async |batch: Option<Batch>| {
            let Some(batch) = batch else { return };
            let leases = locked(claims).hand_over(batch.range);
            // A store's queue closes only when that store fails, which ends the pass.
            _ = stores.send((batch, leases)).await;
        };
        while let Some(reading) = self.pipeline.stop.run_until_cancelled(readings.try_next()).await
        {
            let Some(reading) = reading? else { break };
            seen.insert(reading.ledgers());
            self.pipeline.note_reading(&reading);
            self.pipeline.progress.update(|progress| progress.done += reading.ledgers().len());
            match reading {
                Reading::Checked(checked) => {
                    unreadable = 0;
                    send(batcher.push(checked)).await;
                }
                Reading::Refused(refusal) => {
                    unreadable += u64::from(refusal.unknown_xdr);
                    if unreadable == UNREADABLE_IN_A_ROW {
                        return Err(Error::UnreadableXdr(refusal.to_string()));
                    }
                    self.note(|report| report.refuse(&refusal));
                }
            }
        }
        send(batcher.finish()).await;
        Ok(seen)
    }

    /// Cuts a job down to the ledgers that this pass has leased and that are still to do.
    async fn claim(&self, mut job: Job, claims: &Mutex<Claims>) -> Result<Option<Job>, Error> {
        let size = self.pipeline.options.window_ledgers;
        for piece in job.wanted.span().into_iter().flat_map(|span| span.chunks(size)) {
            if locked(claims).decided.contains(piece.first()) {
                continue;
            }
            let piece =
                LedgerRange::starting_at(piece.first()).chunks(size).next().unwrap_or(piece);
            let lease = self.lease("ingest", piece).await?;
            // Whoever held the lease before may have done the work since this pass was planned.
            let work = match lease {
                Some(_) => self.work(&piece.into()).await?,
                None => Work::default(),
            };
            let mut claims = locked(claims);
            claims.decided.insert(piece);
            claims.is_shared |= lease.is_none();
            claims.to_read.extend(work.from_bucket.ranges());
            claims
                .leases
                .extend(lease.filter(|_| !work.from_bucket.is_empty()).map(|it| (piece, it)));
        }
        job.wanted = job.wanted.intersection(&locked(claims).to_read);
        Ok((!job.wanted.is_empty()).then_some(job))
    }

    async fn write_lake(
        &self,
        windows: mpsc::Receiver<Leased>,
        asked: &RangeSet,
    ) -> Result<(), Error> {
        let write = |(mut batch, leases): Leased| {
            let pipeline = self.lake.map(|_| self.pipeline.clone());
            let is_served_up = self.served.is_some();
            batch.ledgers.retain(|ledger| asked.contains(ledger.sequence()));
            spawned(async move {
                let mut poorer = RangeSet::new();
                if let Some(pipeline) = pipeline {
                    if is_served_up {
                        poorer = pipeline.poorer_than_served(&batch).await?;
                        batch.ledgers.retain(|ledger| !poorer.contains(ledger.sequence()));
                    }
                    poorer.extend(pipeline.write_to_lake(&batch).await?.ranges());
                }
                drop(leases);
                Ok((batch.range, poorer))
            })
        };
        let written = windows.map(write).buffered(LAKE_WRITES_AT_ONCE);
        let note = |(range, poorer): (LedgerRange, RangeSet)| {
            self.note(|report| {
                report.ingested.insert(range);
                report.withhold(Hazard::PoorerExport, &poorer);
            });
        };
        written.map_ok(note).try_collect().await
    }

    async fn write_served(&self, mut windows: mpsc::Receiver<Leased>) -> Result<(), Error> {
        while let Some((batch, _leases)) = windows.next().await {
            if self.served.is_some() {
                let derived = self.pipeline.derive_batch(batch, |name| self.takes(name)).await?;
                let committed = self.pipeline.commit(derived).await?;
                self.note(|report| report.note_commit(committed));
            }
        }
        Ok(())
    }
}

impl Claims {
    /// The leases that a window needs. Those of earlier pieces are done with.
    fn hand_over(&mut self, window: LedgerRange) -> Vec<Lease> {
        let needed = self.leases.iter().filter(|(piece, _)| piece.intersection(window).is_some());
        let needed = needed.map(|(_, lease)| lease.clone()).collect();
        self.leases.retain(|(piece, _)| piece.last() > window.last());
        needed
    }
}

impl Pipeline {
    /// Returns the ledgers that the lake keeps from a fuller export instead.
    pub(super) async fn write_to_lake(&self, batch: &Batch) -> Result<RangeSet, Error> {
        let mut poorer = RangeSet::new();
        let Some(lake) = &self.lake else { return Ok(poorer) };
        // The lake may have been asked for only parts of a window.
        for run in batch.ledgers.chunk_by(|a, b| a.sequence().next() == Some(b.sequence())) {
            poorer.extend(lake.write(run).await?.ranges());
        }
        self.progress.update(|progress| progress.written_to_lake += batch.ledgers.len() as u64);
        Ok(poorer)
    }

    /// The lake must not take these: the served rows could never be derived from it again.
    async fn poorer_than_served(&self, batch: &Batch) -> Result<RangeSet, Error> {
        if batch.ledgers.iter().all(|ledger| ledger.head.has_classic_events) {
            return Ok(RangeSet::new());
        }
        let stored = self.served.store().snapshot().await?.links(batch.range).await?;
        Ok(Export::new(batch.ledgers.iter().map(|it| it.head.link()), []).fuller_links(&stored))
    }

    pub(super) fn note_reading(&self, reading: &Reading) {
        self.progress.update(|progress| match reading {
            Reading::Refused(refusal) => progress.refused += refusal.ledgers.len(),
            Reading::Checked(checked) => {
                let (ledger, protocol) = (checked.ledger.sequence(), checked.ledger.head.protocol_version);
                if protocol > progress.protocol.max(KNOWN_PROTOCOL) {
                    tracing::warn!(
                        "ledger {ledger} is of protocol {protocol}, which is newer than this release"
                    );
                }
                progress.protocol = progress.protocol.max(protocol);
            }
        });
    }
}
