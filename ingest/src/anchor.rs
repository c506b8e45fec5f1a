//! Trusted hashes that the stores remember, and that bind every later write.

use ledgerproof_core::{Hash, LedgerSeq, lake::Link};

use crate::Error;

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
}

pub(crate) fn check_all(anchors: &[Anchor], offered: &[Link]) -> Result<(), Error> {
    anchors.iter().try_for_each(|anchor| offered.iter().try_for_each(|link| anchor.check(link)))
}
