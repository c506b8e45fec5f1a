//! Ledgers that a run was asked about and did not compare.

use std::{collections::BTreeSet, fmt};

use ledgerproof_core::{RangeSet, text::printable};
use serde::Serialize;

use crate::{Store, tally::quoted};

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
    LakePruned,
    ServedPruned,
    BeingWritten,
    CheckedEarlier,
    NotAnchored,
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
            Self::LakePruned => {
                (Explained, "retention has pruned them from the lake", OTHER_BUCKET)
            }
            Self::ServedPruned => (
                Explained,
                "retention has pruned their rows; holdings stay, and are compared only with the lake",
                "none",
            ),
            Self::BeingWritten => {
                (Explained, "they were being written", "ledgerproof verify --incremental")
            }
            Self::CheckedEarlier => {
                (Explained, "an earlier run verified them", "ledgerproof verify")
            }
            Self::NotAnchored => {
                (Explained, "they link up to no trusted hash", "trust a later ledger")
            }
        }
    }
}

/// What a report does not speak for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unchecked {
    pub store: Store,
    pub ledgers: RangeSet,
    pub why: &'static str,
    pub mend: String,
    /// Empty if it is about the store as a whole.
    pub sources: BTreeSet<String>,
    pub fails_run: bool,
    #[serde(skip)]
    pub(crate) reason: SkipReason,
}

impl Unchecked {
    pub(crate) fn new(
        (store, reason): (Store, SkipReason),
        (ledgers, sources): (RangeSet, BTreeSet<String>),
        bucket: Option<&str>,
    ) -> Self {
        let (severity, why, mend) = reason.description();
        // A range with gaps would ask for the gaps too.
        let first = ledgers.ranges().next();
        let range = first.map(|it| format!("--from {} --to {}", it.first(), it.last()));
        let mend = mend.replace("RANGE", &range.unwrap_or_default());
        let mend = bucket.map_or(mend.clone(), |it| mend.replacen("BUCKET", &quoted(it), 1));
        let fails_run = matches!(severity, Severity::Unvouched | Severity::Unmet);
        Self { store, ledgers, why, mend, sources, fails_run, reason }
    }

    /// The ledgers, the store and the sources.
    pub(crate) fn place(&self) -> String {
        let noun = if self.ledgers.len() == 1 { "ledger" } else { "ledgers" };
        let place = format!("{noun} {:.5}, {}", self.ledgers, self.store.name());
        let sources = self.sources.iter().map(String::as_str);
        printable(&[place.as_str()].into_iter().chain(sources).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  {}\n  mend      {}", self.place(), self.why, printable(&self.mend))
    }
}
