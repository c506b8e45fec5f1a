//! Entities that have one id once for each chain.

use ledgerproof_mirror::EntityHealth;
use serde_json::json;

use crate::rig::{CAP, DUAL, FIELD_CURSOR, FULL_RESCAN, ITEM, Rig, clean, refusal};

/// Ids with one chain, a few, and more than a page of them.
async fn per_chain(tier: &str) -> Rig {
    let mut rig = Rig::empty().await;
    rig.add_per_chain(ITEM, tier);
    for (id, chains) in [("a", 2), ("1:a", 1), ("b", 2 * CAP + 1), ("c", 3), ("d", CAP), ("e", 2)] {
        for chain in 1..=chains {
            rig.items(|items| items.put(json!([id, 900, chain % 2, "1", chain])));
        }
    }
    rig
}

#[tokio::test]
async fn each_chain_keeps_its_row_of_an_id_in_every_tier() {
    for tier in [FULL_RESCAN, FIELD_CURSOR, DUAL] {
        let rig = per_chain(tier).await;
        rig.sync().await;
        rig.assert_mirrored().await;

        rig.items(|items| {
            items.retain(|row| row[0] != "b" || row[4] != 3);
            items.put(json!(["c", 950, 7, "2", 2]));
        });
        assert_eq!(rig.findings().await, ["upstream Different id=2:c", "upstream Phantom id=3:b"]);
        rig.sync().await;
        clean(&rig.reconcile().await);
        rig.assert_mirrored().await;
        assert_eq!(rig.findings().await, [""; 0]);
    }
}

#[tokio::test]
async fn init_writes_the_key() {
    let mut rig = per_chain(FULL_RESCAN).await;
    rig.init().await;
    assert!(rig.entities.contains(r#"key = ["id", "chainId"]"#), "{}", rig.entities);
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn an_id_that_repeats_under_no_declared_key_is_a_finding_until_the_file_names_one() {
    let mut rig = per_chain(FULL_RESCAN).await;
    rig.items(|items| items.primary_key.clear());
    let outcome = rig.mirror().sync(&[]).await.unwrap();
    assert_eq!(refusal(&outcome), "the source serves several rows under one key");

    rig.entities =
        rig.entities.replace("tier", "key = ['id', 'chainId']\ntier") + "\nchainId = 'Int!'";
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn rows_that_were_stored_by_id_alone_move_to_their_keys() {
    let mut rig = Rig::empty().await;
    rig.add_per_chain(ITEM, DUAL);
    let key = rig.items(|items| items.primary_key.split_off(1));
    rig.items(|items| ["a", "b"].map(|id| items.put(json!([id, 5, 5, "1", 137]))));
    rig.sync().await;

    rig.items(|items| {
        items.primary_key.extend(key);
        items.put(json!(["a", 5, 5, "2", 1]));
    });
    let status = rig.mirror().status().await.unwrap();
    assert_eq!(status.entities[0].health, EntityHealth::NotStarted);
    assert_eq!(rig.findings().await, ["completeness Missing -"]);
    rig.sync().await;
    rig.assert_mirrored().await;
    assert_eq!(rig.history("a").await, json!(["1", "deleted"]));
}
