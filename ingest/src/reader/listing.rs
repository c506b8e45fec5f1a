//! Which objects to read.

use std::{pin::pin, sync::Arc};

use futures::{Stream, TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, RangeSet};

use crate::{
    Error, Workers,
    bucket::{Bucket, Object},
};

/// Wanted ranges further apart than this many ledgers, a page's worth, are listed separately.
const LONG_GAP: u32 = 1_000;

/// An object, and which of its ledgers to take.
pub(crate) struct Job {
    pub(crate) object: Object,
    pub(crate) wanted: RangeSet,
}

/// The objects that hold any wanted ledger, ascending, each once.
pub(crate) fn jobs(
    bucket: Arc<dyn Bucket>,
    wanted: &RangeSet,
) -> impl Stream<Item = Result<Job, Error>> + Send + use<> {
    let page = |(bucket, mut rest): (Arc<dyn Bucket>, RangeSet)| async move {
        let Some(span) = rest.span() else { return Ok::<_, Error>(None) };
        let near = |range: &LedgerRange| range.first().0 - span.first().0 < LONG_GAP;
        let range = rest
            .ranges()
            .take_while(near)
            .fold(LedgerRange::single(span.first()), LedgerRange::hull);
        let listing = bucket.list(range).await?;
        let mut jobs = Vec::new();
        for object in listing.objects {
            let wanted = rest.within(object.ledgers);
            rest.remove(object.ledgers);
            if !wanted.is_empty() {
                jobs.push(Ok(Job { object, wanted }));
            }
        }
        rest.remove(LedgerRange::single(range.first()).hull(LedgerRange::single(listing.through)));
        Ok(Some((stream::iter(jobs), (bucket, rest))))
    };
    stream::try_unfold((bucket, wanted.clone()), page).try_flatten()
}

/// The ledgers that a bucket has within a range, without reading more than a few of them.
pub async fn listed_ledgers(
    bucket: &Arc<dyn Bucket>,
    within: LedgerRange,
    workers: &Workers,
) -> Result<RangeSet, Error> {
    let Some(range) = bucket.bounds().await?.and_then(|bounds| bounds.intersection(within)) else {
        return Ok(RangeSet::new());
    };
    let mut all = pin!(jobs(bucket.clone(), &range.into()));
    let mut listed = RangeSet::new();
    let mut has_batches = false;
    while let Some(job) = all.try_next().await? {
        listed.extend(job.wanted.ranges());
        has_batches |= job.object.ledgers.len() > 1;
    }
    if !has_batches {
        return Ok(listed);
    }
    // The batches at the ends of an export may hold less than their names say.
    let ends = listed.ranges().flat_map(|range| [range.first(), range.last()]).collect();
    let mut ends = pin!(jobs(bucket.clone(), &ends));
    while let Some(Job { object, .. }) = ends.try_next().await? {
        let Ok(fetched) = bucket.fetch(&object).await else { continue };
        if let Ok(held) = workers.run(|| fetched.unpack()).await? {
            let held: RangeSet = held.into_iter().map(|(ledger, _)| ledger).collect();
            listed = listed.difference(&RangeSet::from(object.ledgers).difference(&held));
        }
    }
    Ok(listed)
}
