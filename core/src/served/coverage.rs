use rangemap::RangeInclusiveMap;
use serde::Serialize;

use crate::{LedgerRange, LedgerSeq, RangeSet};

/// What a range of a source's rows was derived with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Stamp {
    /// The decoder's version.
    pub version: u32,
    /// The revision of the source's settings, from 1. See [`Stamp::narrowed`] for 0.
    pub revision: u32,
    /// The registry has changed since, in a way that can matter to the range.
    pub stale: bool,
}

impl Stamp {
    /// What a command leaves that was asked to narrow the settings. Only under this stamp may
    /// deriving again delete the rows of an asset or a contract that the settings do not name.
    #[must_use]
    pub fn narrowed(self) -> Self {
        Self { revision: 0, stale: true, ..self }
    }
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
        self.restamp(range, |stamp| Stamp { stale: true, ..stamp });
    }

    pub fn mark_narrowed(&mut self, range: LedgerRange) {
        self.restamp(range, Stamp::narrowed);
    }

    fn restamp(&mut self, range: LedgerRange, change: fn(Stamp) -> Stamp) {
        let overlap =
            |(covered, stamp): (LedgerRange, _)| Some((covered.intersection(range)?, stamp));
        for (overlap, stamp) in self.ranges().filter_map(overlap).collect::<Vec<_>>() {
            self.stamp(overlap, change(stamp));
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

    /// The ledgers whose stamp is [narrowed](Stamp::narrowed).
    pub fn narrowed(&self) -> RangeSet {
        let narrowed = self.ranges().filter(|(_, stamp)| *stamp == stamp.narrowed());
        narrowed.map(|(range, _)| range).collect()
    }

    /// The ledgers that were written with this stamp.
    pub fn stamped(&self, wanted: Stamp) -> RangeSet {
        self.ranges().filter(|(_, stamp)| *stamp == wanted).map(|(range, _)| range).collect()
    }
}
