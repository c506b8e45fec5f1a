//! What the lake knows about itself, and what follows from it for each ledger.

use std::{fmt, str::FromStr};

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet};
use serde::{Deserialize, Serialize};

/// What the lake keeps of a ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LakeKeep {
    /// The index, and the body: transactions, operations, events and entry changes.
    #[default]
    All,
    /// The `ledgers` row, the transactions' hashes and the addresses that it mentions.
    Index,
}

impl fmt::Display for LakeKeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::All => "all",
            Self::Index => "index",
        })
    }
}

impl FromStr for LakeKeep {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            "index" => Ok(Self::Index),
            _ => Err("expected all or index; for how long to keep the lake, use --keep-lake"),
        }
    }
}

/// A ledger below which something is pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Floor {
    Bodies,
    /// Release 0.1.0 pruned the `ledgers` rows too, and had no index to keep.
    Index,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LakeFacts {
    pub network: Option<Network>,
    /// What it keeps of the ledgers that it is given.
    pub keep: LakeKeep,
    /// Bodies below this ledger are pruned. It is never below `index_floor`.
    pub floor: Option<LedgerSeq>,
    /// Nothing is kept below this ledger.
    pub index_floor: Option<LedgerSeq>,
    /// The ledgers that it was asked to hold.
    pub requested: RangeSet,
    /// The ledgers that have all their entries in the index.
    pub indexed: RangeSet,
    /// Those of `indexed` whose bodies were written, pruned since or not.
    pub with_bodies: RangeSet,
}

impl LakeFacts {
    /// The ledgers whose bodies retention lets the lake hold.
    pub fn kept(&self) -> LedgerRange {
        self.floor.map_or(LedgerRange::ALL, LedgerRange::starting_at)
    }

    /// The ledgers that the lake may hold at all.
    pub fn indexable(&self) -> LedgerRange {
        self.index_floor.map_or(LedgerRange::ALL, LedgerRange::starting_at)
    }

    /// The ledgers that are to have bodies, if they are stored.
    pub fn bodies_due(&self) -> RangeSet {
        match self.keep {
            LakeKeep::All => self.kept().into(),
            LakeKeep::Index => RangeSet::new(),
        }
    }

    /// Where a `ledgers` row stands without its body.
    pub fn index_only(&self) -> RangeSet {
        let pruned = RangeSet::from(LedgerRange::ALL).difference(&self.kept().into());
        self.indexed.difference(&self.with_bodies).union(&pruned)
    }

    /// The ledgers that a write gives bodies, where `stored` have `ledgers` rows already. One that
    /// has its body keeps it, whatever the setting.
    pub(super) fn bodies_to_write(&self, stored: &RangeSet) -> RangeSet {
        let whole = stored.union(&self.with_bodies).difference(&self.index_only());
        whole.union(&self.bodies_due())
    }
}
