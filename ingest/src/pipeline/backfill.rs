//! One pass from a bucket to both stores.
//!
//! Reading and the two stores' writing run side by side. Each store has a short queue of windows,
//! and reading waits while either queue is full.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
};

use futures::{SinkExt, StreamExt, TryStreamExt, channel::mpsc};
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, lake::LedgerRow};

use super::{
    Hazard,
    batch::{Batch, Batcher},
    fill::{Fill, PassOutcome, Work},
    locked,
};
use crate::{
    Error,
    bucket::Bucket,
    reader::{BucketFault, Job, Reading, Refusal, check_against_index, jobs},
    served::{Export, Lease, Served},
    workers::spawned,
};

/// While the lake syncs one window, it can take in the next.
const LAKE_WRITES_AT_ONCE: usize = 2;

/// So many unreadable ledgers in a row are a newer protocol, not damage.
const UNREADABLE_IN_A_ROW: u64 = 100;

/// A window, and the leases that are given up once both stores have it.
type Leased = (Batch, Vec<Lease>);

/// The pieces of work that a pass has leased as it came to them.
#[derive(Default)]
struct Claims {
    /// Every ledger that has been leased, or left to another process.
    decided: RangeSet,
    /// Those that were still to do when this pass leased them.
    to_read: RangeSet,
    /// The `ledgers` rows that the lake keeps in place of bodies, until those ledgers are read.
    indexed: BTreeMap<LedgerSeq, LedgerRow>,
    leases: VecDeque<(LedgerRange, Lease)>,
    is_shared: bool,
}

/// Copies from one bucket to both stores.
struct Backfill<'a> {
    fill: &'a Fill<'a>,
    bucket: &'a Arc<dyn Bucket>,
    /// The lake gets no other ledgers.
    for_lake: &'a RangeSet,
    claims: Mutex<Claims>,
}

/// What the live bucket has trimmed comes first, from the archive, so that ledgers arrive in order.
pub(super) async fn backfill(fill: &Fill<'_>, work: &Work) -> Result<PassOutcome, Error> {
    let Some(bucket) = &fill.bucket else { return Ok(PassOutcome::Complete) };
    let all = RangeSet::from(LedgerRange::ALL);
    let mut steps = vec![(bucket, all.clone())];
    if let Some(archive) = &fill.archive {
        let live = bucket.bounds().await?.map(|bounds| LedgerRange::starting_at(bounds.first()));
        steps.insert(0, (archive, all.difference(&live.into_iter().collect())));
        steps.push((archive, all));
    }
    let mut absent = work.from_bucket.clone();
    let mut outcome = PassOutcome::Complete;
    fill.pipeline.progress.update(|it| it.planned = it.done + absent.len());
    for (bucket, ledgers) in steps {
        let step = Backfill { fill, bucket, for_lake: &work.for_lake, claims: Mutex::default() };
        let seen = step.copy(&absent.intersection(&ledgers)).await?;
        let claims = locked(&step.claims);
        absent = absent.difference(&seen).difference(&claims.decided.difference(&claims.to_read));
        if claims.is_shared {
            outcome = PassOutcome::LeftToOthers;
        }
    }
    if !fill.pipeline.stop.is_cancelled() {
        fill.report().missing.extend(absent.ranges());
    }
    Ok(outcome)
}

