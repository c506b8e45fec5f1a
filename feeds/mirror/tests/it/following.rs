//! A follower: how it shares its workers, and how it ends.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{http::StatusCode, response::IntoResponse};
use ledgerproof_mirror::{Error, Mirror};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    relay::{self, Death},
    rig::{CAP, FULL_RESCAN, PATIENCE, Rig, is_later_page, until},
};

/// Beyond 30 futures, `try_join_all` holds back a failure until those before it have ended.
#[tokio::test]
async fn a_denial_of_the_last_of_many_entities_ends_the_follower() {
    let mut rig = Rig::empty().await;
    rig.set("lease_seconds = 60");
    for number in 10..=40 {
        rig.add(&format!("Entity{number}"), FULL_RESCAN);
    }
    let denial = || StatusCode::FORBIDDEN.into_response();
    rig.api.world().intercept(move |_, body| body.contains("Entity40(").then(denial));
    let ended = rig.mirror().follow(&[], sleep(PATIENCE)).await;
    assert!(matches!(ended, Err(Error::Denied(_))), "{ended:?}");
}

#[tokio::test]
async fn reconciliations_take_turns_among_the_workers() {
    const ENTITIES: [&str; 2] = ["Left", "Right"];
    let mut rig = Rig::empty().await;
    for setting in
        ["workers = 1", "poll_seconds = 1", "reconcile_seconds = 0", "lease_seconds = 60"]
    {
        rig.set(setting);
    }
    for entity in ENTITIES {
        rig.add(entity, FULL_RESCAN);
        for row in 0..CAP * 4 {
            rig.api.world().table(entity).put(json!([format!("r{row}"), 1, 1, "1"]));
        }
    }
    rig.sync().await;

    let pages = Arc::new(Mutex::new(Vec::new()));
    let noted = pages.clone();
    rig.api.world().latency = Duration::from_millis(50);
    rig.api.world().intercept(move |_, body| {
        let entity = ENTITIES.into_iter().find(|entity| body.contains(entity))?;
        noted.lock().unwrap().push((entity, is_later_page(body)));
        None
    });
    let has_walked = |entity| pages.lock().unwrap().contains(&(entity, true));
    let stop = until(async || ENTITIES.into_iter().all(has_walked));
    rig.mirror().follow(&[], stop).await.unwrap();

    let pages = pages.lock().unwrap();
    let is_one_walk = |pair: &[(&str, bool)]| pair[0].0 == pair[1].0 || !pair[1].1;
    assert!(pages.windows(2).all(is_one_walk), "{pages:?}");
}

/// Stops a follower at its first raw insert, which then meets `death`.
async fn stop_in_mid_batch(rig: &Rig, death: Option<Death>) {
    let stop = Arc::new(Notify::new());
    let stopping = stop.clone();
    let stop_at_raw_insert = move |sql: &str| {
        let is_raw_insert = sql.starts_with("INSERT") && sql.contains("raw_entities");
        is_raw_insert.then(|| stopping.notify_one()).and(death)
    };
    // Like a signal handler, and unlike `Notified` itself, it panics if polled once it has ended.
    let stopped = async { stop.notified().await };
    let follow = async |mirror: &Mirror| mirror.follow(&[], stopped).await.unwrap();
    relay::run(rig, stop_at_raw_insert, follow).await;
}

#[tokio::test]
async fn a_stop_in_mid_batch_finishes_the_batch_and_frees_the_lease() {
    let mut rig = Rig::with(FULL_RESCAN, 3).await;
    rig.set("lease_seconds = 60");
    stop_in_mid_batch(&rig, None).await;
    rig.assert_mirrored().await;
    assert!(!rig.mirror().status().await.unwrap().has_writer);
}

#[tokio::test]
async fn a_batch_that_fails_during_a_stop_is_left_to_the_next_writer() {
    let rig = Rig::with(FULL_RESCAN, 3).await;
    stop_in_mid_batch(&rig, Some(Death::OfTheServer)).await;
    assert_eq!(rig.ids().await, 0);
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn a_batch_that_fails_does_not_cut_short_another_entitys() {
    let mut rig = Rig::with(FULL_RESCAN, 3).await;
    rig.set("lease_seconds = 60");
    rig.add("Other", FULL_RESCAN);
    rig.api.world().table("Other").put(json!(["r0", 1, 1, "1"]));
    let stop = Arc::new(Notify::new());
    let mut raw_inserts = 0;
    let stopping = stop.clone();
    let fail_second_batch = move |sql: &str| {
        let is_raw_insert = sql.starts_with("INSERT") && sql.contains("raw_entities");
        raw_inserts += u32::from(is_raw_insert);
        (is_raw_insert && raw_inserts == 2)
            .then(|| stopping.notify_one())
            .and(Some(Death::OfTheServer))
    };
    let follow = async |mirror: &Mirror| mirror.follow(&[], stop.notified()).await.unwrap();
    relay::run(&rig, fail_second_batch, follow).await;

    let logged = rig.select("id", "DB.raw_entities").await;
    let shown =
        rig.select("id", "(SELECT id FROM DB.item UNION ALL SELECT id FROM DB.other)").await;
    assert!(logged != json!([]) && shown == logged, "{shown} of {logged}");
}

#[tokio::test]
async fn a_frozen_server_does_not_hold_up_a_stop() {
    let mut rig = Rig::with(FULL_RESCAN, 3).await;
    rig.set("lease_seconds = 600");
    let stop = Arc::new(Notify::new());
    let mut is_frozen = false;
    let stopping = stop.clone();
    let freeze_after_a_batch = move |sql: &str| {
        if !is_frozen && sql.starts_with("INSERT") && sql.contains("item") {
            is_frozen = true;
            stopping.notify_one();
            return None;
        }
        is_frozen.then_some(Death::OfTheConnection)
    };
    let follow = async |mirror: &Mirror| {
        timeout(PATIENCE, mirror.follow(&[], stop.notified())).await.unwrap().unwrap();
    };
    relay::run(&rig, freeze_after_a_batch, follow).await;
    rig.assert_mirrored().await;
    assert!(rig.mirror().status().await.unwrap().has_writer);
}
