//! The source churns, even in mid-walk, while the mirror is killed again and again. It also
//! gains entities, and another source is pointed at the database.

use std::sync::{Arc, Mutex};

use axum::{http::StatusCode, response::IntoResponse};
use ledgerproof_mirror::{Error, MassDeletion, WriteMode};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::{
    hasura::World,
    relay::{self, Death},
    rig::{BLOCK_CURSOR, DUAL, FIELD_CURSOR, FULL_RESCAN, Rig, clean},
};

const ROUNDS: usize = 10;
const MUTABLE: [&str; 3] = ["Balance", "Avatar", "Swap"];

struct Churn {
    random: ChaCha8Rng,
    /// Deleted rows, some of which return unchanged.
    graves: Vec<(&'static str, Value)>,
}

impl Churn {
    /// From a small set, in which case and punctuation make the collation matter.
    fn id(&mut self) -> String {
        let stem = ["0xa", "0xA", "0xa-", "0xa_", "0xB"][self.random.random_range(0..5)];
        format!("{stem}{}", self.random.random_range(0..8))
    }

    fn step(&mut self, world: &mut World) {
        let id = self.id();
        let entity = MUTABLE[self.random.random_range(0..3)];
        let block = world.progress;
        let value = self.random.random_range(0..3).to_string();
        match self.random.random_range(0..16) {
            0..5 => {
                let updated = self.random.random_bool(0.9).then_some(block / 50);
                world.table(entity).put(json!([id, block, updated, value]));
            }
            5 | 6 => self.graves.extend(world.table(entity).remove(&id).map(|row| (entity, row))),
            7 => {
                if let Some((entity, row)) = self.graves.pop() {
                    world.table(entity).put(row);
                }
            }
            8 => {
                let kept = block - self.random.random_range(0..100);
                world.table("Transfer").retain(|row| row[1].as_u64() <= Some(kept));
            }
            9..12 => {
                let chain = self.random.random_range(1..8);
                world.table("Account").put(json!([id, block, block / 50, value, chain]));
            }
            12 => {
                let chain = self.random.random_range(1..8);
                world.table("Account").retain(|row| row[0] != id || row[4] != chain);
            }
            _ => {
                world.advance_to(block + self.random.random_range(1..40));
                let row = json!([format!("{id}-{block}"), world.progress, null, value]);
                world.table("Transfer").put(row);
            }
        }
    }
}

async fn check(seed: u64) {
    let mut rig = Rig::empty().await;
    for setting in ["lease_seconds = 1", "chunk_blocks = 900", "attempts = 8"] {
        rig.set(setting);
    }
    rig.add("Transfer", BLOCK_CURSOR);
    for (entity, tier) in MUTABLE.into_iter().zip([FIELD_CURSOR, DUAL, FULL_RESCAN]) {
        rig.add(entity, tier);
    }
    let mut random = ChaCha8Rng::seed_from_u64(!seed);
    let mut kills = 0;
    rig.add_per_chain("Account", [FIELD_CURSOR, DUAL, FULL_RESCAN][random.random_range(0..3)]);
    rig.api.world().is_camel_case = random.random();
    rig.api.world().table(MUTABLE[random.random_range(0..3)]).root = Some("renamed".to_owned());
    let churn =
        Arc::new(Mutex::new(Churn { random: ChaCha8Rng::seed_from_u64(seed), graves: Vec::new() }));
    let stir = |steps| (0..steps).for_each(|_| churn.lock().unwrap().step(&mut rig.api.world()));
    stir(200);
    let in_mid_walk = Arc::clone(&churn);
    rig.api.world().intercept(move |world, _| {
        let mut churn = in_mid_walk.lock().unwrap();
        churn.step(world);
        let limited = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]);
        churn.random.random_bool(0.02).then(|| limited.into_response())
    });

    let intrusion = random.random_range(ROUNDS / 2..ROUNDS);
    for round in 0..ROUNDS {
        let death = if random.random() { Death::Before } else { Death::After };
        let mut writes_left = random.random_range(1..=14);
        let judge = move |sql: &str| {
            writes_left -= i32::from(!sql.starts_with("SELECT") && !sql.contains("_lease"));
            (writes_left == 0).then_some(death)
        };
        let (_, was_killed) = relay::run(&rig, judge, async |mirror| {
            if round % 3 == 2 {
                mirror.reconcile(&[], MassDeletion::Allow, WriteMode::Write).await.unwrap();
            }
            clean(&mirror.sync(&[]).await.unwrap());
        })
        .await;
        kills += usize::from(was_killed);
        if round == ROUNDS / 2 {
            rig.sync().await;
        }
        if round == intrusion {
            let rival = rig.rival().await;
            rival.api.world().table("Transfer").retain(|_| false);
            assert!(matches!(rival.mirror().sync(&[]).await, Err(Error::OtherSource(_))));
            rig.api.world().create("Late", &[]);
        }
        stir(30);
    }
    assert!(kills > ROUNDS / 2, "only {kills} kills");

    rig.api.world().stop_intercepting();
    assert_eq!(rig.mirror().status().await.unwrap().left_out[0].entity, "Late");
    rig.api.world().tables.remove("Late");
    rig.sync().await;
    clean(&rig.mirror().reconcile(&[], MassDeletion::Allow, WriteMode::Write).await.unwrap());
    rig.assert_mirrored().await;
    assert_eq!(rig.findings().await, [""; 0]);
    assert_ne!(rig.select("id", "DB.raw_entities WHERE deleted").await, json!([]));
}

/// `MIRROR_SEED` tries another history.
#[tokio::test]
async fn views_equal_the_source_after_churn_and_kills() {
    Box::pin(check(std::env::var("MIRROR_SEED").map_or(1, |seed| seed.parse().unwrap()))).await;
}
