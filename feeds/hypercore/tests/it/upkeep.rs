//! Old versions stay as long as promised, and then leave nothing behind.

use std::fs;

use ledgerproof_hypercore::Table;

use crate::{
    support::Site,
    versions::{
        AGE, COUNT, TABLES, age, assert_every_version_is_whole, commit, local, named_by, on_disk,
        set, snapshots, tag,
    },
};

#[tokio::test]
async fn many_commits_leave_few_files_in_the_table_and_every_version_readable() {
    let site = Site::new();
    commit(&site, 100..101).await;
    set(&site, COUNT, "1");
    let pinned = TABLES.map(|table| (site.pointer(table), snapshots(&site, table).remove(0)));
    commit(&site, 101..205).await;
    for (table, (pointer, snapshot)) in TABLES.into_iter().zip(pinned) {
        let snapshots = snapshots(&site, table);
        assert!(local(&pointer).exists() && snapshots[0] == snapshot);
        assert_eq!(on_disk(&site, table, &["avro", "parquet"]), named_by(&snapshots));
        let current = named_by(&snapshots[snapshots.len() - 1..]);
        assert!(current.len() < 45, "{current:#?}");
    }
    assert_eq!(site.blocks().await, (100..205).map(|block| (block, 1)).collect::<Vec<_>>());
    site.assert_verifies().await;
}

#[tokio::test]
async fn old_versions_expire_with_their_files_but_for_a_tagged_one() {
    let site = Site::new();
    commit(&site, 100..130).await;
    set(&site, COUNT, "3");
    tag(&site, Table::BlockInfo, &snapshots(&site, Table::BlockInfo)[0]);
    for table in TABLES {
        fs::write(site.inside(&format!("hypercore/{table}/metadata/crashed-m0.avro")), "").unwrap();
        age(&site, table);
    }
    commit(&site, 130..131).await;
    for (table, kept) in TABLES.into_iter().zip([3, 4]) {
        let snapshots = snapshots(&site, table);
        assert_eq!(snapshots.len(), kept);
        assert_eq!(on_disk(&site, table, &["avro", "parquet"]), named_by(&snapshots));
        assert!(on_disk(&site, table, &["json"]).len() <= 22);
    }
    site.assert_verifies().await;
}

#[tokio::test]
async fn tags_in_a_row_outlast_one_expiry_after_another() {
    let site = Site::new();
    commit(&site, 100..120).await;
    for table in TABLES {
        snapshots(&site, table)[..2].iter().for_each(|it| tag(&site, table, it));
    }
    set(&site, AGE, "0");
    for count in [16, 1] {
        set(&site, COUNT, &count.to_string());
        site.ingest().await;
        assert_eq!(snapshots(&site, Table::RawBookDiffs).len(), count + 2);
        assert_every_version_is_whole(&site);
    }
}

#[tokio::test]
async fn snapshots_that_a_rollback_abandoned_take_none_of_the_tables_files() {
    let site = Site::new();
    commit(&site, 100..105).await;
    let ids = snapshots(&site, Table::RawBookDiffs).into_iter().map(|it| it["snapshot-id"].clone());
    let ids: Vec<_> = ids.collect();
    // The first of the two abandoned snapshots has expired already.
    site.edit_metadata(Table::RawBookDiffs, |it| {
        it["current-snapshot-id"] = ids[2].clone();
        it["refs"]["main"]["snapshot-id"] = ids[2].clone();
        it["snapshot-log"].as_array_mut().unwrap().truncate(3);
        it["snapshots"].as_array_mut().unwrap().retain(|it| it["snapshot-id"] != ids[3]);
    });
    set(&site, AGE, "0");
    site.ingest().await;
    assert_eq!(snapshots(&site, Table::RawBookDiffs).len(), 3);
    assert_every_version_is_whole(&site);
}

#[tokio::test]
async fn nothing_goes_that_a_table_asks_to_keep_or_a_commit_may_be_about_to_name() {
    for (property, value) in [(AGE, "432000000"), (COUNT, "1000"), ("gc.enabled", "false")] {
        let site = Site::new();
        commit(&site, 100..105).await;
        set(&site, COUNT, "1");
        set(&site, property, value);
        age(&site, Table::BlockInfo);
        let staged = site.inside("hypercore/block_info/metadata/staged-m0.avro");
        fs::write(&staged, "").unwrap();
        let before = on_disk(&site, Table::BlockInfo, &["avro", "parquet", "json"]);
        commit(&site, 105..106).await;
        assert!(before.iter().all(|path| path.exists()), "{property}");
    }
}

#[tokio::test]
async fn nested_rows_keep_their_values_through_compaction() {
    let samples = crate::support::contract_folder().join("samples");
    let site = Site::new();
    let name = "node_order_statuses_by_block/hourly/20260101/10";
    let text =
        ["10", "11"].map(|it| fs::read_to_string(samples.join(name).with_file_name(it)).unwrap());
    for line in text.concat().split_inclusive('\n').take(20) {
        site.append(name, line);
        site.ingest().await;
    }
    let snapshots = snapshots(&site, Table::OrderStatuses);
    let merged = snapshots.iter().find(|it| it["summary"]["operation"] == "replace").unwrap();
    assert!(merged["summary"]["deleted-data-files"].is_string(), "{merged}");
    site.assert_verifies().await;
}
