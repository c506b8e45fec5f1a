//! Windows in the served tier: rivals, readers, interruptions and failing sources.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{
    FutureExt,
    future::{abortable, select},
};
use ledgerproof_containers::testing::eventually_async;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet,
    served::{ServedRow, ServedTable},
};
use ledgerproof_fixtures::Chain;
use ledgerproof_ingest::{Error, Rebuild};
use ledgerproof_services::Store;
use ledgerproof_services::Transient;

use crate::support::{
    deployment::{Deployment, clean, ingest_from, ingest_of, rebuild, windows_of},
    layer::{Call, Cut, Layer, OldRelease, Outage, Pause, Result, Tx},
    story::{self, range},
};

/// A writer of the same version whose rows have other keys, so that no constraint stops it.
struct Rekeyed;

#[async_trait]
impl Layer for Rekeyed {
    async fn insert_rows(&self, tx: &mut Tx, to: ServedTable, rows: &[&ServedRow]) -> Result<()> {
        OldRelease { flaw: OldRelease::wrong_key }.insert_rows(tx, to, rows).await
    }
}

#[tokio::test]
async fn rival_overlapping_windows_leave_one_set_of_rows_whatever_the_default_isolation() {
    let stores = Deployment::without_lake();
    let database = stores.served_sql("SELECT current_database()::text").await[0][0].clone();
    let strict = "SET default_transaction_isolation = 'repeatable read'";
    stores.served_sql(&format!("ALTER DATABASE {database} {strict}")).await;
    stores.ingest(range(120, 120)).await;

    let pause = Pause::before("log_change");
    let first = stores.connect().through(pause.clone()).through(Arc::new(Rekeyed));
    let first = first.pipeline(windows_of(500));
    let part = ingest_of(range(123, 125));
    let whole = ingest_of(story::whole());
    let second = stores.connect().pipeline(windows_of(1_000));
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    let rival = async {
        let mut ingest = Box::pin(second.ingest(&whole));
        let waits = eventually_async("the rival waits", async || stores.count(waiting).await > 0);
        pause.during(select(&mut ingest, Box::pin(waits)).map(drop)).await;
        ingest.await
    };
    let (first, second) = tokio::join!(first.ingest(&part), rival);
    clean(first.unwrap());
    clean(second.unwrap());
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn connections_that_the_server_closed_fail_no_later_work() {
    let stores = Deployment::without_lake();
    let pipeline = stores.pipeline();
    // While it is held, nothing uses its connection and finds that dead.
    let _lease = pipeline.served().store().lease("earlier work").await.unwrap();
    let close = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity \
        WHERE datname = current_database() AND application_name LIKE 'ledgerproof%' \
        AND pid <> pg_backend_pid()";
    stores.served_sql(close).await;
    clean(pipeline.ingest(&ingest_of(story::whole())).await.unwrap());
}

/// Counts trades from outside after each of a writer's statements.
struct Onlooker {
    stores: Arc<Deployment>,
    counts: Mutex<Vec<u64>>,
}

#[async_trait]
impl Layer for Onlooker {
    async fn after(&self, call: Call) -> Result<()> {
        if ["delete_rows", "insert_rows", "put_coverage", "commit"].contains(&call.name) {
            let count = self.stores.count("trades").await;
            self.counts.lock().unwrap().push(count);
        }
        Ok(())
    }
}

#[tokio::test]
async fn readers_never_see_a_window_empty_or_doubled_during_a_rebuild() {
    let stores = Arc::new(Deployment::new());
    clean(stores.through(Arc::new(Rekeyed)).ingest(&ingest_of(story::whole())).await.unwrap());
    let onlooker = Arc::new(Onlooker { stores: stores.clone(), counts: Mutex::default() });
    let all = Rebuild::new(story::SOURCES.map(String::from).into(), LedgerRange::ALL);
    clean(rebuild(&stores.through(onlooker.clone()), &all).await.unwrap());
    let counts = onlooker.counts.lock().unwrap().clone();
    assert!(counts.len() >= 12 && counts.iter().all(|count| *count == 10), "{counts:?}");
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn interrupted_rebuild_resumes_and_a_finished_one_starts_afresh() {
    let stores = Deployment::new();
    stores.ingest(story::whole()).await;
    stores.served_sql("UPDATE trades SET sold_amount = 1 WHERE source = 'sdex'").await;
    let sdex = Rebuild::new(vec!["sdex".into()], LedgerRange::ALL);
    let mut plan = stores.pipeline().plan_rebuild(&sdex).await.unwrap();
    stores.pipeline().preview(&sdex, &mut plan).await.unwrap();
    assert_eq!(
        (plan.sources[0].added, plan.sources[0].removed, plan.sources[0].changed),
        (0, 0, 3)
    );

    // One commit marks the range, and the next is the first window's.
    rebuild(&stores.through(Cut::after(2, "commit")), &sdex).await.unwrap_err();
    assert_eq!(stores.count("trades WHERE sold_amount = 1").await, 2);
    for expected in [range(124, 131), story::whole()] {
        let report = clean(rebuild(&stores.pipeline(), &sdex).await.unwrap());
        assert_eq!(report.rederived, expected.into());
    }
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn failing_source_stalls_only_itself_and_then_catches_up() {
    let stores = Deployment::without_lake();
    stores.served_sql("ALTER TABLE oracle_updates ADD CONSTRAINT low CHECK (price < 20)").await;
    let report = stores.pipeline().ingest(&ingest_of(story::whole())).await.unwrap();
    assert_eq!(report.failed_sources.keys().collect::<Vec<_>>(), ["reflector"]);
    assert!(report.failed_sources["reflector"].contains("\"low\""), "{report:?}");
    let state = stores.pipeline().served().state().await.unwrap();
    assert_eq!(state.fresh("reflector"), range(120, 127).into());
    assert_eq!(state.fresh("soroswap"), story::whole().into());

    stores.served_sql("ALTER TABLE oracle_updates DROP CONSTRAINT low").await;
    stores.ingest(story::whole()).await;
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn each_store_resumes_from_its_own_ranges_not_from_its_highest_ledger() {
    let stores = Deployment::new();
    let whole = ingest_of(story::whole());
    stores.ingest(range(131, 131)).await;
    stores.through(Cut::after(0, "ledgers")).ingest(&ingest_of(range(120, 125))).await.unwrap_err();
    stores.through(Cut::after(1, "commit")).ingest(&whole).await.unwrap_err();
    let error = stores.through(Outage::of(Store::Lake)).ingest(&whole).await.unwrap_err();
    assert!(error.is_transient(), "{error}");
    stores.ingest(story::whole()).await;
    stores.assert_holds_the_story().await;
    assert_eq!(stores.ingest(story::whole()).await.ingested, RangeSet::new());
}

#[tokio::test]
async fn leased_window_is_left_to_its_holder_and_taken_over_when_it_dies() {
    let stores = Deployment::without_lake();
    let whole = ingest_of(story::whole());
    stores.ingest(range(120, 120)).await;
    let pause = Pause::before("prepare");
    let holder = stores.through(pause.clone());
    let first_window = ingest_of(range(121, 123));
    let (holder, killer) = abortable(Box::pin(holder.ingest(&first_window)));
    let take_over = async {
        let pipeline = stores.pipeline();
        let covered = async || pipeline.served().state().await.unwrap().covered("sdex");
        let kill = async {
            eventually_async("the rest is done", async || covered().await.len() > 8).await;
            assert_eq!(covered().await, vec![range(120, 120), range(124, 131)].into());
            killer.abort();
        };
        tokio::join!(pipeline.ingest(&whole), kill).0
    };
    let ((), report) = tokio::join!(async { drop(holder.await) }, pause.during(take_over));
    clean(report.unwrap());
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn ledger_that_the_bucket_lacks_is_named_and_the_rest_is_stored() {
    let stores = Deployment::without_lake();
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(3));
    let from_two = ingest_from(&[chain.close([]), chain.close([])], range(2, 4));
    let report = stores.pipeline().ingest(&from_two).await.unwrap();
    assert_eq!((report.missing, report.ingested), (range(2, 2).into(), range(3, 4).into()));

    let mut reset = Chain::new(&Network::generated(), LedgerSeq(5));
    let error = stores.pipeline().ingest(&ingest_from(&[reset.close([])], range(5, 5))).await;
    assert!(matches!(error, Err(Error::Contradiction { store: Store::Served, .. })), "{error:?}");
    assert_eq!(stores.count("ledgers").await, 2);
}
