//! Following a growing bucket.

use std::{sync::Arc, time::Duration};

use ledgerproof_containers::testing::eventually_async;
use ledgerproof_core::{LedgerRange, Limits, Network, RangeSet};
use ledgerproof_fixtures::Chain;
use ledgerproof_ingest::{Follow, Ingest, Pipeline, Rebuild, served::SettingsChange};
use ledgerproof_services::Store;

use crate::support::{
    deployment::{Deployment, clean, ingest_from, ingest_of, rebuild, without_threads},
    layer::{Connections, Cut, Outage, Pause},
    memory::{self, MemoryBucket, objects},
    story::{self, range},
};

/// A bucket that has the story's first ledgers, and is given more.
struct Export(Arc<MemoryBucket>);

impl Export {
    fn through(last: u32) -> Self {
        let export = Self(Arc::default());
        export.reach(last);
        export
    }

    fn reach(&self, last: u32) {
        let all = objects(&story::LEDGERS, 1).into_iter();
        all.filter(|it| it.0.ledgers.last().0 <= last).for_each(|object| self.0.put(object));
    }

    /// Follows, with `history` to fill, until `meanwhile` is done.
    async fn follow(&self, pipeline: &Pipeline, history: LedgerRange, meanwhile: impl Future) {
        let mut ingest = Ingest::new(self.0.clone(), Network::generated(), history.into());
        ingest.settings = story::only(&story::SOURCES);
        let mut follow = Follow::new(ingest);
        follow.poll_interval = Duration::from_millis(20);
        let stop = async {
            Box::pin(meanwhile).await;
            pipeline.stop();
        };
        tokio::join!(async { Box::pin(pipeline.follow(&follow)).await.unwrap() }, stop);
    }
}

async fn holds(stores: &Pipeline, store: Store, ledgers: LedgerRange) {
    let wanted = RangeSet::from(ledgers);
    let held = async || match store {
        Store::Lake => stores.lake().unwrap().coverage(&wanted).await.unwrap().current(),
        Store::Served => stores.served().state().await.unwrap().fresh("soroswap").within(ledgers),
    };
    eventually_async(&format!("{store} holds {ledgers}"), async || held().await == wanted).await;
}

async fn check_independence(down: Store, up: Store) {
    let stores = Deployment::new();
    let export = Export::through(123);
    let outage = Outage::of(down);
    let follower = stores.through(outage.clone());
    let observer = stores.pipeline();
    let meanwhile = async {
        holds(&observer, up, range(123, 123)).await;
        export.reach(131);
        holds(&observer, up, range(123, 131)).await;
        let progress = follower.progress().snapshot();
        assert_eq!(
            (progress.lake_down, progress.served_down),
            (up != Store::Lake, up == Store::Lake)
        );
        outage.end();
        holds(&observer, down, story::whole()).await;
        holds(&observer, up, story::whole()).await;
    };
    export.follow(&follower, range(120, 123), meanwhile).await;
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn served_tier_keeps_up_while_the_lake_is_down_and_the_lake_catches_up_unaided() {
    check_independence(Store::Lake, Store::Served).await;
}

#[tokio::test]
async fn lake_keeps_up_while_the_served_tier_is_down_and_it_catches_up_unaided() {
    check_independence(Store::Served, Store::Lake).await;
}

/// Runs a follower that gets only the tip into the served tier, and then one that is told only of
/// the tip, as a restart with no range is.
async fn check_restart(stores: Connections, first_run: Pipeline) {
    let export = Export::through(127);
    let observer = stores.clone().pipeline(without_threads());
    export
        .follow(&first_run, range(120, 127), holds(&observer, Store::Served, range(127, 127)))
        .await;
    assert_eq!(observer.served().state().await.unwrap().covered_by_any(), range(127, 127).into());

    export.reach(131);
    let resumed = range(observer.requests().newest().await.unwrap().unwrap().0, 131);
    let caught_up = async {
        holds(&observer, Store::Served, story::whole()).await;
        if observer.lake().is_some() {
            holds(&observer, Store::Lake, story::whole()).await;
        }
    };
    export.follow(&stores.pipeline(without_threads()), resumed, caught_up).await;
}

#[tokio::test(start_paused = true)]
async fn restart_fills_the_history_that_a_follower_with_its_lake_down_left_behind_its_tail() {
    let stores = memory::connect(true);
    let first_run = stores.clone().through(Outage::of(Store::Lake)).pipeline(without_threads());
    check_restart(stores, first_run).await;
}

#[tokio::test]
async fn restart_fills_the_history_that_a_follower_with_no_lake_left_behind_its_tail() {
    let stores = Deployment::without_lake();
    // The tail takes no lease.
    check_restart(stores.connect(), stores.through(Cut::after(0, "lease"))).await;
}

#[tokio::test(start_paused = true)]
async fn follower_that_starts_further_on_leaves_the_gap_alone() {
    let stores = memory::connect(true);
    let export = Export::through(122);
    for tip in [range(122, 122), range(130, 130), range(131, 131)] {
        export.reach(tip.last().0);
        let rounds = tokio::time::sleep(Duration::from_secs(20));
        export.follow(&stores.clone().pipeline(without_threads()), tip, rounds).await;
    }
    let state = stores.pipeline(without_threads()).served().state().await.unwrap();
    assert_eq!(state.covered_by_any(), vec![range(122, 122), range(130, 131)].into());
}

/// Stops a follower in the commit of ledger 120, whose new pair makes all later ledgers stale.
async fn stop_while_learning_of_a_pair(stores: Connections, export: Export, tip: u32) {
    let pause = Pause::before("put_contracts");
    let follower = stores.through(pause.clone()).pipeline(without_threads());
    export.follow(&follower, range(120, tip), pause.during(async { follower.stop() })).await;
}

#[tokio::test]
async fn stopped_follower_rederives_what_its_last_window_made_stale() {
    for stores in [Deployment::new(), Deployment::without_lake()] {
        stores.ingest(range(121, 131)).await;
        stop_while_learning_of_a_pair(stores.connect(), Export::through(131), 131).await;
        stores.assert_holds_the_story().await;
    }
}

#[tokio::test]
async fn stopped_follower_tries_again_to_rederive_after_a_passing_failure() {
    let stores = Deployment::new();
    stores.ingest(range(121, 131)).await;
    // The first lease is for ledger 120, and the second for what that makes stale.
    let faltering = stores.connect().through(Cut::once_after(1, "lease"));
    stop_while_learning_of_a_pair(faltering, Export::through(131), 131).await;
    stores.assert_holds_the_story().await;
}

#[tokio::test(start_paused = true)]
async fn stopped_follower_rederives_a_served_tier_that_has_only_just_come_up() {
    let stores = memory::connect(true);
    let outage = Outage::of(Store::Served);
    let observer = stores.clone().pipeline(without_threads());
    clean(observer.ingest(&ingest_of(story::whole())).await.unwrap());
    let served = observer.served();
    let watch = story::watch_lumens(SettingsChange::default(), true);
    let state = served.configure(&Network::generated(), &watch, &Limits::default()).await.unwrap();
    assert_eq!(state.stale("sep41"), story::whole().into());

    let follower = stores.through(outage.clone()).pipeline(without_threads());
    let come_up = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        outage.end();
    };
    Export::through(131).follow(&follower, story::whole(), come_up).await;
    assert_eq!(served.state().await.unwrap().fresh("sep41"), story::whole().into());
}

