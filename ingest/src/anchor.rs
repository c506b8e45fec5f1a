//! Trusted hashes that the stores remember, and that bind every later write.

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, lake::Link};
use ledgerproof_services::StoreError;

use crate::{
    Error,
    served::{ServedTx, stored_hash},
};

/// A ledger's hash that came from outside the bucket, and matched what was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Anchor {
    pub ledger: LedgerSeq,
    pub hash: Hash,
}

impl Anchor {
    /// Fails if `offered` is another ledger of this number, or follows one.
    pub fn check(self, offered: &Link) -> Result<(), Error> {
        let contradicts = (offered.ledger == self.ledger && offered.hash != self.hash)
            || (Some(offered.ledger) == self.ledger.next() && offered.previous_hash != self.hash);
        if contradicts { Err(Error::AgainstAnchor(self)) } else { Ok(()) }
    }

    /// Whether the served tier's ledger of this number, and the next, name this hash. `None` if it
    /// has neither.
    pub async fn is_linked(self, tx: &mut dyn ServedTx) -> Result<Option<bool>, StoreError> {
        let links = tx.links(LedgerRange::single(self.ledger).with_neighbours()).await?;
        let agrees = links.iter().filter(|link| link.ledger() >= Some(self.ledger)).map(|link| {
            let column = if link.ledger() == Some(self.ledger) { "hash" } else { "previous_hash" };
            stored_hash(link, column) == Some(self.hash)
        });
        Ok(agrees.min())
    }
}

pub(crate) fn check_all(anchors: &[Anchor], offered: &[Link]) -> Result<(), Error> {
    anchors.iter().try_for_each(|anchor| offered.iter().try_for_each(|link| anchor.check(link)))
}
