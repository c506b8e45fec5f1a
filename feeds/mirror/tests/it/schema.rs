//! Fields that come, go and change, and names that look like something else.

use ledgerproof_mirror::{Depth, Error, WriteMode};
use serde_json::json;

use crate::rig::{BLOCK_CURSOR, FULL_RESCAN, ITEM, Rig, clean, refusal};

#[tokio::test]
async fn a_new_field_is_added_and_filled_and_changes_only_the_rows_that_have_it() {
    let rig = Rig::with(BLOCK_CURSOR, 3).await;
    rig.sync().await;
    rig.items(|items| {
        items.add_field("feeToken", "String");
        items.add_field("block_number", "Int");
        items.set("r1", "feeToken", "GNO");
    });
    let report = rig.mirror().check(&[], Depth::NoRows).await.unwrap();
    assert_eq!((report.ok(), report.gates[1].warnings.count()), (true, 2));

    assert_eq!(rig.sync().await.written, 1);
    clean(&rig.mirror().reprocess(ITEM, WriteMode::Write).await.unwrap());
    let expected = json!([["r0", 0, null, null], ["r1", 10, null, "GNO"], ["r2", 20, null, null]]);
    assert_eq!(
        rig.select("id, block_number, block_number_2, fee_token", "DB.item").await,
        expected
    );
    assert_eq!(rig.sync().await.read, 0);
}

#[tokio::test]
async fn a_changed_type_is_a_finding_that_holds_back_only_its_entity() {
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    rig.add("Other", FULL_RESCAN);
    rig.sync().await;
    rig.items(|items| {
        items.fields[2].1 = "numeric".to_owned();
        items.set("r0", "updatedAt", "99999999999");
    });
    let outcome = rig.mirror().sync(&[]).await.unwrap();
    assert_eq!(refusal(&outcome), "the source changed the type of updatedAt");
    assert_eq!(outcome.entities[0].entity, "Other");
    assert_eq!(rig.findings().await, ["schema Different -"]);
    assert_eq!(rig.select("updated_at", "DB.item").await, json!([[0]]));

    rig.entities = rig.entities.replacen("updatedAt = 'Int'", "updatedAt = 'numeric'", 1);
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn a_field_that_is_gone_is_a_finding_until_it_is_ignored() {
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    rig.sync().await;
    rig.items(|items| items.fields[3].0 = "amount".to_owned());
    assert_eq!(
        refusal(&rig.mirror().sync(&[]).await.unwrap()),
        "the source does not serve the field value"
    );
    rig.entities =
        rig.entities.replace("value = 'numeric'", "").replace("tier", "ignore = ['value']\ntier");
    rig.sync().await;
    assert_eq!(rig.select("*", "DB.item").await, json!([["r0", "1", 0, 0]]));
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_a_finding_and_is_never_clamped() {
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    let as_text = rig.entities.clone();
    rig.entities =
        as_text.replace("value = 'numeric'", "value = { type = 'numeric', store = 'uint256' }");
    rig.sync().await;
    let too_large =
        "115792089237316195423570985008687907853269984665640564039457584007913129639936";
    for unfit in [too_large, "1.5", "-1"] {
        rig.put("r0", 0, unfit);
        assert_eq!(
            refusal(&rig.mirror().sync(&[]).await.unwrap()),
            "a value of value does not fit its column"
        );
    }
    assert_eq!(rig.select("toString(value)", "DB.item").await, json!([["1"]]));
    rig.entities = as_text;
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn hostile_names_stay_names() {
    let mut rig = Rig::empty().await;
    let valid = [
        "ID", "_", "_deleted", "_version", "from", "null", "select", "tokenId", "token_id", "true",
    ];
    let ids =
        ["", "'); DROP TABLE x; --", "\\", "\"} FORMAT CSV ? {x:String}", "\u{1b}[2J\u{1F980}"];
    {
        let mut world = rig.api.world();
        let fields: Vec<_> =
            valid.iter().chain(&["a` String) --", "x } y {"]).map(|it| (*it, "String")).collect();
        let table = world.create("RawEntities", &fields);
        for id in ids {
            table.put([id].into_iter().chain(fields.iter().map(|(name, _)| *name)).collect());
        }
        world.create("_lease", &[]).put(json!(["only an id"]));
        world.create("x`; DROP DATABASE y", &[]);
        world.row_cap = 1;
    }
    rig.init().await;
    rig.sync().await;
    rig.api.world().table("RawEntities").remove(ids[1]);
    assert_eq!(clean(&rig.reconcile().await).deleted, 1);
    assert_eq!(rig.findings().await, [""; 0]);

    let columns =
        "id_2, unnamed, deleted, version, `from`, `null`, `select`, token_id, token_id_2, `true`";
    assert_eq!(rig.select(columns, "DB.raw_entities_2").await, json!(vec![valid; 4]));
    assert_eq!(rig.select("id", "DB.lease").await, json!([["only an id"]]));
}

#[tokio::test]
async fn a_table_of_the_users_own_is_never_replaced() {
    let rig = Rig::with(FULL_RESCAN, 1).await;
    rig.execute("CREATE DATABASE DB").await;
    rig.execute("CREATE TABLE DB.item ENGINE = MergeTree ORDER BY id AS SELECT 'mine' AS id").await;
    assert!(matches!(rig.mirror().sync(&[]).await, Err(Error::Database(_))));
    assert_eq!(rig.select("id", "DB.item").await, json!([["mine"]]));
}

#[tokio::test]
async fn a_dropped_table_is_found_and_rebuilt_from_the_raw_log() {
    let rig = Rig::with(BLOCK_CURSOR, 3).await;
    rig.sync().await;
    rig.execute("DROP TABLE DB.item__versions").await;
    assert_eq!(rig.findings().await, ["schema Different -"]);
    assert_eq!(rig.sync().await.read, 0);
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn lost_bookkeeping_loses_no_change_and_logs_none_twice() {
    let rig = Rig::with(FULL_RESCAN, 3).await;
    rig.sync().await;
    for (value, table) in [("2", "_lease"), ("3", "_progress"), ("4", "_lease")] {
        rig.execute(&format!("DROP TABLE DB.{table}")).await;
        rig.put("r0", 0, value);
        assert_eq!(rig.sync().await.written, 1);
        rig.assert_mirrored().await;
    }
    assert_eq!(rig.history("r0").await, json!(["1", "2", "3", "4"]));
}

#[tokio::test]
async fn a_database_refuses_a_second_chain() {
    let rig = Rig::with(FULL_RESCAN, 1).await;
    rig.sync().await;
    rig.api.world().chains = vec![1];
    let error = rig.mirror().sync(&[]).await.unwrap_err().to_string();
    assert!(error.contains("it mirrors chain 100, not 1"), "{error}");
}

#[tokio::test]
async fn plain_hasura_is_mirrored_without_a_head() {
    let mut rig = Rig::with(FULL_RESCAN, 7).await;
    rig.api.world().chains.clear();
    rig.init().await;
    assert!(rig.entities.contains("field_cursor"), "{}", rig.entities);
    rig.sync().await;
    rig.assert_mirrored().await;
}

#[tokio::test]
async fn a_table_that_gets_its_old_name_back_has_the_changes_made_meanwhile() {
    let mut rig = Rig::with(FULL_RESCAN, 2).await;
    rig.sync().await;
    let as_item = rig.entities.clone();
    rig.entities = as_item.replace("tier", "table = 'other'\ntier");
    rig.put("r0", 0, "2");
    rig.sync().await;
    rig.entities = as_item;
    rig.sync().await;
    rig.assert_mirrored().await;
}
