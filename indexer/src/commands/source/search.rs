//! Reads the ledgers in which some contracts may have emitted events.

use std::{cell::Cell, collections::BTreeSet};

use anyhow::Result;
use futures::TryStreamExt;
use ledgerproof_core::{ContractId, LedgerRange, Network, RangeSet, draft::Draft};
use ledgerproof_ingest::{
    Stores, Workers,
    bucket::Location,
    reader::{LakeFault, LedgerReader},
};

use crate::{context::Context, ledgers::RangeFlags, progress, tables::BucketScan};

pub(super) struct Search {
    reader: LedgerReader,
    pub(super) ledgers: RangeSet,
    /// Those of them that the index does not rule out.
    to_read: RangeSet,
}

impl Search {
    /// `None` with neither a lake nor a bucket.
    pub(super) async fn plan(
        context: &Context,
        stores: Option<(Stores, Network)>,
        location: Option<&Location>,
        range: &RangeFlags,
        contracts: &BTreeSet<ContractId>,
    ) -> Result<Option<Self>> {
        let Some((stores, network)) = stores else {
            return Self::in_bucket(context, location, range).await;
        };
        let pipeline = stores.pipeline();
        let Some(lake) = pipeline.lake() else {
            return Self::in_bucket(context, location, range).await;
        };
        let bucket = context.bucket_beside(location, pipeline).await?;
        let in_lake = lake.coverage(&LedgerRange::ALL.into()).await?.headers();
        let ledgers = match &bucket {
            Some(bucket) if !range.is_open() => {
                range.in_buckets(context, &[bucket], &network).await?
            }
            Some(bucket) if !location.is_some_and(Location::is_public) => {
                in_lake.union(&range.in_buckets(context, &[bucket], &network).await?)
            }
            _ => in_lake.within(range.in_stores(pipeline).await?),
        };
        let indexed = lake.indexed(LedgerRange::ALL).await?.intersection(&in_lake);
        let named = lake.ledgers_with_emitters(contracts, &indexed.intersection(&ledgers)).await?;
        let reader = pipeline.reader_with(bucket.as_ref(), &network).accepting_stale();
        Ok(Some(Self { reader, to_read: ledgers.difference(&indexed).union(&named), ledgers }))
    }

    async fn in_bucket(
        context: &Context,
        location: Option<&Location>,
        range: &RangeFlags,
    ) -> Result<Option<Self>> {
        let Some(location) = location else { return Ok(None) };
        let BucketScan { bucket, network, .. } = BucketScan::open(context, location, range).await?;
        let ledgers = range.in_buckets(context, &[&bucket], &network).await?;
        let reader = LedgerReader::new(None, context.options.workers.clone());
        let reader = reader.with_fallback(Some(context.reader(&bucket, &network)));
        Ok(Some(Self { reader, to_read: ledgers.clone(), ledgers }))
    }

    /// Also gives the ledgers that could not be read.
    pub(super) async fn observe(
        &self,
        mut draft: Draft,
        workers: &Workers,
    ) -> Result<(Draft, RangeSet)> {
        let done = Cell::new(0);
        let work = async {
            let mut unread = RangeSet::new();
            let mut windows = self.reader.stream(&self.to_read).await?;
            while let Some(window) = windows.try_next().await? {
                if let Some(first) = window.unavailable.first().filter(|_| unread.is_empty()) {
                    if first.lake == LakeFault::Absent {
                        tracing::error!("ledger {}: {}", first.ledgers.first(), first.bucket);
                    } else {
                        tracing::error!("{first}");
                    }
                }
                unread.extend(window.unavailable.iter().map(|it| it.ledgers));
                done.set(done.get() + window.checked.len() as u64);
                let observe = move || {
                    window.checked.iter().for_each(|ledger| draft.observe(&ledger.rows));
                    draft
                };
                draft = workers.run(observe).await?;
            }
            if !unread.is_empty() {
                tracing::error!(
                    "ledgers {unread:.5} could not be read, so some shapes may be lacking"
                );
            }
            Ok((draft, unread))
        };
        progress::show("reading", || (done.get(), self.to_read.len()), work).await
    }
}
