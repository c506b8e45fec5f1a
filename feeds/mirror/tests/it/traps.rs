//! Ways in which a mirror of such a source silently loses rows or keeps dead ones.

use ledgerproof_mirror::{Error, MassDeletion, WriteMode};
use serde_json::{Value, json};

use crate::{
    hasura::{VERBATIM, failure},
    relay::{Death, kill_sync},
    rig::{
        BLOCK_CURSOR, CAP, DUAL, FIELD_CURSOR, FULL_RESCAN, ITEM, Rig, clean, is_later_page, put,
        refusal,
    },
};

#[tokio::test]
async fn capped_pages_in_a_collated_order_lose_no_row() {
    let rig = Rig::with(FULL_RESCAN, 0).await;
    let collated = ["0xa_1", "0xa1", "0xa-10", "0xa-2", "0xaa", "0xAb", "0xB0"];
    for id in collated {
        rig.put(id, 1, "1");
    }
    assert_eq!(rig.items(|it| it.rows().map(|row| row[0].clone()).collect::<Vec<_>>()), collated);
    rig.api.world().row_cap = 2;
    assert_eq!(rig.sync().await.read, 7);
    assert_eq!(clean(&rig.reconcile().await).deleted, 0);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn wrong_head_rows_between_progress_and_tip_arrive_later() {
    for has_meta in [true, false] {
        let rig = Rig::with(BLOCK_CURSOR, 3).await;
        rig.api.world().has_meta = has_meta;
        rig.api.world().tip = 5000;
        rig.sync().await;
        rig.put("late", 1001, "1");
        rig.api.world().advance_to(5000);
        rig.sync().await;
        rig.assert_mirrored().await;
    }
}

#[tokio::test]
async fn ties_of_more_than_a_page_are_drained_and_late_ones_found() {
    let rig = Rig::with(FIELD_CURSOR, 1).await;
    rig.sync().await;
    for (block, rows) in [(20, 2), (21, CAP), (22, 3 * CAP + 1), (23, CAP - 1), (24, 2 * CAP)] {
        (0..rows).for_each(|row| rig.put(&format!("t{row}-{block}"), block, "1"));
    }
    rig.sync().await;
    rig.assert_mirrored().await;
    rig.put("a-late-tie-with-a-low-id", 24, "1");
    assert_eq!(rig.sync().await.written, 1);
}

#[tokio::test]
async fn a_walk_by_a_field_resumes_inside_a_tie() {
    let rig = Rig::with(FIELD_CURSOR, 1).await;
    rig.sync().await;
    (10..40).for_each(|row| rig.put(&format!("t{row}"), 20, "1"));
    rig.put("top", 21, "1");
    rig.api
        .world()
        .intercept(|_, body| body.contains("t29").then(|| failure("unexpected", "down")));
    rig.mirror().sync(&[]).await.unwrap_err();
    rig.api.world().stop_intercepting();
    assert_eq!(rig.sync().await.read, 11 + 1, "the rest, and the reorg window's one row");
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn null_unmoved_and_lowered_cursors_are_found_by_the_rescan() {
    let mut rig = Rig::with(FIELD_CURSOR, 9).await;
    rig.sync().await;
    rig.items(|items| {
        items.put(json!(["null", 1, null, "1"]));
        items.set("r1", "value", "2");
        items.put(json!(["r7", 70, 5, "2"]));
    });
    assert_eq!(rig.sync().await.written, 0);
    assert_eq!(
        rig.findings().await,
        ["upstream Different id=r1", "upstream Different id=r7", "upstream Missing id=null"]
    );
    rig.entities =
        rig.entities.replace(FIELD_CURSOR, &format!("{FIELD_CURSOR}\nrescan_seconds = 60"));
    assert_eq!(rig.sync().await.written, 3);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn reorg_200_blocks_deep_removes_moves_and_replaces_rows() {
    let rig = Rig::with(BLOCK_CURSOR, 2).await;
    for (id, block) in [("dropped", 800), ("moved-down", 900), ("moved-up", 900), ("changed", 1000)]
    {
        rig.put(id, block, "1");
    }
    rig.sync().await;
    rig.items(|items| items.remove("dropped"));
    for (id, block) in [("added", 800), ("moved-down", 700), ("moved-up", 1002), ("changed", 1000)]
    {
        rig.put(id, block, "2");
    }
    rig.api.world().advance_to(1002);
    let counts = rig.sync().await;
    assert_eq!((counts.written, counts.deleted), (4, 1));
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn reorg_under_a_field_cursor_removes_and_adds_rows_below_the_watermark() {
    let rig = Rig::with(FIELD_CURSOR, 2).await;
    rig.sync().await;
    for block in [1300, 1350, 1400] {
        rig.put(&format!("b{block}"), block, "1");
        rig.api.world().advance_to(block);
        rig.sync().await;
    }
    rig.items(|items| items.remove("b1350"));
    rig.put("added", 1310, "1");
    let counts = rig.sync().await;
    assert_eq!((counts.written, counts.deleted), (1, 1));
    rig.assert_mirrored().await;

    rig.api.world().advance_to(2000);
    rig.sync().await;
    assert_eq!(rig.sync().await.read, 2, "only the newest row, by the window and by the cursor");
}

#[tokio::test]
async fn a_to_b_to_a_ends_on_a() {
    let rig = Rig::with(DUAL, 0).await;
    for value in ["1", "2", "1", "1"] {
        rig.put("x", 5, value);
        rig.sync().await;
    }
    assert_eq!(rig.history("x").await, json!(["1", "2", "1"]));
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn a_to_deleted_to_a_comes_back() {
    let rig = Rig::with(FULL_RESCAN, 2).await;
    rig.sync().await;
    let row = rig.items(|items| items.remove("r1")).unwrap();
    assert_eq!(clean(&rig.reconcile().await).deleted, 1);
    rig.assert_mirrored().await;
    rig.items(|items| items.put(row));
    rig.sync().await;
    assert_eq!(rig.history("r1").await, json!(["1", "deleted", "1"]));
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn crash_between_raw_and_typed_is_made_good_once() {
    let mut rig = Rig::with(FULL_RESCAN, 2).await;
    rig.set("lease_seconds = 1");
    rig.sync().await;
    rig.put("r1", 10, "2");
    kill_sync(&rig, Death::Before, "item__versions").await;
    assert_eq!(rig.history("r1").await, json!(["1", "2"]));
    assert_eq!(rig.findings().await, ["upstream Different id=r1"]);
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn rows_that_change_behind_the_backfill_are_caught_by_the_cursor() {
    for tier in [BLOCK_CURSOR, FIELD_CURSOR] {
        let rig = Rig::with(tier, 9).await;
        rig.api.world().intercept(|world, body| {
            if is_later_page(body) && world.progress == 1000 {
                put(world, "r0", 1001, "2");
                put(world, "z-ahead-of-the-walk", 9000, "2");
                world.advance_to(9000);
            }
            None
        });
        rig.sync().await;
        assert_eq!(rig.history("r0").await, json!(["1", "2"]));
        rig.assert_mirrored().await;
    }
}

#[tokio::test]
async fn typing_loses_nothing() {
    let max = "115792089237316195423570985008687907853269984665640564039457584007913129639935";
    let cases = [
        ("numeric", json!(max), json!(max)),
        ("numeric", json!("-1.10"), json!("-1.10")),
        ("Int", json!(i32::MIN), json!("-2147483648")),
        ("bigint", json!("9223372036854775807"), json!("9223372036854775807")),
        ("Boolean", json!(false), json!("false")),
        ("String", json!(""), json!("")),
        ("String", json!("é\"\\\n'"), json!("é\"\\\n'")),
        ("float8", json!("NaN"), json!("nan")),
        ("float8", json!("-Infinity"), json!("-inf")),
        (
            "timestamptz",
            json!("2024-01-15T12:34:56.789+02:00"),
            json!("2024-01-15 10:34:56.789000"),
        ),
        ("timestamp", json!("2024-01-15T12:34:56"), json!("2024-01-15 12:34:56.000000")),
        ("jsonb", json!({ "a": [1, null] }), json!(r#"{"a":[1,null]}"#)),
        ("jsonb", json!("text"), json!(r#""text""#)),
        ("accounttype", json!("ADMIN"), json!("ADMIN")),
        ("[String!]", json!(["1", "2"]), json!(r#"["1","2"]"#)),
        ("[String!]", json!([]), json!("[]")),
    ];
    let mut rig = Rig::with(FULL_RESCAN, 0).await;
    let mut full = vec![json!("x"), json!(1), json!(1), json!(max)];
    let mut columns = Vec::new();
    for (index, (of, served, _)) in cases.iter().enumerate() {
        rig.items(|items| items.add_field(&format!("f{index}"), of));
        full.push(served.clone());
        columns.push(format!("toString(f{index})"));
    }
    rig.entities = rig
        .entities
        .replace("value = 'numeric'", "value = { type = 'numeric', store = 'uint256' }");
    rig.items(|items| items.put(full.into()));
    rig.sync().await;
    let expected: Vec<_> = cases.iter().map(|(.., shown)| shown).collect();
    assert_eq!(rig.select(&columns.join(", "), "DB.item").await, json!([expected]));
    assert_eq!(
        rig.select("toString(value), toTypeName(value)", "DB.item").await,
        json!([[max, "Nullable(UInt256)"]])
    );
    assert_eq!(rig.findings().await, [""; 0]);

    let mut nulls = vec![Value::Null; cases.len() + 4];
    (nulls[0], nulls[1]) = (json!("x"), json!(1));
    rig.items(|items| items.put(nulls.into()));
    rig.sync().await;
    assert_eq!(
        rig.select(&columns.join(", "), "DB.item").await,
        json!([vec![Value::Null; cases.len()]])
    );
}

#[tokio::test]
async fn a_reindexing_source_changes_and_deletes_nothing() {
    let rig = Rig::with(DUAL, 12).await;
    rig.sync().await;
    // The new deployment takes over in mid-walk.
    rig.api.world().intercept(|world, body| {
        if is_later_page(body) {
            world.table(ITEM).retain(|row| row[1] == 0);
            put(world, "r0", 0, "0");
            world.advance_to(5);
        }
        None
    });
    let mirror = rig.mirror();
    let reconciled = mirror.reconcile(&[], MassDeletion::Allow, WriteMode::Write).await;
    for refused in [reconciled, mirror.sync(&[]).await] {
        assert!(
            matches!(refused, Err(Error::Reindexing { progress: 5, reached: 1000 })),
            "{refused:?}"
        );
    }
    assert_eq!((rig.ids().await, rig.history("r0").await), (12, json!(["1"])));
}

#[tokio::test]
async fn mass_deletion_is_refused_unless_allowed() {
    let rig = Rig::with(FULL_RESCAN, 30).await;
    rig.sync().await;
    rig.items(|items| items.retain(|row| row[1].as_u64() < Some(30)));
    assert_eq!(
        refusal(&rig.reconcile().await),
        "refused a mass deletion: the source lacks 27 of 30 rows"
    );
    let allowed = async |action| {
        clean(&rig.mirror().reconcile(&[], MassDeletion::Allow, action).await.unwrap())
    };
    assert_eq!((allowed(WriteMode::Plan).await.deleted, rig.ids().await), (27, 30));
    assert_eq!((allowed(WriteMode::Write).await.deleted, rig.ids().await), (27, 3));

    rig.items(|items| items.retain(|_| false));
    assert_eq!(
        refusal(&rig.reconcile().await),
        "refused a mass deletion: the source lacks 3 of 3 rows"
    );
}

#[tokio::test]
async fn only_a_finished_walk_deletes_and_only_what_the_source_denies() {
    let rig = Rig::with(FULL_RESCAN, 9).await;
    rig.sync().await;
    let row = rig.items(|items| items.remove("r0")).unwrap();
    rig.items(|items| items.remove("r1"));
    rig.api.world().intercept(|_, body| is_later_page(body).then(|| failure("unexpected", "down")));
    rig.mirror().reconcile(&[], MassDeletion::Allow, WriteMode::Write).await.unwrap_err();
    assert_eq!(rig.ids().await, 9);

    rig.api.world().intercept(move |world, body| {
        if is_later_page(body) {
            world.table(ITEM).put(row.clone());
        }
        None
    });
    assert_eq!(clean(&rig.reconcile().await).deleted, 1);
    assert_eq!(rig.history("r0").await, json!(["1"]));
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn a_json_cell_is_stored_as_written_whatever_its_keys() {
    let cells = [
        r#"{"$serde_json::private::RawValue":"1"}"#,
        r#"[{"a": {"\u0024serde_json::private::RawValue" : 1.10}}]"#,
        r#"{"$serde_json::private::Number":"x"}"#,
    ];
    for cell in cells {
        let mut rig = Rig::with(FULL_RESCAN, 0).await;
        rig.items(|items| items.add_field("data", "jsonb"));
        rig.entities.push_str("\ndata = 'jsonb'");
        rig.api.world().verbatim = Some(cell);
        rig.items(|items| items.put(json!(["x", 1, 1, "1", VERBATIM])));
        rig.sync().await;
        assert_eq!(rig.select("data", "DB.item").await, json!([[cell]]));

        // The view is now rebuilt from the raw log.
        rig.entities = rig.entities.replace("'jsonb'", "{ type = 'jsonb', column = 'renamed' }");
        rig.sync().await;
        assert_eq!(rig.select("renamed", "DB.item").await, json!([[cell]]));
        assert_eq!(rig.findings().await, [""; 0]);
    }
}
