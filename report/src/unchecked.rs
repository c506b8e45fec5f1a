//! Ledgers that a run was asked about and did not compare.

use std::{collections::BTreeSet, fmt};

use ledgerproof_core::{RangeSet, text::printable};
use serde::Serialize;

use crate::Storage;

/// Ledgers that a report says nothing about, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unchecked {
    pub store: Storage,
    pub ledgers: RangeSet,
    pub why: &'static str,
    pub mend: String,
    /// Empty if it is about the store as a whole.
    pub sources: BTreeSet<String>,
    pub fails_run: bool,
}

impl Unchecked {
    /// The ledgers, the store and the sources.
    pub fn place(&self) -> String {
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
