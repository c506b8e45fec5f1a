//! What one gate checked and found.

use std::collections::BTreeSet;

use ledgerproof_core::{RangeSet, text::counted};
use serde::{Serialize, Serializer};

use crate::Finding;

/// A report keeps this many findings, warnings and notes of each gate, and counts the rest.
const KEPT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    Passed,
    Failed,
    Skipped,
}

impl GateStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

/// A list that keeps its first items and counts all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capped<T> {
    kept: Vec<T>,
    count: u64,
}

impl<T> Default for Capped<T> {
    fn default() -> Self {
        Self { kept: Vec::new(), count: 0 }
    }
}

impl<T> Capped<T> {
    pub fn push(&mut self, item: T) {
        self.count += 1;
        if self.kept.len() < KEPT {
            self.kept.push(item);
        }
    }

    /// Counts an item without keeping it.
    pub fn push_omitted(&mut self) {
        self.count += 1;
    }

    pub fn map<U>(&self, convert: impl FnMut(&T) -> U) -> Capped<U> {
        Capped { kept: self.kept.iter().map(convert).collect(), count: self.count }
    }

    pub fn kept(&self) -> &[T] {
        &self.kept
    }

    /// How many there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn omitted(&self) -> u64 {
        self.count - self.kept.len() as u64
    }
}

/// One gate's part of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GateReport {
    pub name: String,
    /// What holds if the gate passes.
    pub claim: String,
    /// How many things it checked.
    pub checked: u64,
    /// What those are, in the plural.
    pub unit: String,
    /// The ledgers that it compared. `None` for a gate that is not about ledgers.
    pub ledgers: Option<RangeSet>,
    /// The tables that it compared, each after its store.
    pub tables: BTreeSet<String>,
    /// It was asked for by name, so being skipped fails the run.
    pub required: bool,
    /// Shown if it turns out to have checked nothing.
    pub skip_reason: String,
    pub findings: Capped<Finding>,
    /// These do not fail the gate.
    pub warnings: Capped<Finding>,
    pub notes: Capped<String>,
}

impl GateReport {
    pub fn new(name: &str, claim: &str, unit: &str) -> Self {
        Self {
            name: name.to_owned(),
            claim: claim.to_owned(),
            checked: 0,
            unit: unit.to_owned(),
            ledgers: None,
            tables: BTreeSet::new(),
            required: false,
            skip_reason: format!("there were no {unit} to check"),
            findings: Capped::default(),
            warnings: Capped::default(),
            notes: Capped::default(),
        }
    }

    pub fn status(&self) -> GateStatus {
        if self.findings.count > 0 {
            GateStatus::Failed
        } else if self.checked == 0 || self.ledgers.as_ref().is_some_and(RangeSet::is_empty) {
            GateStatus::Skipped
        } else {
            GateStatus::Passed
        }
    }

    pub(crate) fn fails_run(&self) -> bool {
        self.status() == GateStatus::Failed
            || (self.required && self.status() == GateStatus::Skipped)
    }

    /// What it checked and found, or why it was skipped.
    pub(crate) fn summary(&self) -> String {
        let mut parts = vec![match self.status() {
            GateStatus::Skipped => self.skip_reason.clone(),
            _ => format!("{} {}", self.checked, self.unit),
        }];
        let counts = [(self.findings.count, "finding"), (self.warnings.count, "warning")];
        parts.extend(counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, it)| counted(n, it)));
        parts.join(", ")
    }
}

impl Serialize for GateReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            name: &'a str,
            status: GateStatus,
            reason: Option<&'a str>,
            claim: &'a str,
            checked: u64,
            unit: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            ledgers: Option<&'a RangeSet>,
            tables: &'a BTreeSet<String>,
            finding_count: u64,
            findings: &'a [Finding],
            warning_count: u64,
            warnings: &'a [Finding],
            note_count: u64,
            notes: &'a [String],
        }
        let shown = Shown {
            name: &self.name,
            status: self.status(),
            reason: (self.status() == GateStatus::Skipped).then_some(&self.skip_reason),
            claim: &self.claim,
            checked: self.checked,
            unit: &self.unit,
            ledgers: self.ledgers.as_ref(),
            tables: &self.tables,
            finding_count: self.findings.count,
            findings: &self.findings.kept,
            warning_count: self.warnings.count,
            warnings: &self.warnings.kept,
            note_count: self.notes.count,
            notes: &self.notes.kept,
        };
        shown.serialize(serializer)
    }
}
