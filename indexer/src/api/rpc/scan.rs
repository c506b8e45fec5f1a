//! Reads checked ledgers in order, for as long as a page wants more.

use std::sync::Arc;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, lake::LakeLedger};
use ledgerproof_ingest::reader::{
    BucketFault, BucketReader, CheckedAgainst, Extracted, LedgerReader,
};
use tokio::time::{Instant, timeout_at};

use super::{Result, Rpc, RpcError, paging::Page};
use crate::api::problem::Problem;

/// The most ledgers that one call covers, as in Stellar RPC.
const MAX_LEDGERS: u32 = 10_000;

/// About five busy ledgers, which take 15 MB.
const WINDOW_ROWS: u64 = 16_000;
/// Windows that are read at once: by all calls, and by one.
pub(super) const MAX_READS: usize = 16;
const READS_AHEAD: usize = 8;

/// A page may need one ledger or thousands. So batches start small, and double up to this size.
const MAX_BATCH: usize = 1_024;

/// A page is cut short after this share of a request's time.
const TIME_SHARE: u32 = 2;
/// The first ledger may be the one that the cursor is in, so only a second is sure to move it.
const MIN_LEDGERS: usize = 2;

/// Ends before the first ledger that cannot be read. Dropping it stops the reads ahead.
pub(super) struct Scan<'a, T> {
    ledgers: BoxStream<'a, Result<T>>,
    given: usize,
    deadline: Instant,
    is_complete: bool,
}

impl<T> Scan<'_, T> {
    /// A page that has items ends at a failure, which the next call then meets first.
    pub(super) async fn next(&mut self, page: &Page) -> Result<Option<T>> {
        let next = if page.is_full() {
            return Ok(None);
        } else if self.given < MIN_LEDGERS {
            self.ledgers.next().await
        } else if let Ok(next) = timeout_at(self.deadline, self.ledgers.next()).await {
            next
        } else {
            return Ok(None);
        };
        self.given += 1;
        self.is_complete = next.is_none();
        match next.transpose() {
            Err(_) if !page.is_empty() => Ok(None),
            next => next,
        }
    }

    /// Whether it gave every ledger that it was asked for.
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }
}

/// The start of a run: as much as one call may cover, and at most `ledgers`.
pub(super) fn first_of(run: LedgerRange, ledgers: usize) -> LedgerRange {
    let count = u32::try_from(ledgers).unwrap_or(u32::MAX).clamp(1, MAX_LEDGERS);
    let last = LedgerSeq(run.first().0.saturating_add(count - 1)).min(run.last());
    LedgerRange::new(run.first(), last).unwrap_or(run)
}

impl Rpc {
    /// Rows, from the lake or else from the bucket.
    pub(super) fn scan_rows(
        &self,
        ledgers: &RangeSet,
        network: &Network,
    ) -> Result<Scan<'_, Arc<LakeLedger>>> {
        let pipeline = self.api.stores.pipeline();
        let reader = pipeline.reader_with(self.api.bucket.as_ref(), network).accepting_stale();
        self.scan(ledgers, move |window| read_rows(reader.clone(), window))
    }

    /// Rows and their `LedgerCloseMeta`, from the bucket.
    pub(super) fn scan_meta(
        &self,
        ledgers: &RangeSet,
        network: &Network,
    ) -> Result<Scan<'_, Extracted>> {
        let reader = self.bucket_reader(network)?;
        self.scan(ledgers, move |window| self.read_window_meta(reader.clone(), window))
    }

    pub(super) async fn read_meta(
        &self,
        ledger: LedgerSeq,
        network: &Network,
    ) -> Result<Extracted> {
        let _permit = self.reads.acquire().await;
        let read = self.read_window_meta(self.bucket_reader(network)?, LedgerRange::single(ledger));
        read.await?.pop().unwrap_or_else(|| Err(refused(ledger, &BucketFault::Absent)))
    }

    pub(super) fn bucket_reader(&self, network: &Network) -> Result<BucketReader> {
        let bucket = self.api.bucket.as_ref().ok_or_else(|| {
            RpcError::internal(
                "this method returns meta, which only the bucket has: start `serve` with a BUCKET",
            )
        })?;
        Ok(self.api.stores.pipeline().bucket_reader(bucket, network))
    }

    async fn read_window_meta(
        &self,
        reader: BucketReader,
        window: LedgerRange,
    ) -> Result<Vec<Result<Extracted>>> {
        let ledgers = reader.read_stored(self.lake()?, window).await?.into_iter();
        Ok(ledgers.map(|(ledger, read)| read.map_err(|fault| refused(ledger, &fault))).collect())
    }

    fn scan<'a, T: Send + 'a, F: Future<Output = Result<Vec<Result<T>>>> + Send + 'a>(
        &'a self,
        ledgers: &RangeSet,
        read: impl Fn(LedgerRange) -> F + Clone + Send + 'a,
    ) -> Result<Scan<'a, T>> {
        let lake = self.lake()?;
        let read_window = move |window| {
            let reading = read(window);
            async move {
                let _permit = self.reads.acquire().await;
                reading.await.map(stream::iter)
            }
        };
        let read_batch = move |batch: RangeSet| {
            let windows = lake.windows(&batch, WINDOW_ROWS).err_into::<RpcError>();
            windows.map_ok(read_window.clone()).try_buffered(READS_AHEAD).try_flatten().boxed()
        };
        Ok(Scan {
            ledgers: stream::iter(batches(ledgers)).flat_map(read_batch).boxed(),
            given: 0,
            deadline: Instant::now() + self.api.settings.timeout / TIME_SHARE,
            is_complete: false,
        })
    }
}

fn batches(ledgers: &RangeSet) -> Vec<RangeSet> {
    let mut rest = ledgers.ledgers();
    let sizes = std::iter::successors(Some(1), |size| Some(MAX_BATCH.min(size * 2)));
    let batches = sizes.map(|size| rest.by_ref().take(size).collect::<RangeSet>());
    batches.take_while(|batch| !batch.is_empty()).collect()
}

/// The ledgers of a window up to the first that is not to be had, and then why not.
async fn read_rows(
    reader: LedgerReader,
    window: LedgerRange,
) -> Result<Vec<Result<Arc<LakeLedger>>>> {
    let read = reader.read(window).await?;
    let unread = read.unavailable.first();
    let checked = read.checked.into_iter();
    let before =
        checked.take_while(|it| unread.is_none_or(|end| it.rows.sequence() < end.ledgers.first()));
    let vouched = before.map(|ledger| match ledger.checked_against {
        CheckedAgainst::OwnHeader => Err(refused(ledger.rows.sequence(), &BucketFault::Unvouched)),
        _ => Ok(ledger.rows),
    });
    Ok(vouched.chain(unread.map(|it| Err(Problem::unread(it).into()))).collect())
}

fn refused(ledger: LedgerSeq, fault: &BucketFault) -> RpcError {
    let message = format!("ledger {ledger}: {fault}");
    tracing::warn!("{message}");
    RpcError::internal(message)
}
