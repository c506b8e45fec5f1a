use ledgerproof_core::{LedgerRange, Timestamp};

use crate::{Gate, HistoryArchive, Trusted};

/// What to verify. The default is everything that is stored, with every gate.
#[derive(Clone, Debug)]
pub struct Options {
    /// Unless it is all, every ledger in it must be stored. An open end is the stores' own.
    pub range: LedgerRange,
    /// The times that the range's ends were looked up from. The stores must reach them.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Empty for all. A gate that is named here fails the run if it is skipped.
    pub gates: Vec<Gate>,
    /// Warnings fail their gate.
    pub strict: bool,
    pub trusted: Vec<Trusted>,
    pub history_archive: Option<HistoryArchive>,
    /// Only what is not verified yet, and a share of what was verified longest ago.
    pub incremental: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            range: LedgerRange::ALL,
            since: None,
            until: None,
            gates: Vec::new(),
            strict: false,
            trusted: Vec::new(),
            history_archive: None,
            incremental: false,
        }
    }
}

impl Options {
    pub(crate) fn runs(&self, gate: Gate) -> bool {
        self.gates.is_empty()
            || self.gates.contains(&gate)
            || (gate == Gate::Chain && self.anchors())
    }

    pub(crate) fn anchors(&self) -> bool {
        !self.trusted.is_empty() || self.history_archive.is_some()
    }
}

/// How many ledgers a pass has been through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// Told of the progress after each window.
pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Send + Sync);
