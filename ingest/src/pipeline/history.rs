//! Whether a bucket is of the history that the stores hold, and the anchors that settle it.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Network, RangeSet, lake::Link};

use super::{Pipeline, ingest::nth};
use crate::{
    Anchor, Error, Reader, Reading, Store,
    bucket::Bucket,
    served::{Lock, stored_hash},
};

impl Pipeline {
    /// Those of both stores, ascending.
    pub async fn anchors(&self, range: LedgerRange) -> Result<Vec<Anchor>, Error> {
        let mut anchors = self.anchors_in(Store::Served, range).await?;
        anchors.extend(self.anchors_in(Store::Lake, range).await?);
        anchors.sort();
        anchors.dedup();
        Ok(anchors)
    }

    /// Binds both stores to a trusted hash, if either holds that very ledger. A hash that matches
    /// nothing may be a typing error, and one that contradicts an anchor does not replace it.
    pub async fn add_anchor(&self, anchor: Anchor) -> Result<(), Error> {
        let ledger = LedgerRange::single(anchor.ledger);
        let mut is_held = false;
        for store in [Store::Lake, Store::Served] {
            is_held |= self.hash_in(store, anchor.ledger).await? == Some(anchor.hash);
        }
        if !is_held || self.anchors(ledger).await?.iter().any(|known| *known != anchor) {
            return Ok(());
        }
        let mut tx = self.served.store().begin().await?;
        tx.lock(&[Lock::Log]).await?;
        tx.put_anchors(ledger, &[anchor]).await?;
        tx.commit().await?;
        if let Some(lake) = &self.lake
            && lake.store().anchors(ledger).await?.is_empty()
        {
            lake.store().note_anchor(anchor).await?;
        }
        Ok(())
    }

    pub async fn forget_anchors(&self, range: LedgerRange) -> Result<(), Error> {
        let mut tx = self.served.store().begin().await?;
        tx.lock(&[Lock::Log]).await?;
        tx.put_anchors(range, &[]).await?;
        tx.commit().await?;
        match &self.lake {
            Some(lake) => Ok(lake.store().delete_anchors(range).await?),
            None => Ok(()),
        }
    }

    /// Holds a bucket to a store's newest anchor within its reach, and to the first and last ledger
    /// that the two share. After a network's reset those differ, even if no ledger to be written
    /// has a stored neighbour.
    pub(super) async fn check_history(
        &self,
        store: Store,
        bucket: &Arc<dyn Bucket>,
        network: &Network,
    ) -> Result<(), Error> {
        let Some(bounds) = bucket.bounds().await? else { return Ok(()) };
        let reader = self.reader(bucket, network);
        let held = match (store, &self.lake) {
            (Store::Lake, None) => return Ok(()),
            (Store::Lake, Some(lake)) => {
                let facts = lake.facts().await?;
                facts.requested.within(facts.kept())
            }
            (Store::Served, _) => self.served.state().await?.covered_by_any(),
        };
        if let Some(ledger) = self.find_parting(store, &reader, held.within(bounds)).await? {
            return Err(Error::OtherHistory { store, ledger });
        }
        let Some(anchor) = self.anchors_in(store, bounds).await?.pop() else { return Ok(()) };
        offered(&reader, anchor.ledger).await?.map_or(Ok(()), |link| anchor.check(&link))
    }

    /// The first of the shared ledgers that differs. Chains that have parted never meet again, so
    /// it is found by bisection.
    async fn find_parting(
        &self,
        store: Store,
        reader: &Reader,
        shared: RangeSet,
    ) -> Result<Option<LedgerSeq>, Error> {
        let Some(last) = shared.len().checked_sub(1) else { return Ok(None) };
        let ranges = Vec::from(shared);
        let ledger_at = |index| nth(&ranges, index).map(LedgerRange::first);
        let first = self.differing(store, reader, ledger_at(0)).await?;
        if first.is_some() || self.differing(store, reader, ledger_at(last)).await?.is_none() {
            return Ok(first);
        }
        let (mut agrees, mut differs) = (0, last);
        while differs - agrees > 1 {
            let middle = agrees.midpoint(differs);
            match self.differing(store, reader, ledger_at(middle)).await? {
                Some(_) => differs = middle,
                None => agrees = middle,
            }
        }
        Ok(ledger_at(differs))
    }

    /// The ledger, if the store and the bucket both have it, with different hashes.
    async fn differing(
        &self,
        store: Store,
        reader: &Reader,
        ledger: Option<LedgerSeq>,
    ) -> Result<Option<LedgerSeq>, Error> {
        let Some(ledger) = ledger else { return Ok(None) };
        let Some(stored) = self.hash_in(store, ledger).await? else { return Ok(None) };
        Ok(offered(reader, ledger).await?.filter(|link| link.hash != stored).map(|_| ledger))
    }

    /// `None` also where the stored row is plainly damaged.
    async fn hash_in(&self, store: Store, ledger: LedgerSeq) -> Result<Option<Hash>, Error> {
        let ledger = LedgerRange::single(ledger);
        Ok(match (store, &self.lake) {
            (Store::Lake, None) => None,
            (Store::Lake, Some(lake)) => {
                let head = lake.store().heads(ledger).await?.pop().and_then(|it| it.row.ok());
                head.filter(|head| Hash::of([&head.header_xdr]) == head.hash).map(|head| head.hash)
            }
            (Store::Served, _) => {
                let links = self.served.store().snapshot().await?.links(ledger).await?;
                links.first().and_then(|link| stored_hash(link, "hash"))
            }
        })
    }

    async fn anchors_in(&self, store: Store, range: LedgerRange) -> Result<Vec<Anchor>, Error> {
        Ok(match (store, &self.lake) {
            (Store::Lake, None) => Vec::new(),
            (Store::Lake, Some(lake)) => lake.store().anchors(range).await?,
            (Store::Served, _) => self.served.store().snapshot().await?.anchors(range).await?,
        })
    }
}

async fn offered(reader: &Reader, ledger: LedgerSeq) -> Result<Option<Link>, Error> {
    Ok(match reader.read(&LedgerRange::single(ledger).into()).try_next().await? {
        Some(Reading::Checked(checked)) => Some(checked.ledger.head.link()),
        _ => None,
    })
}
