//! A follower with nothing to do seldom lists its bucket, and still finds what arrives late.

use std::{sync::Arc, time::Duration};

use ledgerproof_core::{LedgerRange, Network, RangeSet};
use ledgerproof_ingest::{Follow, Ingest};
use tokio::time::sleep;

use crate::support::{
    deployment::without_threads,
    memory::{self, MemoryBucket, objects},
    story,
};

/// Follows `early` for half an hour, and then the whole chain. Counts ten idle minutes' listings.
async fn idle_listings(early: MemoryBucket, per_batch: u32, asked: Option<LedgerRange>) -> usize {
    let bucket = Arc::new(early);
    let pipeline = memory::connect(true).pipeline(without_threads());
    let ledgers = RangeSet::from_iter(asked);
    let mut follow = Follow::new(Ingest::new(bucket.clone(), Network::generated(), ledgers));
    follow.poll_interval = Duration::from_secs(5);
    if asked.is_none() {
        follow.fill_all_of = vec![bucket.clone()];
    }
    let watch = async {
        sleep(Duration::from_mins(20)).await;
        let before = bucket.listings();
        sleep(Duration::from_mins(10)).await;
        let listings = bucket.listings() - before;
        for object in objects(&story::LEDGERS, per_batch) {
            bucket.put(object);
        }
        sleep(Duration::from_mins(11)).await;
        let covered = pipeline.served().state().await.unwrap().covered_by_any();
        assert_eq!(covered, story::whole().into());
        pipeline.stop();
        listings
    };
    let (followed, listings) = tokio::join!(Box::pin(pipeline.follow(&follow)), watch);
    followed.unwrap();
    listings
}

fn with_a_hole() -> MemoryBucket {
    let mut stored = objects(&story::LEDGERS, 1);
    stored.drain(4..6);
    MemoryBucket::holding(stored)
}

#[tokio::test(start_paused = true)]
async fn a_hole_is_seldom_looked_for_whether_or_not_it_was_asked_for() {
    for asked in [Some(story::whole()), None] {
        let listings = idle_listings(with_a_hole(), 1, asked).await;
        assert!((1..=5).contains(&listings), "{asked:?}: {listings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_not_full_is_seldom_read_again() {
    let early = &story::LEDGERS[..10];
    let asked = story::whole().chunks(10).next();
    let listings = idle_listings(MemoryBucket::holding(objects(early, 8)), 8, asked).await;
    assert!((1..=5).contains(&listings), "{listings}");
}
