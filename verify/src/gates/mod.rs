//! The gates. Each declares what it needs in a [`GateSpec`], and implements the hooks of [`Check`]
//! that the one shared pass calls. Nothing outside this folder names a particular gate.

mod census;
mod chain;
mod parity;
mod recognition;
mod reconcile;
mod timestamps;
mod wasm;

use std::{fmt, str::FromStr};

use crate::{OptionError, check::GateSpec};

/// In the order in which they run and are reported.
const GATES: &[GateSpec] = &[
    chain::GATE,
    census::GATE,
    parity::GATE,
    timestamps::GATE,
    recognition::GATE,
    wasm::GATE,
    reconcile::GATE,
];

/// One check of the verifier. It parses from its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gate(usize);

impl Gate {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..GATES.len()).map(Self)
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// Every gate's name, separated by commas.
    pub fn names() -> String {
        Self::all().map(Self::name).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn spec(self) -> &'static GateSpec {
        &GATES[self.0]
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Gate {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        let found = Self::all().find(|gate| gate.name() == text);
        found.ok_or_else(|| OptionError::new(text, format!("one of {}", Self::names())))
    }
}
