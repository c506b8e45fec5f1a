//! Following a growing bucket.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use ledgerproof_core::{LedgerRange, Network, RangeSet};
use ledgerproof_ingest::{Follow, Ingest, Options, Pipeline, Store, Workers};

use crate::support::{
    deployment::{Deployment, eventually},
    layer::{Connections, Cut, Outage},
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

/// A paused clock does not wait for work on other threads.
fn without_threads() -> Options {
    let mut options = Options::default();
    options.workers = Workers::inline(NonZeroUsize::MIN);
    options
}

async fn holds(stores: &Pipeline, store: Store, ledgers: LedgerRange) {
    let wanted = RangeSet::from(ledgers);
    let held = async || match store {
        Store::Lake => stores.lake().unwrap().coverage(&wanted).await.unwrap().current(),
        Store::Served => stores.served().state().await.unwrap().fresh("soroswap").within(ledgers),
    };
    eventually(&format!("{store} holds {ledgers}"), async || held().await == wanted).await;
}

async fn check_independence(down: Store, up: Store) {
    let (stores, export, outage) = (Deployment::new(), Export::through(123), Outage::of(down));
    let (follower, observer) = (stores.through(outage.clone()), stores.pipeline());
    let meanwhile = async {
        holds(&observer, up, range(123, 123)).await;
        export.reach(131);
        holds(&observer, up, range(123, 131)).await;
        let progress = follower.progress().read();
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
    let (export, observer) = (Export::through(127), stores.clone().pipeline(without_threads()));
    export
        .follow(&first_run, range(120, 127), holds(&observer, Store::Served, range(127, 127)))
        .await;
    assert_eq!(observer.served().state().await.unwrap().covered_by_any(), range(127, 127).into());

    export.reach(131);
    let resumed = range(observer.newest_stored().await.unwrap().unwrap().0, 131);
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
    let (stores, export) = (memory::connect(true), Export::through(122));
    for tip in [range(122, 122), range(130, 130), range(131, 131)] {
        export.reach(tip.last().0);
        let rounds = tokio::time::sleep(Duration::from_secs(20));
        export.follow(&stores.clone().pipeline(without_threads()), tip, rounds).await;
    }
    let state = stores.pipeline(without_threads()).served().state().await.unwrap();
    assert_eq!(state.covered_by_any(), vec![range(122, 122), range(130, 131)].into());
}
