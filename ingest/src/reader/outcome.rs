//! What a read gives: each ledger with its provenance, or the reason that it could not be given.

use std::{fmt, sync::Arc};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::LakeLedger,
    project::{LedgerInput, Needs},
};

/// The outcome of reading a range. Each ledger of the range is in exactly one of the two lists,
/// and both ascend.
#[derive(Clone, Debug, Default)]
pub struct Ledgers {
    pub checked: Vec<CheckedLedger>,
    pub unavailable: Vec<Unavailable>,
}

/// A whole ledger that has passed a check of every row.
#[derive(Clone, Debug)]
pub struct CheckedLedger {
    pub rows: Arc<LakeLedger>,
    pub origin: Origin,
    pub checked_against: CheckedAgainst,
}

/// Where a ledger was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Lake,
    Bucket { because: LakeFault },
}

/// What vouches for a ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckedAgainst {
    /// The digest that ingest stored, which covers every cell of every row. It has no key, so it
    /// shows damage, but not a forgery that replaced the digest too. `verify` finds those.
    /// A bucket's copy of a ledger whose index is kept has passed its hash checks as well.
    StoredDigest,
    /// Its own header's hashes, and that header is the one that the lake has.
    StoredHeader,
    /// Its own header's hashes. The lake has no header to compare it with.
    OwnHeader,
}

/// Ledgers that neither the lake nor the bucket could give.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable {
    pub ledgers: LedgerRange,
    pub lake: LakeFault,
    pub bucket: BucketFault,
}

/// Why the lake did not give a ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LakeFault {
    #[error("not in the lake")]
    Absent,
    #[error("the lake's copy was extracted by an older release")]
    Stale,
    #[error("the lake keeps only the index")]
    IndexOnly,
    #[error("the lake's copy {0}")]
    Damaged(String),
}

/// Why the bucket did not give a ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BucketFault {
    #[error("no bucket was given")]
    NotGiven,
    #[error("not in the bucket")]
    Absent,
    #[error("in the bucket, {0}")]
    Refused(String),
    #[error("the bucket's copy does not have the stored header's hash")]
    OtherHash,
    #[error("the bucket's copy lacks classic or diagnostic events that the stored export had")]
    PoorerExport,
    #[error("the bucket's copy has other events or entry changes than the one that was indexed")]
    Changed,
    #[error("the bucket's copy has no stored header to be held to")]
    Unvouched,
}

impl Ledgers {
    /// What sources are shown of the checked ledgers. This is CPU work.
    pub fn inputs(&self, needs: Needs) -> Vec<LedgerInput> {
        self.checked.iter().map(|ledger| LedgerInput::of(&ledger.rows, needs)).collect()
    }

    /// The outcome of reading one ledger.
    pub(super) fn into_single(mut self, ledger: LedgerSeq) -> Result<CheckedLedger, Unavailable> {
        let ledgers = LedgerRange::single(ledger);
        let absent =
            Unavailable { ledgers, lake: LakeFault::Absent, bucket: BucketFault::NotGiven };
        self.checked.pop().ok_or_else(|| self.unavailable.pop().unwrap_or(absent))
    }

    /// The checked ledgers in runs without a gap, each with its range.
    pub(crate) fn runs(&self) -> Vec<(LedgerRange, Vec<Arc<LakeLedger>>)> {
        let mut rows = self.checked.iter().map(|ledger| ledger.rows.clone());
        let present: RangeSet = self.checked.iter().map(|ledger| ledger.rows.sequence()).collect();
        let run =
            |range: LedgerRange| (range, range.ledgers().map_while(|_| rows.next()).collect());
        present.ranges().map(run).collect()
    }
}

impl Unavailable {
    pub fn is_damaged(&self) -> bool {
        matches!(self.lake, LakeFault::Damaged(_))
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.ledgers.len() > 1 { "s" } else { "" };
        write!(f, "ledger{plural} {}: {}", self.ledgers, self.lake)?;
        match &self.bucket {
            BucketFault::NotGiven if self.lake != LakeFault::IndexOnly => Ok(()),
            fault => write!(f, "; {fault}"),
        }
    }
}

impl std::error::Error for Unavailable {}
