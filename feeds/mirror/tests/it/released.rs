//! A database that version 0.1.0 wrote opens whole. `released.sql` is a dump of one, a statement a line.

use serde_json::json;

use crate::rig::{DUAL, Rig};

#[tokio::test]
async fn it_keeps_its_rows_and_history_and_gains_the_chains_that_it_lacked() {
    let mut rig = Rig::with(DUAL, 3).await;
    rig.put("r1", 10, "2");
    rig.add_per_chain("Account", DUAL);
    for (id, chain) in [("a", 1), ("a", 100), ("b", 1), ("b", 100)] {
        rig.api.world().table("Account").put(json!([id, 5, 5, chain.to_string(), chain]));
    }
    for statement in include_str!("released.sql").lines() {
        rig.execute(statement).await;
    }
    assert_eq!(rig.findings().await, ["completeness Missing -"]);

    let synced = rig.mirror().sync(&[]).await.unwrap();
    assert_eq!(synced.entities.iter().map(|it| it.counts.written).collect::<Vec<_>>(), [2, 0]);
    rig.assert_mirrored().await;
    assert_eq!(rig.findings().await, [""; 0]);
    assert_eq!(rig.history("r1").await, json!(["1", "2"]));
    assert_eq!(rig.history("r3").await, json!(["1", "deleted"]));
}
