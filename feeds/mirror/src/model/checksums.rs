//! Finds where two sets of ids differ, in fixed memory and without ordering either.
//!
//! The source sorts ids by a collation that nothing here can reproduce. So each side sums the
//! hashes of its ids into buckets, and only ids in a bucket whose sums differ can be gone.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

/// One deletion among a million rows puts some 15 others under suspicion.
pub(crate) const BUCKETS: u64 = 1 << 16;
/// The same hash as [`IdChecksums::add`] takes.
pub(crate) const HASH_SQL: &str = "reinterpretAsUInt64(SHA256(id))";
/// So few deletions are ordinary, whatever their share of a small table.
const FEW: u64 = 10;

#[derive(Debug, Default)]
pub(crate) struct IdChecksums {
    sums: BTreeMap<u64, u64>,
    len: u64,
}

impl IdChecksums {
    pub(crate) fn add(&mut self, id: &str) {
        let hash = Sha256::digest(id).first_chunk().copied().map_or(0, u64::from_le_bytes);
        let sum = self.sums.entry(hash % BUCKETS).or_default();
        *sum = sum.wrapping_add(hash);
        self.len += 1;
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn agrees(&self, bucket: u64, sum: u64) -> bool {
        self.sums.get(&bucket) == Some(&sum)
    }
}

/// The most rows that may go before it looks less like deletion than like a broken source.
pub(crate) fn max_ordinary_deletions(held: u64, percent: u32) -> u64 {
    (held.saturating_mul(percent.into()) / 100).max(FEW)
}
