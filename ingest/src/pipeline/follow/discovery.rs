//! Finding out what older ledgers the buckets have, a stretch at a time.
//!
//! Listing all of a full store takes hours, so nothing waits for that.

use std::{pin::pin, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{LedgerRange, RangeSet};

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
}

impl<'a> Discovery<'a> {
    pub(super) fn new(
        buckets: &'a [Arc<dyn Bucket>],
        range: LedgerRange,
        workers: &'a Workers,
    ) -> Self {
        let unlisted = if buckets.is_empty() { None } else { Some(range) };
        Self { buckets, workers, unlisted, found: RangeSet::new() }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.unlisted.is_none()
    }

    pub(super) fn found(&self) -> &RangeSet {
        &self.found
    }

    /// Lists the oldest stretch that holds a ledger outside `known`. Returns what is new in it.
    pub(super) async fn advance(&mut self, known: &RangeSet) -> Result<RangeSet, Error> {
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
            self.unlisted = None;
            return Ok(RangeSet::new());
        };
        let mut listed = RangeSet::new();
        for bucket in self.buckets {
            listed.extend(listed_ledgers(bucket, stretch, self.workers).await?.ranges());
        }
        self.found.extend(listed.ranges());
        self.unlisted = unlisted.after(stretch.last());
        Ok(listed.difference(known))
    }
}
