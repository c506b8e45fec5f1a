//! Rows reduced to a count and a digest for each block, whatever order they come in.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;

use crate::normalise::{DIFFERS, JsonRow};

/// The clock at ingest, which no file can vouch for.
const BOOKKEEPING: [&str; 2] = ["ingest_ts", "first_seen_at"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct BlockDigest {
    pub(super) rows: i64,
    pub(super) digest: u128,
    /// The sum of `event_count`, in `block_info`.
    pub(super) events: i64,
}

/// One file's rows in one table. An hour has about 56,000 blocks.
#[derive(Default)]
pub(super) struct BlockDigests(BTreeMap<Option<i64>, BlockDigest>);

impl BlockDigests {
    /// A line that differs from a stored block is judged against that block, and not counted here.
    pub(super) fn add(&mut self, batch: &RecordBatch) {
        for row in JsonRow::all(batch).filter(|row| row.text("reason") != Some(DIFFERS)) {
            let digests = self.0.entry(row.integer("block_number")).or_default();
            digests.rows += 1;
            digests.digest = digests.digest.wrapping_add(row.without(&BOOKKEEPING).digest());
            digests.events = digests.events.saturating_add(row.integer("event_count").unwrap_or(0));
        }
    }

    pub(super) fn rows(&self) -> u64 {
        self.0.values().map(|digests| digests.rows.unsigned_abs()).sum()
    }

    /// Each block of either, with this one's tally and the other's.
    pub(super) fn beside(&self, other: &Self) -> Vec<(Option<i64>, BlockDigest, BlockDigest)> {
        let blocks: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        let of = |digests: &Self, block| digests.0.get(block).copied().unwrap_or_default();
        blocks.into_iter().map(|block| (*block, of(self, block), of(other, block))).collect()
    }
}
