//! The rollups follow the rows, whatever happens to those and in whatever order.

use futures::future::join_all;
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_fixtures::{Generator, Plan};
use ledgerproof_ingest::Floors;
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::{Tier, range};

/// A generated chain's eleventh ledger begins a minute, an hour and a day.
const FIRST: u32 = 1_024;
const MIDNIGHT: u32 = FIRST + 10;
const LAST: u32 = FIRST + 39;

async fn empty() -> Tier {
    let plan = Plan { first: LedgerSeq(FIRST), ledgers: LAST - FIRST + 1, ..Plan::default() };
    Tier::beside(&Generator::new(&plan).unwrap().collect::<Vec<_>>()).await
}

async fn holding(ledgers: LedgerRange) -> Tier {
    let tier = empty().await;
    tier.ingest(ledgers).await;
    tier
}

async fn sources(tier: &Tier) -> Vec<String> {
    tier.sql("SELECT source FROM trades UNION SELECT source FROM oracle_updates").await
}

#[tokio::test(flavor = "multi_thread")]
async fn late_windows_and_rival_refreshers_end_in_the_same_digest() {
    let plain = holding(range(FIRST, LAST)).await;
    let (candles, prices) = plain.check().await;
    assert!(candles > 20 && prices > 3, "{candles} candles, {prices} prices");

    let tier = empty().await;
    let mut windows = range(FIRST, LAST).chunks(5).collect::<Vec<_>>();
    windows.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
    for together in windows.chunks(3) {
        join_all(together.iter().map(|window| tier.ingest(*window))).await;
        tier.check().await;
    }
    let digest = tier.digest(LedgerRange::ALL).await;
    assert_eq!(digest, plain.digest(LedgerRange::ALL).await);
    let rows = |table| digest.served.iter().find(|it| it.table == table).unwrap().rows;
    assert_eq!((rows("candles"), rows("latest_prices")), (candles as u64, prices as u64));
}

#[tokio::test(flavor = "multi_thread")]
async fn purged_rows_leave_nothing_behind() {
    let tier = holding(range(FIRST, LAST)).await;
    let sources = sources(&tier).await;
    let mut counts = Vec::new();
    for ledgers in [range(LAST - 20, LAST), range(FIRST + 3, MIDNIGHT + 2), LedgerRange::ALL] {
        for source in &sources {
            tier.pipeline().served().discard(source, ledgers).await.unwrap();
        }
        tier.refresh().await;
        counts.push(tier.check().await);
    }
    assert!(counts[0].1 > 0, "prices fall back to earlier updates");
    assert_eq!(counts[2], (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mark_that_commits_after_a_later_one_was_drained_is_not_lost() {
    let tier = holding(range(FIRST, LAST)).await;
    let store = tier.pipeline().served().store();
    let sources = sources(&tier).await;
    let mut slow = store.begin().await.unwrap();
    slow.delete_rows(&sources, range(MIDNIGHT, MIDNIGHT + 4), None).await.unwrap();
    let mut quick = store.begin().await.unwrap();
    quick.delete_rows(&sources, range(MIDNIGHT + 5, MIDNIGHT + 8), None).await.unwrap();
    quick.commit().await.unwrap();
    tier.refresh().await;
    tier.check().await;
    slow.commit().await.unwrap();
    tier.refresh().await;
    tier.check().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn more_marks_than_a_batch_are_all_drained() {
    let tier = holding(range(FIRST, LAST)).await;
    let pad = "INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger) \
               SELECT 'sdex', 'a', 'b', 'epoch', 1, 1 FROM generate_series(1, 19995)";
    tier.sql(pad).await;
    tier.pipeline().served().discard("sdex", range(FIRST + 3, LAST - 3)).await.unwrap();
    tier.refresh().await;
    tier.check().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_leaves_the_rollups_of_the_rows_that_stay() {
    let tier = holding(range(FIRST, LAST)).await;
    let mut before = tier.check().await;
    for floor in [MIDNIGHT, LAST - 2] {
        tier.pipeline()
            .pruner()
            .prune(Floors { lake: None, served: Some(LedgerSeq(floor)) })
            .await
            .unwrap();
        let after = tier.check().await;
        assert!(0 < after.0 && after.0 < before.0, "{before:?} became {after:?}");
        before = after;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_digest_of_a_range_does_not_depend_on_later_ledgers() {
    let part = range(FIRST, MIDNIGHT + 17);
    let digest = holding(part).await.digest(part).await;
    assert_eq!(digest, holding(range(FIRST, LAST)).await.digest(part).await);
    assert!(digest.served.iter().any(|it| it.table == "candles" && it.rows > 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_latest_price_is_the_one_published_last_not_the_one_relayed_last() {
    let tier = holding(range(FIRST, LAST)).await;
    let postdate = "UPDATE oracle_updates SET published_at = '2030-01-01Z' \
                    WHERE id = (SELECT min(id) FROM oracle_updates) RETURNING id";
    let id = tier.sql(postdate).await;
    tier.pipeline()
        .served()
        .mend_rollups(&LedgerRange::ALL.into(), &RangeSet::new())
        .await
        .unwrap();
    tier.check().await;
    assert_eq!(tier.sql("SELECT min(id) FROM latest_prices").await, id);
}
