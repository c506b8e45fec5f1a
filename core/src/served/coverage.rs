use rangemap::RangeInclusiveMap;
use serde::Serialize;

use crate::{LedgerRange, LedgerSeq, RangeSet};

/// What a range of a source's rows was derived with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Stamp {
    /// The decoder's version.
    pub version: u32,
    /// The revision of the source's settings.
    pub revision: u32,
    /// The registry has changed since, in a way that can matter to the range.
    pub stale: bool,
}

/// The ledgers for which one source's rows are written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(RangeInclusiveMap<u32, Stamp>);

impl Coverage {
    pub fn stamp(&mut self, range: LedgerRange, stamp: Stamp) {
        self.0.insert(range.first().0..=range.last().0, stamp);
    }

    pub fn remove(&mut self, range: LedgerRange) {
        self.0.remove(range.first().0..=range.last().0);
    }

    pub fn mark_stale(&mut self, range: LedgerRange) {
        let overlap =
            |(covered, stamp): (LedgerRange, _)| Some((covered.intersection(range)?, stamp));
        for (overlap, stamp) in self.ranges().filter_map(overlap).collect::<Vec<_>>() {
            self.stamp(overlap, Stamp { stale: true, ..stamp });
        }
    }

    pub fn ranges(&self) -> impl Iterator<Item = (LedgerRange, Stamp)> + '_ {
        self.0.iter().filter_map(|(range, stamp)| {
            Some((LedgerRange::new(LedgerSeq(*range.start()), LedgerSeq(*range.end()))?, *stamp))
        })
    }

    /// Every ledger that has been written, stale or not.
    pub fn all(&self) -> RangeSet {
        self.ranges().map(|(range, _)| range).collect()
    }

    /// The ledgers that were written with this stamp.
    pub fn stamped(&self, wanted: Stamp) -> RangeSet {
        self.ranges().filter(|(_, stamp)| *stamp == wanted).map(|(range, _)| range).collect()
    }
}
