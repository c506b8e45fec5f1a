//! A contract that is learned of late makes later ledgers stale, and its writer derives them again.

use ledgerproof_core::RangeSet;
use ledgerproof_ingest::Rebuild;

use crate::support::{
    deployment::{Deployment, clean, ingest_of, rebuild, windows_of},
    layer::{Connections, Pause},
    memory,
    story::{self, range},
};

#[tokio::test]
async fn window_derived_before_a_rival_learned_of_a_pool_is_derived_again() {
    let stores = Deployment::without_lake();
    stores.ingest(range(123, 123)).await;
    let pause = Pause::before("prepare");
    let late = stores.through(pause.clone());
    let later_part = ingest_of(range(124, 131));
    let (report, _) =
        tokio::join!(late.ingest(&later_part), pause.during(stores.ingest(range(120, 122))));
    clean(report.unwrap());
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn pool_learned_of_late_gets_its_trades_from_the_lake() {
    let stores = Deployment::new();
    let of_early_pool = "trades WHERE source = 'soroswap' AND ledger IN (121, 126, 131)";
    stores.ingest(range(121, 131)).await;
    assert_eq!(stores.count(of_early_pool).await, 0);
    let report = stores.ingest(range(120, 120)).await;
    assert_eq!(
        (report.ingested, report.rederived),
        (range(120, 120).into(), range(121, 131).into())
    );
    assert_eq!(stores.count(of_early_pool).await, 3);
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn ingest_rederives_what_it_made_stale_in_a_later_range_that_a_rival_wrote_meanwhile() {
    let stores = Deployment::new();
    let pause = Pause::before("lease");
    let slow = stores.through(pause.clone());
    let early_part = ingest_of(range(120, 123));
    let (report, _) =
        tokio::join!(slow.ingest(&early_part), pause.during(stores.ingest(range(124, 131))));
    clean(report.unwrap());
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn ingest_does_not_chase_a_rival_that_writes_ahead_without_one_source() {
    let stores = Deployment::new();
    let pause = Pause::before("lease");
    let slow = stores.through(pause.clone());
    let quiet_ledger = ingest_of(range(123, 123));
    let rival = async {
        stores.ingest(range(124, 131)).await;
        stores.pipeline().served().discard("sdex", range(124, 131)).await.unwrap();
    };
    let (report, ()) = tokio::join!(slow.ingest(&quiet_ledger), pause.during(rival));
    assert_eq!(clean(report.unwrap()).rederived, RangeSet::new());
}

#[tokio::test]
async fn ranged_rebuild_goes_on_while_each_turn_makes_later_ledgers_stale() {
    let stores = Deployment::new();
    // Only the lake has ledgers 120 and 126, which announce a pool each, and those after 127.
    stores.ingest(range(121, 125)).await;
    stores.ingest(range(127, 127)).await;
    let lake_alone = Connections { served: memory::connect(false).served, ..stores.connect() };
    clean(lake_alone.pipeline(windows_of(4)).ingest(&ingest_of(story::whole())).await.unwrap());

    // The first lease is for ledger 120, and the second for what that makes stale.
    let pause = Pause::after(1, "lease");
    let slow = stores.through(pause.clone());
    let rival = stores.pipeline();
    let [first, last] = [range(120, 120), range(128, 131)].map(|it| Rebuild::new(Vec::new(), it));
    let (report, _) = tokio::join!(rebuild(&slow, &first), pause.during(rebuild(&rival, &last)));
    assert_eq!(clean(report.unwrap()).rederived, story::whole().into());
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn discarding_an_announcement_makes_later_ledgers_stale_and_other_rows_do_not() {
    let stores = Deployment::without_lake();
    stores.ingest(story::whole()).await;
    let pipeline = stores.pipeline();
    for (ledger, stale) in [(131, RangeSet::new()), (126, range(127, 130).into())] {
        pipeline.served().discard("soroswap", range(ledger, ledger)).await.unwrap();
        assert_eq!(pipeline.served().state().await.unwrap().stale("soroswap"), stale);
    }
}

#[tokio::test]
async fn stale_ledgers_that_come_from_the_bucket_reach_the_lake_only_if_it_was_asked_for_them() {
    let stores = Deployment::new();
    let served_alone = Connections { lake: None, ..stores.connect() }.pipeline(windows_of(4));
    clean(served_alone.ingest(&ingest_of(range(121, 131))).await.unwrap());

    let asked = RangeSet::from(vec![range(120, 120), range(122, 122), range(125, 127)]);
    let pipeline = stores.pipeline();
    clean(pipeline.ingest(&ingest_of(asked.clone())).await.unwrap());
    assert_eq!(pipeline.served().state().await.unwrap().fresh("soroswap"), story::whole().into());
    let in_lake = pipeline.lake().unwrap().coverage(&story::whole().into()).await.unwrap();
    assert_eq!(in_lake.held, asked);
}
