//! Whether a bucket is of the history that a store holds.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, lake::Link};
use ledgerproof_services::Store;

use super::{Anchors, Pipeline};
use crate::{
    Error,
    bucket::Bucket,
    reader::{BucketReader, Reading},
};

/// Holds a bucket to a store's newest anchor within its reach, and to the first and last ledger
/// that the two share. After a network's reset those differ, even if no ledger to be written has a
/// stored neighbour.
pub(super) async fn check_history(
    pipeline: &Pipeline,
    store: Store,
    bucket: &Arc<dyn Bucket>,
    network: &Network,
) -> Result<(), Error> {
    let Some(bounds) = bucket.bounds().await? else { return Ok(()) };
    let held = match (store, pipeline.lake()) {
        (Store::Lake, None) => return Ok(()),
        (Store::Lake, Some(lake)) => {
            let facts = lake.facts().await?;
            facts.requested.within(facts.indexable())
        }
        (Store::Served, _) => pipeline.served.state().await?.covered_by_any(),
    };
    let anchors = pipeline.anchors();
    let comparison = Comparison { store, anchors, bucket: pipeline.bucket_reader(bucket, network) };
    if let Some(ledger) = comparison.find_fork(&held.within(bounds)).await? {
        return Err(Error::OtherHistory { store, ledger });
    }
    let Some(anchor) = anchors.in_store(store, bounds).await?.pop() else { return Ok(()) };
    comparison.bucket_link(anchor.ledger).await?.map_or(Ok(()), |link| anchor.check(&link))
}

/// One store beside one bucket.
struct Comparison<'a> {
    store: Store,
    anchors: Anchors<'a>,
    bucket: BucketReader,
}

impl Comparison<'_> {
    /// The first of the shared ledgers that differs. Chains that have forked never meet again, so
    /// it is found by bisection.
    async fn find_fork(&self, shared: &RangeSet) -> Result<Option<LedgerSeq>, Error> {
        let Some(last) = shared.len().checked_sub(1) else { return Ok(None) };
        let ledger_at = |index| skip_ledgers(shared, index).map(LedgerRange::first);
        if self.differs_at(ledger_at(0)).await? {
            return Ok(ledger_at(0));
        }
        if !self.differs_at(ledger_at(last)).await? {
            return Ok(None);
        }
        let mut agrees = 0;
        let mut differs = last;
        while differs - agrees > 1 {
            let middle = agrees.midpoint(differs);
            if self.differs_at(ledger_at(middle)).await? {
                differs = middle;
            } else {
                agrees = middle;
            }
        }
        Ok(ledger_at(differs))
    }

    /// Whether the store and the bucket both have the ledger, with different hashes.
    async fn differs_at(&self, ledger: Option<LedgerSeq>) -> Result<bool, Error> {
        let Some(ledger) = ledger else { return Ok(false) };
        let Some(stored) = self.anchors.stored_hash(self.store, ledger).await? else {
            return Ok(false);
        };
        Ok(self.bucket_link(ledger).await?.is_some_and(|link| link.hash != stored))
    }

    async fn bucket_link(&self, ledger: LedgerSeq) -> Result<Option<Link>, Error> {
        Ok(match self.bucket.read(&LedgerRange::single(ledger).into()).try_next().await? {
            Some(Reading::Checked(checked)) => Some(checked.ledger.head.link()),
            _ => None,
        })
    }
}

/// Skips `count` ledgers of a set, and gives the rest of the range in which that ends.
pub(super) fn skip_ledgers(ledgers: &RangeSet, mut count: u64) -> Option<LedgerRange> {
    for range in ledgers.ranges() {
        if count < range.len() {
            let first = LedgerSeq(range.first().0 + u32::try_from(count).ok()?);
            return LedgerRange::new(first, range.last());
        }
        count -= range.len();
    }
    None
}
