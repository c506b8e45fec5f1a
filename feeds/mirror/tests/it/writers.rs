//! One writer at a time.

use ledgerproof_mirror::{EntityHealth, Error};
use serde_json::json;

use crate::{
    hasura::failure,
    rig::{DUAL, FULL_RESCAN, Rig, clean, until},
};

#[tokio::test]
async fn a_follower_keeps_out_a_second_writer_and_outlasts_an_outage() {
    let mut rig = Rig::with(DUAL, 3).await;
    for setting in ["poll_seconds = 1", "reconcile_seconds = 0", "lease_seconds = 8"] {
        rig.set(setting);
    }
    let follower = rig.mirror();
    let other = rig.mirror();
    let script = async {
        until(async || other.status().await.unwrap().entities[0].health == EntityHealth::Current)
            .await;
        let refused = other.sync(&[]).await;
        assert!(matches!(refused, Err(Error::LeaseHeld(_))), "{refused:?}");

        rig.api.world().intercept(|_, _| Some(failure("unexpected", "down")));
        let requests = rig.api.world().requests;
        until(async || rig.api.world().requests > requests + 4).await;
        rig.put("new", 1001, "1");
        rig.items(|items| items.remove("r0"));
        rig.api.world().advance_to(1001);
        rig.api.world().stop_intercepting();
        until(async || rig.select("id", "DB.item").await == json!([["new"], ["r1"], ["r2"]])).await;
    };
    // The script runs beside the follower, not only while that waits for it.
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let script = async { (script.await, drop(stop)) };
    let (ended, _) = tokio::join!(follower.follow(&[], async { drop(stopped.await) }), script);
    ended.unwrap();
    assert!(!other.status().await.unwrap().has_writer);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn writers_that_start_together_log_each_row_once() {
    let rig = Rig::with(FULL_RESCAN, 20).await;
    let mirrors = [(); 3].map(|()| rig.mirror());
    let outcomes = futures::future::join_all(mirrors.iter().map(|mirror| mirror.sync(&[]))).await;
    let written = outcomes.into_iter().map(|outcome| match outcome {
        Err(Error::LeaseHeld(_)) => 0,
        other => clean(&other.unwrap()).written,
    });
    assert_eq!(written.sum::<u64>(), 20);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn a_writer_that_was_paused_past_its_lease_writes_nothing() {
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    rig.set("lease_seconds = 1");
    rig.sync().await;
    rig.put("r0", 0, "2");
    let mirror = rig.mirror();
    let served = rig.api.world().rows_served;
    let mut paused = Box::pin(mirror.sync(&[]));
    let has_read = async {
        while rig.api.world().rows_served == served {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        () = has_read => {}
        ended = &mut paused => panic!("{ended:?}"),
    }
    rig.put("r0", 0, "3");
    rig.sync().await;
    assert!(matches!(paused.await, Err(Error::LeaseLost)));
    assert_eq!(rig.history("r0").await, json!(["1", "3"]));
}
