//! The gates. Each is a set of pure checks, which one pass over the stores feeds.

pub(crate) mod census;
pub(crate) mod chain;
pub(crate) mod coverage;
pub(crate) mod parity;
pub(crate) mod recognition;
pub(crate) mod timestamps;

use std::{fmt, str::FromStr};

use crate::{GateReport, ParseError};

/// One check of the verifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gate {
    Chain,
    Census,
    Parity,
    Timestamps,
    Recognition,
    Wasm,
    Reconcile,
}

impl Gate {
    pub const ALL: &[Self] = &[
        Self::Chain,
        Self::Census,
        Self::Parity,
        Self::Timestamps,
        Self::Recognition,
        Self::Wasm,
        Self::Reconcile,
    ];

    pub fn name(self) -> &'static str {
        self.description()[0]
    }

    pub(crate) fn blank_report(self) -> GateReport {
        let [name, unit, claim] = self.description();
        GateReport::new(name, claim, unit)
    }

    /// Its name, what it counts and its claim.
    fn description(self) -> [&'static str; 3] {
        match self {
            Self::Chain => {
                ["chain", "ledgers", "The lake has every ledger asked of it, and all hashes hold."]
            }
            Self::Census => ["census", "ledgers", "Each ledger's rows are those of the bucket."],
            Self::Parity => {
                ["parity", "ledgers", "The live and lake paths give the same input and rows."]
            }
            Self::Timestamps => {
                ["timestamps", "rows", "Each row has one time, which obeys its source's rule."]
            }
            Self::Recognition => {
                ["recognition", "events", "Every event of an admitted contract is understood."]
            }
            Self::Wasm => {
                ["wasm", "contracts", "Each admitted contract ran audited code, or has a warning."]
            }
            Self::Reconcile => ["reconcile", "rows", "The served tier equals a fresh derivation."],
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Gate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::ALL.iter().copied().find(|gate| gate.name() == text).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|gate| gate.name()).collect();
            ParseError::new(text, format!("one of {}", names.join(", ")))
        })
    }
}