#[tokio::test(start_paused = true)]
async fn stopped_follower_leaves_a_long_stale_range_to_the_next_run() {
    let mut chain = Chain::new(&Network::generated(), story::whole().first());
    let mut ledgers = vec![chain.close(story::pair_with_swaps(&[]))];
    ledgers.extend((121..=1_200).map(|_| chain.close([])));
    let stores = memory::connect(true);
    let later = ingest_from(&ledgers, range(121, 1_200));
    let observer = stores.clone().pipeline(without_threads());
    clean(observer.ingest(&later).await.unwrap());

    let export = Export(MemoryBucket::holding(objects(&ledgers, 1)).into());
    stop_while_learning_of_a_pair(stores, export, 1_200).await;
    let stale = observer.served().state().await.unwrap().stale("soroswap");
    assert!(stale.len() > 1_000, "{stale}");
    assert_eq!(clean(observer.ingest(&later).await.unwrap()).rederived, stale);
}

#[tokio::test]
async fn stopped_follower_refreshes_rollups_though_it_cannot_rederive() {
    let stores = Deployment::without_lake();
    stores.ingest(range(120, 126)).await;
    stores.served_sql("UPDATE coverage SET stale = true WHERE source = 'sdex'").await;
    // The tail takes no lease, and all else does.
    let follower = stores.through(Cut::after(0, "lease"));
    let observer = stores.pipeline();
    let written = holds(&observer, Store::Served, range(127, 127));
    Export::through(127).follow(&follower, range(127, 127), written).await;
    assert_eq!(stores.count("dirty_candles").await, 0);
}

#[tokio::test(start_paused = true)]
async fn follower_derives_again_what_is_stale_beyond_its_buckets_newest_ledger() {
    let stores = memory::connect(true);
    let observer = stores.clone().pipeline(without_threads());
    clean(observer.ingest(&ingest_of(range(121, 131))).await.unwrap());
    let caught_up = holds(&observer, Store::Served, story::whole());
    Export::through(123)
        .follow(&stores.pipeline(without_threads()), range(120, 123), caught_up)
        .await;
}

#[tokio::test(start_paused = true)]
async fn rebuild_beside_a_follower_waits_for_the_tip_to_reach_the_lake() {
    let stores = memory::connect(true);
    let export = Export::through(131);
    let observer = stores.clone().pipeline(without_threads());
    clean(observer.ingest(&ingest_of(range(120, 130))).await.unwrap());
    let slow_lake = Pause::before("ledgers");
    let follower = stores.clone().through(slow_lake.clone()).pipeline(without_threads());
    // The rebuild has then asked the lake once, and found no tip.
    let second_look = Pause::after(1, "runs");
    let rebuilder = stores.through(second_look.clone()).pipeline(without_threads());
    let meanwhile = async {
        holds(&observer, Store::Served, story::whole()).await;
        let sdex = Rebuild::new(vec!["sdex".into()], LedgerRange::ALL);
        let resume = second_look.during(slow_lake.during(async {}));
        let (report, ()) = tokio::join!(rebuild(&rebuilder, &sdex), resume);
        assert_eq!(clean(report.unwrap()).rederived, story::whole().into());
    };
    export.follow(&follower, range(131, 131), meanwhile).await;
}