impl Backfill<'_> {
    /// Returns the ledgers that the bucket turned out to have.
    async fn copy(&self, ledgers: &RangeSet) -> Result<RangeSet, Error> {
        let (to_lake, lake_queue) = mpsc::channel(0);
        let (to_served, served_queue) = mpsc::channel(0);
        let (seen, (), ()) = futures::try_join!(
            self.read(ledgers, to_lake.fanout(to_served)),
            self.write_lake(lake_queue),
            self.write_served(served_queue),
        )?;
        Ok(seen)
    }

    async fn read(
        &self,
        ledgers: &RangeSet,
        mut stores: impl SinkExt<Leased> + Unpin,
    ) -> Result<RangeSet, Error> {
        let pipeline = self.fill.pipeline;
        let jobs = jobs(self.bucket.clone(), ledgers).try_filter_map(|job| self.claim(job));
        let mut readings = pipeline.bucket_reader(self.bucket, &self.fill.network).read_jobs(jobs);
        let mut batcher = Batcher::new(&pipeline.options);
        let mut seen = RangeSet::new();
        let mut unreadable = 0;
        let mut send = async |batch: Option<Batch>| {
            let Some(batch) = batch else { return };
            let leases = locked(&self.claims).hand_over(batch.range);
            // A store's queue closes only when that store fails, which ends the pass.
            _ = stores.send((batch, leases)).await;
        };
        while let Some(reading) = pipeline.stop.run_until_cancelled(readings.try_next()).await {
            let Some(reading) = reading? else { break };
            seen.insert(reading.ledgers());
            pipeline.progress.record_reading(&reading);
            pipeline.progress.update(|progress| progress.done += reading.ledgers().len());
            match reading {
                Reading::Checked(checked) => {
                    unreadable = 0;
                    if self.is_as_indexed(&checked.ledger.head) {
                        send(batcher.push(checked)).await;
                    }
                }
                Reading::Refused(refusal) => {
                    unreadable += u64::from(refusal.unknown_xdr);
                    if unreadable == UNREADABLE_IN_A_ROW {
                        return Err(Error::UnreadableXdr(refusal.to_string()));
                    }
                    self.fill.report().record_refusal(&refusal);
                }
            }
        }
        send(batcher.finish()).await;
        Ok(seen)
    }

    /// Reports a ledger that is not the one whose index the lake keeps.
    fn is_as_indexed(&self, offered: &LedgerRow) -> bool {
        let stored = locked(&self.claims).indexed.remove(&offered.ledger);
        let Some(Err(fault)) = stored.map(|stored| check_against_index(offered, &stored)) else {
            return true;
        };
        let ledgers = LedgerRange::single(offered.ledger);
        let mut report = self.fill.report();
        if fault == BucketFault::PoorerExport {
            report.withhold(Hazard::PoorerExport, &ledgers.into());
        } else {
            report.record_refusal(&Refusal { ledgers, why: fault.to_string(), unknown_xdr: false });
        }
        false
    }

    /// Cuts a job down to the ledgers that this pass has leased and that are still to do.
    async fn claim(&self, mut job: Job) -> Result<Option<Job>, Error> {
        let size = self.fill.pipeline.options.window_ledgers;
        for piece in job.wanted.span().into_iter().flat_map(|span| span.chunks(size)) {
            if locked(&self.claims).decided.contains(piece.first()) {
                continue;
            }
            let piece =
                LedgerRange::starting_at(piece.first()).chunks(size).next().unwrap_or(piece);
            let lease = self.fill.lease("ingest", size, piece).await?;
            // Whoever held the lease before may have done the work since this pass was planned.
            let work = match lease {
                Some(_) => self.fill.work(&piece.into()).await?,
                None => Work::default(),
            };
            let mut indexed = Vec::new();
            if let Some((lake, span)) = self.fill.lake.zip(work.index_only.span()) {
                indexed = lake.read_headers(span).await?.index_only;
                indexed.retain(|head| work.index_only.contains(head.ledger));
            }
            let mut claims = locked(&self.claims);
            claims.indexed.extend(indexed.into_iter().map(|head| (head.ledger, head)));
            claims.decided.insert(piece);
            claims.is_shared |= lease.is_none();
            claims.to_read.extend(work.from_bucket.ranges());
            if let Some(lease) = lease
                && !work.from_bucket.is_empty()
            {
                claims.leases.push_back((piece, lease));
            }
        }
        job.wanted = job.wanted.intersection(&locked(&self.claims).to_read);
        Ok(if job.wanted.is_empty() { None } else { Some(job) })
    }

    async fn write_lake(&self, windows: mpsc::Receiver<Leased>) -> Result<(), Error> {
        let write = |(mut batch, leases): Leased| {
            let lake = self.fill.lake.and(self.fill.pipeline.lake_writer());
            let served = self.fill.served.cloned();
            batch.ledgers.retain(|ledger| self.for_lake.contains(ledger.sequence()));
            spawned(async move {
                let mut poorer = RangeSet::new();
                if let Some(lake) = lake {
                    if let Some(served) = served {
                        poorer = poorer_than_served(&served, &batch).await?;
                        batch.ledgers.retain(|ledger| !poorer.contains(ledger.sequence()));
                    }
                    poorer.extend(lake.write(&batch).await?.ranges());
                }
                drop(leases);
                Ok((batch.range, poorer))
            })
        };
        let record = |(range, poorer): (LedgerRange, RangeSet)| {
            let mut report = self.fill.report();
            report.ingested.insert(range);
            report.withhold(Hazard::PoorerExport, &poorer);
        };
        windows.map(write).buffered(LAKE_WRITES_AT_ONCE).map_ok(record).try_collect().await
    }

    async fn write_served(&self, mut windows: mpsc::Receiver<Leased>) -> Result<(), Error> {
        let fill = self.fill;
        let committer = fill.pipeline.committer();
        while let Some((batch, _leases)) = windows.next().await {
            if fill.served.is_some() {
                let outcome = committer.commit_batch(batch, |it| fill.writes_source(it)).await?;
                fill.report().record_commit(outcome);
            }
        }
        Ok(())
    }
}

impl Claims {
    /// The leases that a window needs. Those of earlier pieces are released.
    fn hand_over(&mut self, window: LedgerRange) -> Vec<Lease> {
        let needed = self.leases.iter().filter(|(piece, _)| piece.intersection(window).is_some());
        let needed = needed.map(|(_, lease)| lease.clone()).collect();
        self.leases.retain(|(piece, _)| piece.last() > window.last());
        needed
    }
}

/// The lake must not take these: the served rows could never be derived from it again.
async fn poorer_than_served(served: &Served, batch: &Batch) -> Result<RangeSet, Error> {
    if batch.ledgers.iter().all(|ledger| ledger.head.has_classic_events) {
        return Ok(RangeSet::new());
    }
    let stored = served.store().snapshot().await?.links(batch.range).await?;
    Ok(Export::new(batch.ledgers.iter().map(|it| it.head.link()), []).fuller_links(&stored))
}
