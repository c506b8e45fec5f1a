//! What the two stores say about some ledgers' headers, to compare a bucket with.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq,
    lake::{LedgerRow, Link},
    table::Record,
};
use ledgerproof_ingest::served::{Export, stored_hash};

use crate::{deployment::Deployment, error::Result, reference::agrees_with_header};

/// What one store says of some ledgers' hashes, as far as that is not plainly damaged.
#[derive(Default)]
pub(super) struct StoredHashes {
    pub(super) hashes: BTreeMap<LedgerSeq, Hash>,
    previous_hashes: BTreeMap<LedgerSeq, Hash>,
}

/// Both stores' `ledgers` rows in a range and next to it.
pub(super) struct StoredHeads {
    heads: BTreeMap<LedgerSeq, LedgerRow>,
    links: Vec<Record>,
    pub(super) lake: StoredHashes,
    pub(super) served: StoredHashes,
}

impl StoredHashes {
    /// The hash that the next ledger names for this one.
    fn named_by_next(&self, ledger: LedgerSeq) -> Option<Hash> {
        self.previous_hashes.get(&ledger.next()?).copied()
    }

    fn hash_before(&self, ledger: LedgerSeq) -> Option<Hash> {
        self.hashes.get(&ledger.previous()?).copied()
    }

    pub(super) fn confirms(&self, offered: &Link) -> bool {
        let own = self.hashes.get(&offered.ledger).copied();
        [own, self.named_by_next(offered.ledger)].contains(&Some(offered.hash))
    }

    /// Whether the store's chain ends with this ledger, and is the offered one until then.
    pub(super) fn differs_only_at_tip(&self, offered: &Link) -> bool {
        let own = self.previous_hashes.get(&offered.ledger).copied();
        self.named_by_next(offered.ledger).is_none()
            && [own, self.hash_before(offered.ledger)].contains(&Some(offered.previous_hash))
    }

    /// The stored neighbours that would not link to `offered`, if it is new here.
    pub(super) fn unlinked_from(&self, offered: &Link) -> impl Iterator<Item = LedgerSeq> {
        let ledger = offered.ledger;
        let is_new = self.hashes.get(&ledger) != Some(&offered.hash);
        let sides = [
            (ledger.previous(), self.hash_before(ledger), offered.previous_hash),
            (ledger.next(), self.named_by_next(ledger), offered.hash),
        ];
        sides.into_iter().filter_map(move |(neighbour, stored, offered)| {
            (is_new && stored? != offered).then_some(neighbour?)
        })
    }
}

impl StoredHeads {
    pub(super) async fn read(deployment: &Deployment, range: LedgerRange) -> Result<Self> {
        let mut heads = BTreeMap::new();
        let mut lake = StoredHashes::default();
        let mut served = StoredHashes::default();
        if let Some(store) = &deployment.lake {
            let stored = store.store().heads(range.with_neighbours()).await?;
            heads.extend(stored.into_iter().filter_map(|it| Some((it.ledger, it.row.ok()?))));
        }
        for link in heads.values().filter(|head| agrees_with_header(head, &deployment.limits)) {
            lake.hashes.insert(link.ledger, link.hash);
            lake.previous_hashes.insert(link.ledger, link.previous_hash);
        }
        let mut snapshot = deployment.served.store().snapshot().await?;
        let links = snapshot.links(range.with_neighbours()).await?;
        for link in &links {
            let claim = |column| link.ledger().zip(stored_hash(link, column));
            served.hashes.extend(claim("hash"));
            served.previous_hashes.extend(claim("previous_hash"));
        }
        Ok(Self { heads, links, lake, served })
    }

    pub(super) fn is_fuller_than(&self, offered: &LedgerRow) -> bool {
        let ledger = offered.ledger;
        let head = self.heads.get(&ledger);
        // The digest tells the very same export, even if a flag beside it is damaged.
        if head.is_some_and(|head| head.digest == offered.digest) {
            return false;
        }
        let is_same_ledger = self.lake.hashes.get(&ledger).is_none_or(|it| *it == offered.hash);
        (is_same_ledger && head.is_some_and(|head| head.is_fuller_than(offered)))
            || !Export::new([offered.link()], []).fuller_links(&self.links).is_empty()
    }
}
