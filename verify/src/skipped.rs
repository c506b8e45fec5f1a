//! Ledgers that a run was asked about and did not compare.

use std::collections::BTreeSet;

use ledgerproof_core::RangeSet;
use ledgerproof_report::{Storage, Unchecked};

use crate::remedy::{MendLines, range_flags, shell_quote};

/// Why some ledgers were not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SkipReason {
    NotStored,
    NotKept,
    PeriodNotStored,
    NotServed,
    NoWitness,
    LakeUnsound,
    OtherExtractor,
    NoDecoder,
    AnchorOutOfReach,
    Stale,
    NotDerived,
    BucketLacks,
    PoorerExport,
    IndexOnly,
    NotIndexed,
    LakePruned,
    ServedPruned,
    BeingWritten,
    CheckedEarlier,
    NotAnchored,
    NoBucketList,
    OldBucketList,
    NoWholeSpan,
}

/// What it means for a run that something went unchecked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Severity {
    /// Stored data is in doubt, and stays so until a run compares it.
    Unvouched,
    /// The run could not do what it was asked.
    Unmet,
    /// It fails the run under `--strict`.
    Warning,
    /// Retention, a writer or the options explain it.
    Explained,
}

impl SkipReason {
    pub(crate) fn why(self) -> &'static str {
        self.description().1
    }

    pub(crate) fn severity(self) -> Severity {
        self.description().0
    }

    /// In the command, `BUCKET` and `RANGE` stand for the run's bucket and the ledgers.
    fn description(self) -> (Severity, &'static str, &'static str) {
        use Severity::{Explained, Unmet, Unvouched, Warning};
        const INGEST: &str = "ledgerproof ingest BUCKET RANGE";
        const OTHER_BUCKET: &str = "verify against a bucket that has them";
        match self {
            Self::NotStored => (Unmet, "they are not stored", INGEST),
            Self::NotKept => (Unmet, "retention has deleted them", "ask for a later range"),
            Self::PeriodNotStored => (
                Unmet,
                "the period reaches beyond the stored ledgers, from this one on",
                "ingest the whole period, or ask for a shorter one",
            ),
            Self::NotServed => {
                (Unvouched, "the lake has them, and no source has written them", INGEST)
            }
            Self::NoWitness => {
                (Unvouched, "neither the lake nor a bucket vouches for their rows", OTHER_BUCKET)
            }
            Self::LakeUnsound => (
                Unvouched,
                "the lake's copy of them cannot be trusted",
                "ledgerproof repair BUCKET RANGE --write",
            ),
            Self::OtherExtractor => (Unvouched, "another release's extractor wrote them", INGEST),
            Self::NoDecoder => {
                (Unvouched, "this release cannot derive these rows", "upgrade ledgerproof")
            }
            Self::AnchorOutOfReach => (
                Unmet,
                "none of them links up to a trusted hash",
                "trust the range's last ledger, or a later one with no gap before it",
            ),
            Self::Stale => (Warning, "their rows are stale", "ledgerproof rebuild --stale --write"),
            Self::NotDerived => (Warning, "these sources have not written them", INGEST),
            Self::BucketLacks => (Warning, "the bucket does not have them", OTHER_BUCKET),
            Self::PoorerExport => (
                Warning,
                "the bucket's export is poorer than the one that was ingested",
                "verify against the bucket that was ingested",
            ),
            Self::IndexOnly => (
                Warning,
                "the lake keeps only their index, and no bucket gave the rest: only their headers \
                 were checked",
                OTHER_BUCKET,
            ),
            Self::NotIndexed => (
                Explained,
                "an earlier release stored them, and they have no entries in the index yet",
                "ledgerproof migrate",
            ),
            Self::LakePruned => {
                (Explained, "retention has pruned them from the lake", OTHER_BUCKET)
            }
            Self::ServedPruned => (
                Explained,
                "retention has pruned their rows; holdings and tokens stay, and are compared only with the lake",
                "none",
            ),
            Self::BeingWritten => {
                (Explained, "they were being written", "ledgerproof verify --incremental")
            }
            Self::CheckedEarlier => {
                (Explained, "an earlier run verified them", "ledgerproof verify")
            }
            Self::NoBucketList => (
                Explained,
                "the archive gave no bucket list to hold their entry changes to",
                "verify against an archive that has the buckets, or once it has published them",
            ),
            Self::OldBucketList => {
                (Explained, "before protocol 12, buckets do not show a ledger's changes", "none")
            }
            Self::NoWholeSpan => (
                Explained,
                "their entry changes share a bucket with ledgers that were not read",
                "verify a range that reaches 84 ledgers back, and on to a checkpoint",
            ),
            Self::NotAnchored => {
                (Explained, "they link up to no trusted hash", "trust a later ledger")
            }
        }
    }
}

/// A report's [`Unchecked`] entry, before it is put into words.
pub(crate) struct Skipped {
    pub(crate) store: Storage,
    pub(crate) reason: SkipReason,
    pub(crate) ledgers: RangeSet,
    pub(crate) sources: BTreeSet<String>,
    pub(crate) fails_run: bool,
}

impl Skipped {
    pub(crate) fn describe(&self, mend_lines: &MendLines) -> Unchecked {
        let (_, why, template) = self.reason.description();
        // A range with gaps would ask for the gaps too.
        let first = self.ledgers.ranges().next();
        let mut mend = template.replace("RANGE", &first.map(range_flags).unwrap_or_default());
        if self.reason == SkipReason::LakeUnsound && mend_lines.is_poorer_in(first) {
            MendLines::USE_INGESTED_BUCKET.clone_into(&mut mend);
        } else if let Some(bucket) = mend_lines.bucket {
            mend = mend.replacen("BUCKET", &shell_quote(bucket), 1);
        }
        Unchecked {
            store: self.store,
            ledgers: self.ledgers.clone(),
            why,
            mend,
            sources: self.sources.clone(),
            fails_run: self.fails_run,
        }
    }
}
