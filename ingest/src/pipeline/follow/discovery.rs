//! Finding out what older ledgers the buckets have, a stretch at a time.
//!
//! Listing all of a full store takes hours, so nothing waits for that.

use std::{pin::pin, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{LedgerRange, RangeSet};
use tokio::time::Instant;

use super::recheck::LONGEST_WAIT;
use crate::{
    Error, Workers,
    bucket::Bucket,
    reader::{jobs, listed_ledgers},
};

/// About ten pages of a listing, and minutes of ingest.
const STRETCH_LEDGERS: u32 = 10_000;

pub(super) struct Discovery<'a> {
    buckets: &'a [Arc<dyn Bucket>],
    workers: &'a Workers,
    unlisted: Option<LedgerRange>,
    found: RangeSet,
    range: LedgerRange,
    /// The gaps that the last whole listing left between the known ledgers, and when it ended.
    gaps: Option<(RangeSet, Instant)>,
}

impl<'a> Discovery<'a> {
    pub(super) fn new(
        buckets: &'a [Arc<dyn Bucket>],
        range: LedgerRange,
        workers: &'a Workers,
    ) -> Self {
        let unlisted = if buckets.is_empty() { None } else { Some(range) };
        Self { buckets, workers, unlisted, found: RangeSet::new(), range, gaps: None }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.unlisted.is_none()
    }

    pub(super) fn found(&self) -> &RangeSet {
        &self.found
    }

    /// Lists the oldest stretch that holds a ledger outside `known`. Returns what is new in it.
    pub(super) async fn advance(&mut self, known: &RangeSet) -> Result<RangeSet, Error> {
        if let Some((gaps, listed_at)) = &self.gaps
            && self.unlisted.is_none()
            && listed_at.elapsed() >= LONGEST_WAIT
        {
            self.unlisted = gaps.span();
        }
        let Some(unlisted) = self.unlisted else { return Ok(RangeSet::new()) };
        let unknown = RangeSet::from(unlisted).difference(known);
        let mut starts = Vec::new();
        for bucket in self.buckets {
            let Some(bounds) = bucket.bounds().await? else { continue };
            let first_job = pin!(jobs(bucket.clone(), &unknown.within(bounds))).try_next().await?;
            starts.extend(first_job.and_then(|job| job.wanted.span()).map(LedgerRange::first));
        }
        let rest = starts.into_iter().min().and_then(|it| LedgerRange::new(it, unlisted.last()));
        let Some(stretch) = rest.and_then(|rest| rest.chunks(STRETCH_LEDGERS).next()) else {
            self.finish(known);
            return Ok(RangeSet::new());
        };
        let mut listed = RangeSet::new();
        for bucket in self.buckets {
            listed.extend(listed_ledgers(bucket, stretch, self.workers).await?.ranges());
        }
        self.found.extend(listed.ranges());
        self.unlisted = unlisted.after(stretch.last());
        if self.unlisted.is_none() {
            self.finish(&known.union(&listed));
        }
        Ok(listed.difference(known))
    }

    /// Nobody asked for the ledgers in a gap, so they are not missing. They may still arrive.
    fn finish(&mut self, known: &RangeSet) {
        self.unlisted = None;
        let known = known.within(self.range);
        let since_first =
            known.span().and_then(|it| LedgerRange::new(it.first(), self.range.last()));
        let gaps = RangeSet::from_iter(since_first).difference(&known);
        if !gaps.is_empty() && self.gaps.as_ref().is_none_or(|(logged, _)| *logged != gaps) {
            tracing::warn!(
                "the bucket has gaps, which are looked at again every five minutes: {gaps:.5}"
            );
        }
        self.gaps = Some((gaps, Instant::now()));
    }
}
