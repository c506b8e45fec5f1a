//! The gates. Each declares what it needs in a [`GateSpec`], and implements the hooks of [`Check`]
//! that the one shared pass calls. Nothing outside this folder names a particular gate.

use std::{fmt, str::FromStr};

use crate::{OptionError, check::GateSpec};

/// Declares each module and lists its `GATE`, so that no gate can be written and then left out.
macro_rules! gates {
    ($($name:ident,)*) => {
        $(mod $name;)*
        const GATES: &[GateSpec] = &[$($name::GATE),*];
    };
}

// In the order in which they run and are reported.
gates! {
    chain,
    census,
    balances,
    parity,
    timestamps,
    recognition,
    wasm,
    reconcile,
    state,
}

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
