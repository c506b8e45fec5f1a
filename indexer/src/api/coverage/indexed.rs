//! The coverage of answers that are read through the lake's index, and so have no sources.

use std::collections::BTreeMap;

use ledgerproof_core::{LedgerRange, RangeSet, statement::GapReason};

use super::{Coverage, Reason};

impl Coverage {
    /// `ledgers` is `None` for a request between whose ends no ledger lies.
    pub(in crate::api) fn of_index(
        ledgers: Option<LedgerRange>,
        gaps: impl IntoIterator<Item = (GapReason, RangeSet)>,
    ) -> Self {
        let mut merged = BTreeMap::<_, RangeSet>::new();
        for (reason, ledgers) in gaps {
            merged.entry(Reason::from(reason)).or_default().extend(ledgers.ranges());
        }
        let mut coverage = Self {
            complete: false,
            ledgers: ledgers.map(Into::into),
            sources: Vec::new(),
            gaps: Vec::new(),
            state_checked: None,
        };
        for (reason, ledgers) in merged {
            coverage.add(reason, None, ledgers);
        }
        Self { complete: coverage.gaps.is_empty(), ..coverage }
    }
}

impl From<GapReason> for Reason {
    fn from(reason: GapReason) -> Self {
        match reason {
            GapReason::NotIndexed => Self::NotIndexed,
            GapReason::Unreadable | GapReason::NeedsMeta => Self::Unreadable,
            GapReason::Unbalanced => Self::Unbalanced,
            GapReason::UncheckedToken => Self::UncheckedToken,
            GapReason::UnreadToken => Self::UnreadToken,
        }
    }
}
