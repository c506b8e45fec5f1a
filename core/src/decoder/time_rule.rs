use std::fmt;

use serde::Serialize;

use crate::Timestamp;

/// How an oracle's `published_at` relates to the close of its ledger: it is the oracle's own time
/// if that is plausible, and else the close time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct TimeRule {
    /// The most that a plausible time lies after the close.
    pub max_ahead_seconds: u32,
}

impl TimeRule {
    /// September 2001. An earlier time is in the wrong unit, or was never set.
    const EARLIEST_MILLIS: u64 = 1_000_000_000_000;

    pub(crate) const WITHIN_A_DAY: Self = Self { max_ahead_seconds: 24 * 60 * 60 };

    /// Whether a row with these two times obeys the rule.
    pub fn allows(self, published_at: Timestamp, closed_at: Timestamp) -> bool {
        published_at == closed_at
            || self.finds_plausible(published_at.millis().unsigned_abs(), closed_at)
    }

    pub(crate) fn finds_plausible(self, millis: u64, closed_at: Timestamp) -> bool {
        let latest = closed_at.millis().unsigned_abs() + u64::from(self.max_ahead_seconds) * 1_000;
        (Self::EARLIEST_MILLIS..=latest).contains(&millis)
    }

    pub(crate) fn published_at(self, millis: u64, closed_at: Timestamp) -> Timestamp {
        let is_plausible = self.finds_plausible(millis, closed_at);
        if is_plausible { Timestamp::from_millis(millis) } else { closed_at }
    }
}

impl fmt::Display for TimeRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the oracle's own time if it lies between {} and {} seconds after the ledger's close, \
             and else the close time",
            Timestamp::from_millis(Self::EARLIEST_MILLIS),
            self.max_ahead_seconds,
        )
    }
}
