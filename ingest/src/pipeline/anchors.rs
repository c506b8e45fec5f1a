//! The trusted hashes that both stores keep.

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq};
use ledgerproof_services::Store;

use crate::{
    Anchor, Error,
    lake::Lake,
    reader::stored_headers,
    served::{Lock, Served, stored_hash},
};

#[derive(Clone, Copy)]
pub struct Anchors<'a> {
    pub(super) lake: Option<&'a Lake>,
    pub(super) served: &'a Served,
}

impl Anchors<'_> {
    /// Those of both stores, ascending.
    pub async fn within(self, range: LedgerRange) -> Result<Vec<Anchor>, Error> {
        let mut anchors = self.in_store(Store::Served, range).await?;
        anchors.extend(self.in_store(Store::Lake, range).await?);
        anchors.sort();
        anchors.dedup();
        Ok(anchors)
    }

    /// Binds both stores to a trusted hash, if either holds that very ledger. A hash that matches
    /// nothing may be a typing error, and one that contradicts an anchor does not replace it.
    pub async fn add(self, anchor: Anchor) -> Result<(), Error> {
        let ledger = LedgerRange::single(anchor.ledger);
        let mut is_held = false;
        for store in [Store::Lake, Store::Served] {
            is_held |= self.stored_hash(store, anchor.ledger).await? == Some(anchor.hash);
        }
        if !is_held || self.within(ledger).await?.iter().any(|known| *known != anchor) {
            return Ok(());
        }
        self.replace_in_served(ledger, &[anchor]).await?;
        if let Some(lake) = self.lake
            && lake.store().anchors(ledger).await?.is_empty()
        {
            lake.store().note_anchor(anchor).await?;
        }
        Ok(())
    }

    pub async fn forget(self, range: LedgerRange) -> Result<(), Error> {
        self.replace_in_served(range, &[]).await?;
        match self.lake {
            Some(lake) => Ok(lake.store().delete_anchors(range).await?),
            None => Ok(()),
        }
    }

    pub(super) async fn in_store(
        self,
        store: Store,
        range: LedgerRange,
    ) -> Result<Vec<Anchor>, Error> {
        Ok(match (store, self.lake) {
            (Store::Lake, None) => Vec::new(),
            (Store::Lake, Some(lake)) => lake.store().anchors(range).await?,
            (Store::Served, _) => self.served.store().snapshot().await?.anchors(range).await?,
        })
    }

    /// The hash that a store has for a ledger. `None` also where the row is plainly damaged.
    pub(crate) async fn stored_hash(
        self,
        store: Store,
        ledger: LedgerSeq,
    ) -> Result<Option<Hash>, Error> {
        let ledger = LedgerRange::single(ledger);
        Ok(match (store, self.lake) {
            (Store::Lake, None) => None,
            (Store::Lake, Some(lake)) => {
                let headers = stored_headers(lake, ledger).await?;
                headers.ok().and_then(|it| Some(it.first()?.hash))
            }
            (Store::Served, _) => {
                let links = self.served.store().snapshot().await?.links(ledger).await?;
                links.first().and_then(|link| stored_hash(link, "hash"))
            }
        })
    }

    async fn replace_in_served(self, range: LedgerRange, anchors: &[Anchor]) -> Result<(), Error> {
        let mut tx = self.served.store().begin().await?;
        tx.lock(&[Lock::Log]).await?;
        tx.put_anchors(range, anchors).await?;
        Ok(tx.commit().await?)
    }
}
