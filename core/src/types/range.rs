use std::{fmt, num::ParseIntError, str::FromStr};

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

/// A ledger's sequence number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LedgerSeq(pub u32);

impl LedgerSeq {
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }

    pub fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }
}

impl fmt::Display for LedgerSeq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for LedgerSeq {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

/// Consecutive ledgers, both ends included. Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Ends")]
pub struct LedgerRange {
    first: LedgerSeq,
    last: LedgerSeq,
}

#[derive(Deserialize)]
struct Ends {
    first: LedgerSeq,
    last: LedgerSeq,
}

impl TryFrom<Ends> for LedgerRange {
    type Error = &'static str;

    fn try_from(Ends { first, last }: Ends) -> Result<Self, Self::Error> {
        Self::new(first, last).ok_or("a range ends before it begins")
    }
}

#[allow(clippy::len_without_is_empty, reason = "a range is never empty")]
impl LedgerRange {
    pub const ALL: Self = Self { first: LedgerSeq(0), last: LedgerSeq(u32::MAX) };

    pub fn new(first: LedgerSeq, last: LedgerSeq) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }

    pub fn single(ledger: LedgerSeq) -> Self {
        Self { first: ledger, last: ledger }
    }

    /// This ledger and all that follow.
    pub fn starting_at(first: LedgerSeq) -> Self {
        Self { first, ..Self::ALL }
    }

    pub fn first(self) -> LedgerSeq {
        self.first
    }

    pub fn last(self) -> LedgerSeq {
        self.last
    }

    pub fn len(self) -> u64 {
        u64::from(self.last.0 - self.first.0) + 1
    }

    pub fn contains(self, ledger: LedgerSeq) -> bool {
        (self.first..=self.last).contains(&ledger)
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        Self::new(self.first.max(other.first), self.last.min(other.last))
    }

    /// The smallest range that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// The range with the ledger before it and the ledger after it.
    pub fn with_neighbours(self) -> Self {
        Self {
            first: self.first.previous().unwrap_or(self.first),
            last: self.last.next().unwrap_or(self.last),
        }
    }

    /// What is left of the range beyond `ledger`.
    pub fn after(self, ledger: LedgerSeq) -> Option<Self> {
        self.intersection(Self::starting_at(ledger.next()?))
    }

    pub fn ledgers(self) -> impl DoubleEndedIterator<Item = LedgerSeq> {
        (self.first.0..=self.last.0).map(LedgerSeq)
    }

    /// Cuts the range at every multiple of `size`.
    pub fn chunks(self, size: u32) -> impl Iterator<Item = Self> {
        let size = size.max(1);
        let chunk_from = move |first: LedgerSeq| {
            let end = (first.0 - first.0 % size).saturating_add(size - 1);
            Self::new(first, LedgerSeq(end).min(self.last))
        };
        std::iter::successors(chunk_from(self.first), move |chunk| chunk_from(chunk.last.next()?))
    }
}

impl fmt::Display for LedgerRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            self.first.fmt(f)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

/// A set of ledgers, held as ascending ranges that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<LedgerRange>", into = "Vec<LedgerRange>")]
pub struct RangeSet(RangeInclusiveSet<u32>);

impl RangeSet {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn insert(&mut self, range: LedgerRange) {
        self.0.insert(range.first.0..=range.last.0);
    }

    pub fn remove(&mut self, range: LedgerRange) {
        self.0.remove(range.first.0..=range.last.0);
    }

    pub fn contains(&self, ledger: LedgerSeq) -> bool {
        self.0.contains(&ledger.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number of ledgers.
    pub fn len(&self) -> u64 {
        self.ranges().map(LedgerRange::len).sum()
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = LedgerRange> + '_ {
        self.0.iter().map(|range| LedgerRange {
            first: LedgerSeq(*range.start()),
            last: LedgerSeq(*range.end()),
        })
    }

    pub fn ledgers(&self) -> impl DoubleEndedIterator<Item = LedgerSeq> + '_ {
        self.ranges().flat_map(LedgerRange::ledgers)
    }

    /// From the first ledger to the last, gaps included.
    pub fn span(&self) -> Option<LedgerRange> {
        Some(self.ranges().next()?.hull(self.ranges().next_back()?))
    }

    pub fn union(&self, other: &Self) -> Self {
        self.ranges().chain(other.ranges()).collect()
    }

    pub fn difference(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        other.ranges().for_each(|range| rest.remove(range));
        rest
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.difference(&self.difference(other))
    }

    pub fn within(&self, bounds: LedgerRange) -> Self {
        self.ranges().filter_map(|range| range.intersection(bounds)).collect()
    }
}

impl Extend<LedgerRange> for RangeSet {
    fn extend<I: IntoIterator<Item = LedgerRange>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<LedgerRange> for RangeSet {
    fn from_iter<I: IntoIterator<Item = LedgerRange>>(ranges: I) -> Self {
        let mut set = Self::new();
        set.extend(ranges);
        set
    }
}

impl FromIterator<LedgerSeq> for RangeSet {
    fn from_iter<I: IntoIterator<Item = LedgerSeq>>(ledgers: I) -> Self {
        ledgers.into_iter().map(LedgerRange::single).collect()
    }
}

impl From<LedgerRange> for RangeSet {
    fn from(range: LedgerRange) -> Self {
        [range].into_iter().collect()
    }
}

impl From<Vec<LedgerRange>> for RangeSet {
    fn from(ranges: Vec<LedgerRange>) -> Self {
        ranges.into_iter().collect()
    }
}

impl From<RangeSet> for Vec<LedgerRange> {
    fn from(set: RangeSet) -> Self {
        set.ranges().collect()
    }
}

/// Lists the ranges. A precision, as in `{:.5}`, lists that many and counts the rest.
impl fmt::Display for RangeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        let shown = f.precision().unwrap_or(usize::MAX);
        let listed: Vec<_> = self.ranges().take(shown).map(|range| range.to_string()).collect();
        f.write_str(&listed.join(", "))?;
        match self.0.len() - listed.len() {
            0 => Ok(()),
            rest => write!(f, " and {rest} more"),
        }
    }
}
