//! What goes wrong for those who run a mirror.

use ledgerproof_mirror::{Depth, EntityHealth, MassDeletion, SourceHealth, WriteMode};
use serde_json::json;

use crate::{
    hasura::failure,
    relay::statements,
    rig::{BLOCK_CURSOR, DUAL, FIELD_CURSOR, FULL_RESCAN, ITEM, Rig, clean, refusal},
};

/// Four chunks of 300 blocks. The first two are empty, and the source fails in the third.
async fn half_backfilled() -> Rig {
    let mut rig = Rig::with(BLOCK_CURSOR, 0).await;
    rig.set("chunk_blocks = 300");
    rig.set("workers = 1");
    (10..30).for_each(|row| rig.put(&format!("r{row}"), 600 + row, "1"));
    rig.put("top", 990, "1");
    rig.api
        .world()
        .intercept(|_, body| body.contains("r19").then(|| failure("unexpected", "down")));
    rig.mirror().sync(&[]).await.unwrap_err();
    rig.api.world().stop_intercepting();
    rig
}

#[tokio::test]
async fn empty_early_chunks_do_not_pass_for_a_complete_backfill() {
    let rig = half_backfilled().await;
    assert_eq!(
        rig.findings().await,
        ["completeness Missing blocks=600:899", "completeness Missing blocks=900:"]
    );
    let status = &rig.mirror().status().await.unwrap().entities[0];
    assert_eq!(
        (status.health, status.chunks_done, status.chunks_expected),
        (EntityHealth::Backfilling, 2, 4)
    );
    // The ten rows that are left, and the top one in its chunk and in the reorg window.
    assert_eq!(rig.sync().await.read, 12);
    assert_eq!(rig.findings().await, [""; 0]);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn repair_never_starts_a_backfill() {
    let rig = half_backfilled().await;
    let served = rig.api.world().rows_served;
    assert!(
        refusal(&rig.repair("0:1000", MassDeletion::Allow).await).contains("no finished backfill")
    );
    assert_eq!(rig.api.world().rows_served, served);
}

#[tokio::test]
async fn repair_restores_rows_whose_hashes_are_unchanged_and_records_it() {
    let rig = Rig::with(BLOCK_CURSOR, 6).await;
    rig.sync().await;
    rig.execute("DELETE FROM DB.item__versions WHERE id IN ('r1', 'r5')").await;
    let forged = "INSERT INTO DB.item__versions (id, _version, block_number, updated_at, value) \
         SELECT arrayJoin(['r2', 'forged']), max(_version), 20, 20, '666' FROM DB.item__versions";
    rig.execute(&forged.replace("max(_version)", "max(_version) + 1")).await;
    let report = rig.mirror().check(&[], Depth::Blocks("20:20".parse().unwrap())).await.unwrap();
    let found: Vec<_> =
        report.findings().map(|(_, it)| json!([it.row, it.expected, it.found, it.mend])).collect();
    let mend = "ledgerproof mirror repair --entity Item --blocks 20:20 --write";
    assert_eq!(
        found,
        [
            json!(["id=r2", { "value": "1" }, { "value": "666" }, mend]),
            json!(["id=forged", {}, {}, mend])
        ]
    );

    let counts = clean(&rig.repair("10:40", MassDeletion::Refuse).await);
    assert_eq!((counts.read, counts.written, counts.deleted), (4, 2, 1));
    assert_eq!(rig.findings().await, ["upstream Missing id=r5"]);
    let repaired =
        "(SELECT argMax(state, version) AS state FROM DB._progress WHERE entity = 'Item')";
    assert_eq!(
        rig.select("JSONExtractString(state, 'repaired')", repaired).await,
        json!([["10:40"]])
    );
    clean(&rig.repair("50:99999999999", MassDeletion::Refuse).await);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn repair_cannot_empty_a_range() {
    let rig = Rig::with(BLOCK_CURSOR, 6).await;
    rig.sync().await;
    rig.items(|items| items.retain(|row| row[1] == 0));
    let outcome = rig.repair("10:50", MassDeletion::Allow).await;
    assert_eq!(refusal(&outcome), "refused to empty a range: the source has none of its 5 rows");
    assert_eq!(rig.ids().await, 6);
}

#[tokio::test]
async fn reprocess_asks_the_source_nothing_and_revives_no_row() {
    let rig = Rig::with(DUAL, 4).await;
    rig.sync().await;
    rig.items(|items| items.remove("r1"));
    rig.put("r2", 20, "2");
    clean(&rig.reconcile().await);
    rig.execute("TRUNCATE TABLE DB.item__versions").await;
    let requests = rig.api.world().requests;
    for (action, rows) in [(WriteMode::Plan, 0), (WriteMode::Write, 3)] {
        let counts = clean(&rig.mirror().reprocess("item", action).await.unwrap());
        assert_eq!((counts.written, counts.deleted, rig.ids().await), (3, 1, rows));
    }
    assert_eq!(rig.api.world().requests, requests);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn backfill_spares_memory_with_large_inserts_and_no_look_ups_final_or_partitions() {
    let mut rig = Rig::with(FULL_RESCAN, 26_000).await;
    rig.set("workers = 1");
    rig.api.world().row_cap = 1000;
    let sent = statements(&rig, async |mirror| assert!(mirror.sync(&[]).await.unwrap().ok())).await;
    let count = |part: &str| sent.iter().filter(|sql| sql.contains(part)).count();
    assert_eq!((count("`raw_entities` (entity, id"), count("id IN"), count("FINAL")), (2, 0, 0));
    let partitions = "(SELECT uniqExact(partition) AS n FROM system.parts WHERE database = 'DB' AND table = 'item__versions')";
    assert_eq!(rig.select("toUInt32(n)", partitions).await, json!([[1]]));
    // A look-up of a whole batch, and a replay in several reads, stay within the server's limits.
    assert_eq!(rig.sync().await.written, 0);
    assert_eq!(
        clean(&rig.mirror().reprocess(ITEM, WriteMode::Write).await.unwrap()).written,
        26_000
    );
    assert_eq!(
        rig.select("toUInt32(n)", "(SELECT count() AS n FROM DB.item)").await,
        json!([[26_000]])
    );
}

#[tokio::test]
async fn status_reads_back_every_tier_and_no_table_of_rows() {
    let mut rig = Rig::empty().await;
    for (name, tier) in [("A", BLOCK_CURSOR), ("B", FIELD_CURSOR), ("C", DUAL), ("D", FULL_RESCAN)]
    {
        rig.add(name, tier);
        rig.api.world().table(name).put(json!(["x", 1, 7, "1"]));
    }
    rig.sync().await;
    let served = rig.api.world().rows_served;
    let sent = statements(&rig, async |mirror| {
        let status = mirror.status().await.unwrap();
        let entities =
            status.entities.iter().map(|it| json!([it.tier, it.health, it.block, it.cursor]));
        let expected = json!([
            ["block_cursor", "current", 1000, null],
            ["field_cursor", "current", 1000, "7"],
            ["dual", "current", 1000, null],
            ["full_rescan", "current", 1000, null],
        ]);
        assert_eq!(json!(entities.collect::<Vec<_>>()), expected);
    });
    let own = format!("`{}`.", rig.database);
    let read: Vec<_> = sent.await.into_iter().filter(|sql| sql.contains(&own)).collect();
    assert!(
        read.len() == 2 && read[0].contains("_progress") && read[1].contains("_lease"),
        "{read:?}"
    );
    assert_eq!(rig.api.world().rows_served, served);
}

#[tokio::test]
async fn status_tells_a_halted_source_from_a_mirror_that_is_behind() {
    use EntityHealth::{Behind, Current, NotStarted, Quiet};
    use SourceHealth::{Advancing, Halted, Lagging, Reindexing};
    let mut rig = Rig::with(DUAL, 1).await;
    assert_eq!(rig.mirror().status().await.unwrap().entities[0].health, NotStarted);
    assert!(!rig.has_database().await);
    rig.sync().await;
    for (progress, tip, halted_after, expected, says) in [
        (1000, 1000, 1800, (Advancing, Current), "is advancing; the mirror is not behind"),
        (1000, 9000, 1800, (Lagging, Current), "trails the chain; the mirror is not behind"),
        (1000, 9000, 0, (Halted, Quiet), "has halted; the mirror is not behind"),
        (9000, 9000, 0, (Advancing, Behind), "is advancing; the mirror is behind: run"),
        (5, 9000, 1800, (Reindexing, Current), "is re-indexing"),
    ] {
        rig.set(&format!("halted_after_seconds = {halted_after}"));
        rig.api.world().advance_to(progress);
        rig.api.world().tip = tip;
        let status = rig.mirror().status().await.unwrap();
        assert_eq!((status.source, status.entities[0].health), expected);
        assert_eq!((status.source_progress, status.chain_tip), (Some(progress), Some(tip)));
        assert!(status.to_string().starts_with(&format!("The source {says}")), "{status}");
    }
}

#[tokio::test]
async fn status_shows_one_table_that_has_halted_while_another_advances() {
    let mut rig = Rig::with(DUAL, 1).await;
    rig.add("Other", DUAL);
    rig.api.world().table("Other").put(json!(["old", 1, 1, "1"]));
    rig.sync().await;
    let age = "JSONExtractRaw(state, 'changed_at')";
    rig.execute(&format!(
        "ALTER TABLE DB._progress UPDATE state = replace(state, '\"changed_at\":' || {age}, \
         '\"changed_at\":1') WHERE 1 SETTINGS mutations_sync = 1"
    ))
    .await;
    rig.put("new", 1001, "1");
    rig.api.world().advance_to(1001);
    rig.sync().await;
    let status = rig.mirror().status().await.unwrap();
    let health: Vec<_> = status.entities.iter().map(|it| it.health).collect();
    assert_eq!(health, [EntityHealth::Current, EntityHealth::Quiet]);
}

#[tokio::test]
async fn commands_touch_only_the_entities_that_are_named_or_deletable() {
    let mut rig = Rig::with(BLOCK_CURSOR, 2).await;
    rig.add("Other", FULL_RESCAN);
    let mirror = rig.mirror();
    clean(&mirror.sync(&["item".to_owned()]).await.unwrap());
    assert_eq!(
        rig.select("name", "system.tables WHERE database = 'DB' AND name LIKE 'other%'").await,
        json!([])
    );
    let outcome = rig.reconcile().await;
    assert_eq!((outcome.entities.len(), &*outcome.findings[0].table), (0, "other"));
    let unknown = mirror.reprocess("Itme", WriteMode::Write).await.unwrap_err();
    assert_eq!(unknown.to_string(), "the mirror file has no entity \"Itme\". It has Item, Other");
}

#[tokio::test]
async fn a_long_absence_is_made_up_and_newer_rows_are_no_finding() {
    let mut rig = Rig::with(BLOCK_CURSOR, 1).await;
    rig.set("chunk_blocks = 1000");
    rig.sync().await;
    for block in [1001, 2000, 2001, 3001, 3002, 3500] {
        rig.put(&format!("b{block}"), block, "1");
    }
    rig.api.world().advance_to(3500);
    assert_eq!(rig.findings().await, [""; 0]);
    assert_eq!(rig.sync().await.read, 6);
    rig.assert_mirrored().await;
}
