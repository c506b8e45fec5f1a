//! The summaries that keep a long history's status quick say what its rows say.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_ingest::{lake::Lake, served::Logged};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::support::{deployment::Deployment, story::range};

/// Rows of `ledgers` that link, unless `salt` differs between two calls.
async fn add_heads(stores: &Deployment, ledgers: LedgerRange, salt: &str) {
    let sql = format!(
        "INSERT INTO ledgers (ledger, hash, previous_hash, extractor_version) \
         SELECT number, SHA256('{salt}' || toString(number)), \
             SHA256('{salt}' || toString(number - 1)), 1 \
         FROM numbers({}, {})",
        ledgers.first(),
        ledgers.len(),
    );
    stores.lake_sql(&sql).await;
}

async fn held_and_broken(lake: &Lake) -> (RangeSet, Vec<LedgerSeq>) {
    let coverage = lake.coverage(&LedgerRange::ALL.into()).await.unwrap();
    (coverage.held, coverage.broken_links)
}

#[tokio::test]
async fn noted_runs_hide_no_lost_ledger_and_no_broken_link() {
    let stores = Deployment::lake_alone();
    let pipeline = stores.pipeline();
    let lake = pipeline.lake().unwrap();
    add_heads(&stores, range(94_000, 106_000), "").await;
    lake.store().note_runs().await.unwrap();
    let notes = stores.lake_sql("SELECT value FROM facts WHERE name = 'run' ORDER BY value").await;
    assert_eq!(notes, json!([["100000:106000:6001:1:1"], ["94000:99999:6000:0:1"]]));
    assert_eq!(held_and_broken(lake).await, (range(94_000, 106_000).into(), vec![]));

    // Another history on either side of the notes.
    add_heads(&stores, range(93_990, 93_999), "other").await;
    add_heads(&stores, range(106_001, 106_010), "other").await;
    let whole = RangeSet::from(range(93_990, 106_010));
    let broken = vec![LedgerSeq(94_000), LedgerSeq(106_001)];
    for _ in 0..2 {
        assert_eq!(held_and_broken(lake).await, (whole.clone(), broken.clone()));
        lake.store().note_runs().await.unwrap();
    }

    stores.lake_sql("ALTER TABLE ledgers DELETE WHERE ledger = 95000").await;
    assert_eq!(held_and_broken(lake).await.0, whole.difference(&range(95_000, 95_000).into()));

    // A replacement leaves as many rows as there were.
    lake.remove(&range(103_000, 103_000).into()).await.unwrap();
    add_heads(&stores, range(103_000, 103_000), "other").await;
    let broken = [94_000, 103_000, 103_001, 106_001].map(LedgerSeq);
    assert_eq!(held_and_broken(lake).await.1, broken);
}

#[tokio::test]
async fn the_logs_summary_equals_its_entries_from_any_position() {
    const ENTRIES: u32 = 40_000;
    let stores = Deployment::without_lake();
    let pipeline = stores.pipeline();
    let audit = pipeline.served().audit().unwrap();
    // A follower, and now and then a source that empties or rewrites earlier ledgers.
    let fill = format!(
        "INSERT INTO changes (first_ledger, last_ledger, sources, replaced, covered, pruned) \
         SELECT CASE WHEN is_rare THEN n / 2 ELSE n END, CASE WHEN is_rare THEN n / 2 + 700 ELSE n END, \
             CASE WHEN is_rare THEN '{{a}}' ELSE '{{a,b}}' END::text[], '{{}}', \
             NOT is_rare OR n % 3 = 0, n % 1013 = 0 \
         FROM generate_series(1, {ENTRIES}) AS series(n), LATERAL (SELECT n % 499 = 0 AS is_rare) rare \
         ORDER BY series.n"
    );
    stores.served_sql(&fill).await;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut positions = vec![0, 255, 256, 257, 16_383, 16_384, 39_990, 40_000, 50_000];
    positions.extend((0..4).map(|_| u64::from(random.random_range(0..ENTRIES))));
    let read_all = async || {
        let mut logs = Vec::<Logged>::new();
        for position in &positions {
            logs.push(audit.logged(*position).await.unwrap());
        }
        logs
    };
    let from_entries = read_all().await;
    assert!(from_entries[0].covered["a"].len() < from_entries[0].touched["a"].len());

    pipeline.served().store().refresh_rollups().await.unwrap();
    assert!(stores.count("changes_summary WHERE span = 16384").await > 0);
    assert_eq!(read_all().await, from_entries);

    // Only a reader of the whole log looks at entries that the summary has.
    stores.served_sql("DELETE FROM changes WHERE position = 20001").await;
    assert_eq!(audit.logged(0).await.unwrap(), from_entries[0]);
    assert!(!audit.whole_log().await.unwrap().touched["b"].contains(LedgerSeq(20_001)));
}
