use ledgerproof_core::{LedgerRange, Timestamp, consensus::Validators};
use ledgerproof_ingest::{Anchor, archive::Archive};

use crate::{Gate, OptionError, check::Certifies};

/// What to verify. The default is everything that is stored, with every gate.
#[derive(Clone, Debug)]
pub struct VerifyOptions {
    /// Unless it is all, every ledger in it must be stored. An open end is the stores' own.
    pub range: LedgerRange,
    /// The times that the range's ends were looked up from. The stores must reach them.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Empty for all. A gate that is named here fails the run if it is skipped.
    pub gates: Vec<Gate>,
    /// Warnings fail their gate.
    pub strict: bool,
    pub trusted: Vec<Anchor>,
    pub history_archive: Option<Archive>,
    /// Whose votes the archive must have. Without it, those of the network's own list, if it has any.
    pub validators: Option<Validators>,
    /// Only what is not verified yet, and a share of what was verified longest ago.
    pub incremental: bool,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self {
            range: LedgerRange::ALL,
            since: None,
            until: None,
            gates: Vec::new(),
            strict: false,
            trusted: Vec::new(),
            history_archive: None,
            validators: None,
            incremental: false,
        }
    }
}

impl VerifyOptions {
    /// Trusted hashes are of no use without the gate that certifies the lake, so they add it.
    pub(crate) fn reported_gates(&self) -> impl Iterator<Item = Gate> {
        Gate::all().filter(|gate| {
            self.gates.is_empty()
                || self.gates.contains(gate)
                || (self.has_anchors() && gate.spec().certifies == Some(Certifies::Lake))
        })
    }

    pub(crate) fn has_anchors(&self) -> bool {
        !self.trusted.is_empty() || self.history_archive.is_some()
    }

    /// Whether the run reads everything that is stored.
    pub(crate) fn is_whole(&self) -> bool {
        self.range == LedgerRange::ALL && !self.incremental
    }
}

/// Reads a trusted hash, written `LEDGER:HASH`.
pub fn parse_anchor(text: &str) -> Result<Anchor, OptionError> {
    let parsed = text.trim().split_once(':').and_then(|(ledger, hash)| {
        Some(Anchor { ledger: ledger.parse().ok()?, hash: hash.parse().ok()? })
    });
    parsed.ok_or_else(|| OptionError::new(text, "LEDGER:HASH, with a hash of 64 hex digits"))
}

/// How many ledgers a pass has been through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassProgress {
    pub done: u64,
    pub total: u64,
}

/// Told of the progress after each window.
pub type OnProgress<'a> = &'a (dyn Fn(PassProgress) + Send + Sync);
