//! What mends a finding. `repair` acts on this, and a report's `mend` line is written from it.

use ledgerproof_core::{ContractId, LedgerRange, RangeSet, served::ServedTable};
use ledgerproof_report::{Finding, Storage};

/// A finding with its remedy.
#[derive(Clone)]
pub(crate) struct Defect {
    pub(crate) finding: Finding,
    pub(crate) remedy: Remedy,
}

/// Unless it says otherwise, a remedy applies to its finding's ledgers and source.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// Read the ledgers from the bucket into the lake again.
    RefillLake,
    /// Make the ledgers' entries in the index again.
    Reindex,
    /// Record that the lake was asked for ledgers that it holds.
    RecordRequest,
    /// Two stored things contradict each other, and only a bucket can tell which is right.
    ConsultBucket,
    /// Derive the served rows again, or delete them if no writer can have put them there.
    Rederive(ServedPart),
    /// Write the source's rows in `contracts` again. `None` if the row names no valid contract.
    RewriteContract(Option<ContractId>),
    /// With no name, delete the row.
    SetAssetName {
        key: String,
        name: Option<String>,
    },
    RecomputeRollups,
    /// `repair` cannot help. This is what a person should do.
    Manual(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ServedPart {
    Rows(ServedTable),
    Annotations,
    /// The served tier's `ledgers`.
    Links,
    Coverage,
}

impl Remedy {
    pub(crate) fn manual(advice: impl Into<String>) -> Self {
        Self::Manual(advice.into())
    }

    pub(crate) fn replace_object() -> Self {
        Self::manual("export or copy the object again")
    }

    /// `remedy`, unless it is the bucket that is wrong.
    pub(crate) fn unless_in_bucket(store: Storage, remedy: Self) -> Self {
        if store == Storage::Bucket { Self::replace_object() } else { remedy }
    }
}

/// Writes the `mend` lines of one run.
pub(crate) struct MendLines<'a> {
    pub(crate) bucket: Option<&'a str>,
    /// Where that bucket's export is poorer than the stored one, so that `repair` would refuse it.
    pub(crate) poorer: RangeSet,
}

impl MendLines<'_> {
    pub(crate) const USE_INGESTED_BUCKET: &'static str = "repair from the bucket that was ingested";

    /// A `mend` line that the gate wrote itself is kept.
    pub(crate) fn complete(&self, defect: &Defect) -> Finding {
        let finding = defect.finding.clone();
        if !finding.mend.is_empty() {
            return finding;
        }
        let ledgers = finding.ledgers();
        finding.mended_by(match &defect.remedy {
            Remedy::Manual(advice) => advice.clone(),
            Remedy::RefillLake | Remedy::Rederive(_) if self.is_poorer_in(ledgers) => {
                Self::USE_INGESTED_BUCKET.to_owned()
            }
            Remedy::RefillLake | Remedy::ConsultBucket => self.command(Some("BUCKET"), ledgers),
            _ => self.command(None, ledgers),
        })
    }

    pub(crate) fn is_poorer_in(&self, ledgers: Option<LedgerRange>) -> bool {
        ledgers.is_some_and(|ledgers| !self.poorer.within(ledgers).is_empty())
    }

    /// `placeholder` stands in for the bucket if the run had none.
    fn command(&self, placeholder: Option<&str>, ledgers: Option<LedgerRange>) -> String {
        let mut words = vec!["ledgerproof repair".to_owned()];
        words.extend(self.bucket.or(placeholder).map(shell_quote));
        words.extend(ledgers.map(range_flags));
        words.push("--write".to_owned());
        words.join(" ")
    }
}

pub(crate) fn range_flags(range: LedgerRange) -> String {
    format!("--from {} --to {}", range.first(), range.last())
}

pub(crate) fn shell_quote(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
