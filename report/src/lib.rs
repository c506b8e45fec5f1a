//! What a run of some gates found, in four formats. The verifier and the feeds both report so.

mod finding;
mod gate;
mod html;
mod junit;
mod sections;
mod text;
mod unchecked;

use std::str::FromStr;

use ledgerproof_core::{
    RangeSet,
    text::{counted, printable, printable_json},
};
use serde::Serialize;

pub use self::{
    finding::{Fault, Finding, Storage, as_text, excerpt},
    gate::{Capped, GateReport, GateStatus},
    sections::{AuditSection, CoverageChart, CoverageRow, LedgerState, NoSection, VerdictSection},
    unchecked::Unchecked,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
    Junit,
    /// One page that loads nothing else.
    Html,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not one of text, json, junit and html")]
pub struct UnknownFormat(String);

impl FromStr for ReportFormat {
    type Err = UnknownFormat;

    fn from_str(text: &str) -> Result<Self, UnknownFormat> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            "junit" => Ok(Self::Junit),
            "html" => Ok(Self::Html),
            _ => Err(UnknownFormat(text.chars().take(100).collect())),
        }
    }
}

/// The outcome of running some gates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report<A = NoSection, V = NoSection> {
    /// What was checked, in a line.
    pub subject: String,
    #[serde(flatten)]
    pub audit: Option<A>,
    pub gates: Vec<GateReport>,
    /// What it was asked about and did not compare.
    pub unchecked: Vec<Unchecked>,
    pub verdict: Option<V>,
    /// What even a clean report does not show.
    pub caveats: Vec<String>,
}

impl Report {
    pub fn new(subject: impl Into<String>, gates: Vec<GateReport>) -> Self {
        Self {
            subject: subject.into(),
            audit: None,
            gates,
            unchecked: Vec::new(),
            verdict: None,
            caveats: Vec::new(),
        }
    }
}

impl<A: AuditSection, V: VerdictSection> Report<A, V> {
    /// Some gate passed, none failed, none that was asked for was skipped, and whatever went
    /// unchecked is explained.
    pub fn ok(&self) -> bool {
        self.has_checked()
            && !self.gates.iter().any(GateReport::fails_run)
            && !self.unchecked.iter().any(|it| it.fails_run)
    }

    /// The findings that the report kept, each with its gate's name.
    pub fn findings(&self) -> impl Iterator<Item = (&str, &Finding)> {
        self.gates.iter().flat_map(|gate| gate.findings.kept().iter().map(|it| (&*gate.name, it)))
    }

    /// No format has a control character other than the line feed.
    pub fn render(&self, format: ReportFormat) -> String {
        match format {
            ReportFormat::Text => self.to_string(),
            ReportFormat::Json => self.json(),
            ReportFormat::Junit => junit::render(self),
            ReportFormat::Html => html::render(self),
        }
    }

    fn json(&self) -> String {
        #[derive(Serialize)]
        struct Shown<'a, R> {
            ok: bool,
            #[serde(flatten)]
            report: &'a R,
        }
        let json = serde_json::to_string_pretty(&Shown { ok: self.ok(), report: self });
        printable_json(&json.unwrap_or_else(|error| error.to_string())) + "\n"
    }

    fn has_checked(&self) -> bool {
        self.gates.iter().any(|gate| gate.status() != GateStatus::Skipped)
    }

    fn count_unchecked(&self, counts: fn(&&Unchecked) -> bool) -> Option<String> {
        let entries = self.unchecked.iter().filter(counts);
        let ledgers: RangeSet = entries.flat_map(|it| it.ledgers.ranges()).collect();
        (!ledgers.is_empty()).then(|| counted(ledgers.len(), "ledger"))
    }

    /// The audit's lines, each after its label.
    fn audit_lines(&self) -> Vec<(&'static str, String)> {
        let lines = self.audit.iter().flat_map(A::lines);
        lines.map(|(label, line)| (label, printable(&line))).collect()
    }

    fn conclusion(&self) -> String {
        let with = |status| {
            let gates = self.gates.iter().filter(move |it| it.fails_run() && it.status() == status);
            gates.map(|gate| &*gate.name).collect::<Vec<_>>().join(", ")
        };
        let findings = self.gates.iter().map(|gate| gate.findings.count()).sum();
        if self.ok() {
            let passed =
                self.gates.iter().filter(|gate| gate.status() == GateStatus::Passed).count();
            let gates = counted(self.gates.len() as u64, "gate");
            match self.count_unchecked(|_| true) {
                None => format!("ok: {passed} of {gates} passed"),
                Some(ledgers) => {
                    format!("ok: {passed} of {gates} passed, but see the {ledgers} not checked")
                }
            }
        } else if findings > 0 {
            format!("FAILED: {} in {}", counted(findings, "finding"), with(GateStatus::Failed))
        } else if let Some(ledgers) = self.count_unchecked(|it| it.fails_run) {
            format!("FAILED: {ledgers} could not be checked")
        } else if self.has_checked() {
            format!("FAILED: asked for but skipped: {}", with(GateStatus::Skipped))
        } else {
            "FAILED: no gate checked anything".to_owned()
        }
    }
}
