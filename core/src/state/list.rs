//! The list's hash, and which ledgers its newest buckets hold.

use crate::{Hash, LedgerRange, LedgerSeq};

/// Before it, a merge dropped the keys that newer buckets had too, so that a bucket is not the net
/// changes of any ledgers.
pub const FIRST_FOLDED_PROTOCOL: u32 = 12;

/// How many ledgers before a checkpoint each of its top six buckets begins and ends.
const TOP_SPANS: [(u32, u32); 6] = [(1, 0), (3, 2), (11, 4), (19, 12), (51, 20), (83, 52)];

/// A header's `bucketListHash`, from each level's `curr` and `snap`. The hot archive counts from
/// protocol 23.
pub fn bucket_list_hash(live: &[[Hash; 2]], hot_archive: Option<&[[Hash; 2]]>) -> Hash {
    let of_list = |levels: &[[Hash; 2]]| {
        Hash::of(levels.iter().map(|level| Hash::of(level.map(|bucket| bucket.0)).0))
    };
    let live = of_list(live);
    hot_archive.map_or(live, |hot| Hash::of([live.0, of_list(hot).0]))
}

/// The ledgers whose net changes are a checkpoint's `curr0`, `snap0`, … `snap2`. The first
/// checkpoint has no sixth span, since that bucket holds the genesis ledger.
pub fn top_spans(checkpoint: LedgerSeq) -> impl Iterator<Item = LedgerRange> {
    let before = move |ledgers| checkpoint.0.checked_sub(ledgers).map(LedgerSeq);
    TOP_SPANS
        .into_iter()
        .map_while(move |(first, last)| LedgerRange::new(before(first)?, before(last)?))
}
