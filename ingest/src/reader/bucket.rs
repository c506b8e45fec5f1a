//! From a bucket to checked ledgers, with no store involved.

use std::{fmt, sync::Arc};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, RangeSet, extract, lake::LakeLedger,
};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Job, jobs, links};
use crate::{
    Error, Workers,
    bucket::{Bucket, BucketError, Damage, Fetched, Object, ObjectError},
    workers::spawned,
};

/// Requests in flight: enough to hide a distant bucket's latency behind the work on earlier ones.
const FETCHES_AHEAD: usize = 64;

/// The stored bytes of objects that are fetched and not yet handed on. They unpack eightfold.
const BYTES_AHEAD: u32 = 8 << 20;

/// Reads, checks and takes apart a bucket's ledgers. Cheap to clone.
#[derive(Clone)]
pub struct BucketReader {
    pub(super) bucket: Arc<dyn Bucket>,
    network: Network,
    limits: Limits,
    workers: Workers,
}

/// What became of some ledgers that the bucket has.
#[derive(Clone, Debug)]
pub enum Reading {
    Checked(Extracted),
    Refused(Refusal),
}

/// A bucket's ledger that passed every hash check.
#[derive(Clone, Debug)]
pub struct Extracted {
    pub ledger: Arc<LakeLedger>,
    /// The size of its XDR.
    pub bytes: usize,
    /// Its `LedgerCloseMeta`, whose memory the rows share.
    pub meta: bytes::Bytes,
}

/// Ledgers of which no row may be written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    pub ledgers: LedgerRange,
    pub why: String,
    /// A newer release may be able to read them.
    pub unknown_xdr: bool,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.ledgers.len() > 1 { "s" } else { "" };
        write!(f, "ledger{plural} {}: {}", self.ledgers, self.why)
    }
}

impl Reading {
    pub fn ledgers(&self) -> LedgerRange {
        match self {
            Self::Checked(checked) => LedgerRange::single(checked.ledger.sequence()),
            Self::Refused(refusal) => refusal.ledgers,
        }
    }
}

impl BucketReader {
    pub fn new(
        bucket: Arc<dyn Bucket>,
        network: Network,
        limits: Limits,
        workers: Workers,
    ) -> Self {
        Self { bucket, network, limits, workers }
    }

    /// The wanted ledgers in ascending order. Those that the bucket lacks are skipped, so the
    /// caller must notice the gap.
    ///
    /// Fetching and extracting run ahead of the consumer by a bounded amount, and stop when the
    /// stream is dropped.
    pub fn read(&self, wanted: &RangeSet) -> BoxStream<'static, Result<Reading, Error>> {
        self.read_jobs(jobs(self.bucket.clone(), wanted))
    }

    pub(crate) fn read_jobs<'a>(
        &self,
        jobs: impl Stream<Item = Result<Job, Error>> + Send + 'a,
    ) -> BoxStream<'a, Result<Reading, Error>> {
        let budget = Arc::new(Semaphore::new(BYTES_AHEAD as usize));
        let fetcher = self.clone();
        let extractor = self.clone();
        let readings = jobs
            .and_then(move |job| reserve(budget.clone(), job))
            .map_ok(move |(job, permit)| {
                let reader = fetcher.clone();
                spawned(
                    async move { Ok((fetch(&*reader.bucket, &job.object).await?, job, permit)) },
                )
            })
            .try_buffered(FETCHES_AHEAD)
            .map_ok(move |(fetched, job, permit)| {
                let reader = extractor.clone();
                spawned(async move {
                    let workers = reader.workers.clone();
                    let readings = workers.run(move || reader.check(fetched, &job)).await?;
                    Ok((readings, permit))
                })
            })
            .try_buffered(self.workers.count().saturating_mul(4))
            .map_ok(|(readings, _permit)| stream::iter(readings).map(Ok))
            .try_flatten();
        links::refuse_broken(readings.boxed()).boxed()
    }

    fn check(
        &self,
        fetched: Option<Result<Fetched, ObjectError>>,
        Job { object, wanted }: &Job,
    ) -> Vec<Reading> {
        match fetched.map(|fetched| fetched?.unpack()) {
            None => Vec::new(),
            Some(Ok(ledgers)) => {
                (ledgers.into_iter().filter(|(ledger, _)| wanted.contains(*ledger)))
                    .map(|(ledger, meta)| self.check_ledger(ledger, meta, &object.name))
                    .collect()
            }
            Some(Err(error)) => {
                let unknown_xdr = matches!(&error.damage, Damage::Xdr(it) if it.is_unknown_tag());
                let refuse = |ledgers| Refusal { ledgers, why: error.to_string(), unknown_xdr };
                wanted.ranges().map(refuse).map(Reading::Refused).collect()
            }
        }
    }

    fn check_ledger(&self, named: LedgerSeq, meta: bytes::Bytes, object: &str) -> Reading {
        let bytes = meta.len();
        let (why, unknown_xdr) = match extract(meta.clone(), &self.network, &self.limits) {
            Ok(ledger) if ledger.sequence() == named => {
                return Reading::Checked(Extracted { ledger: ledger.into(), bytes, meta });
            }
            Ok(other) => {
                (format!("name and content disagree: it holds ledger {}", other.sequence()), false)
            }
            Err(error) => {
                (format!("{} check failed: {}", error.check, error.detail), error.unknown_xdr)
            }
        };
        let why = format!("{why} ({object})");
        Reading::Refused(Refusal { ledgers: LedgerRange::single(named), why, unknown_xdr })
    }
}

async fn reserve(
    budget: Arc<Semaphore>,
    job: Job,
) -> Result<(Job, Option<OwnedSemaphorePermit>), Error> {
    // At most half, so that one large object is fetched while another is unpacked.
    let size = u32::try_from(job.object.size).unwrap_or(u32::MAX).min(BYTES_AHEAD / 2);
    Ok((job, budget.acquire_many_owned(size).await.ok()))
}

/// `None` if the object has gone since it was listed, as when a live bucket is trimmed.
pub(super) async fn fetch(
    bucket: &dyn Bucket,
    object: &Object,
) -> Result<Option<Result<Fetched, ObjectError>>, Error> {
    match bucket.fetch(object).await {
        Ok(fetched) => Ok(Some(Ok(fetched))),
        Err(BucketError::Damaged(damage)) => Ok(Some(Err(damage))),
        Err(BucketError::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
