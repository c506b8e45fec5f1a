//! The optional sections of a report, whose content is up to the crate that makes it.

use std::fmt;

use ledgerproof_core::RangeSet;
use serde::Serialize;

/// How a run was made. In JSON its fields stand among the report's own.
pub trait AuditSection: Serialize {
    /// Each line with its label.
    fn lines(&self) -> Vec<(&'static str, String)>;
}

/// What this run and earlier ones have verified. Text and JUnit show its `Display` form.
pub trait VerdictSection: Serialize + fmt::Display {
    /// What HTML draws in place of that.
    fn chart(&self) -> CoverageChart;
}

pub struct CoverageChart {
    pub rows: Vec<CoverageRow>,
    pub caption: String,
}

/// The state of each ledger of one store or source.
pub struct CoverageRow {
    pub name: String,
    pub summary: String,
    /// A ledger that is in several has the worst of their states.
    pub states: Vec<(LedgerState, RangeSet)>,
}

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LedgerState {
    Failed,
    Stale,
    Unverified,
    Missing,
    Unattested,
    Verified,
}

impl fmt::Display for LedgerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "failed",
            Self::Stale => "stale",
            Self::Unverified => "unverified",
            Self::Missing => "missing",
            Self::Unattested => "unattested",
            Self::Verified => "verified",
        })
    }
}

/// Stands for a section that a kind of report never has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NoSection;

impl AuditSection for NoSection {
    fn lines(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

impl VerdictSection for NoSection {
    fn chart(&self) -> CoverageChart {
        CoverageChart { rows: Vec::new(), caption: String::new() }
    }
}

impl fmt::Display for NoSection {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}
