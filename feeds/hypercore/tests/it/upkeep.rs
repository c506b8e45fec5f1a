//! Old versions stay as long as promised, and then leave nothing behind.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    ops::Range,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use iceberg::spec::{FormatVersion, Manifest, ManifestList};
use ledgerproof_hypercore::{IngestOptions, Table, Warehouse};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{HOUR_9, Site, lines};

const TABLES: [Table; 2] = [Table::RawBookDiffs, Table::BlockInfo];
const AGE: &str = "history.expire.max-snapshot-age-ms";
const COUNT: &str = "history.expire.min-snapshots-to-keep";

/// A commit for each block.
async fn commit(site: &Site, blocks: Range<i64>) {
    site.append(HOUR_9, lines(blocks));
    let mut options = IngestOptions::default();
    options.commit_bytes = 1;
    let files = site.files().with_max_line_bytes(lines([100]).len());
    Warehouse::create(&site.options).await.unwrap().ingest(files, &options).await.unwrap();
}

fn set(site: &Site, property: &str, value: &str) {
    for table in TABLES {
        site.edit_metadata(table, |it| it["properties"][property] = value.into());
    }
}

fn local(url: &str) -> PathBuf {
    Path::new(url.strip_prefix("file://").unwrap()).to_owned()
}

fn snapshots(site: &Site, table: Table) -> Vec<Value> {
    let mut snapshots = site.metadata(table)["snapshots"].as_array().unwrap().clone();
    snapshots.sort_by_key(|it| it["sequence-number"].as_i64());
    snapshots
}

/// The manifest lists, manifests and data files that these snapshots need.
fn named_by(snapshots: &[Value]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for snapshot in snapshots {
        let path = local(snapshot["manifest-list"].as_str().unwrap());
        let list = ManifestList::parse_with_version(&fs::read(&path).unwrap(), FormatVersion::V2);
        files.insert(path);
        for path in list.unwrap().entries().iter().map(|it| local(&it.manifest_path)) {
            if files.insert(path.clone()) {
                let manifest = Manifest::parse_avro(&fs::read(path).unwrap()).unwrap();
                let live = manifest.entries().iter().filter(|it| it.is_alive());
                files.extend(live.map(|it| local(it.file_path())));
            }
        }
    }
    files
}

fn on_disk(site: &Site, table: Table, extensions: &[&str]) -> BTreeSet<PathBuf> {
    let folder = site.inside(&format!("hypercore/{table}")).canonicalize().unwrap();
    let paths = WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|it| extensions.iter().any(|end| it == *end)))
        .collect()
}

/// Makes all that a table has so far look three days old.
fn age(site: &Site, table: Table) {
    let by = Duration::from_hours(72);
    site.edit_metadata(table, |metadata| {
        for snapshot in metadata["snapshots"].as_array_mut().unwrap() {
            let millis = snapshot["timestamp-ms"].as_u64().unwrap();
            snapshot["timestamp-ms"] = (millis - by.as_secs() * 1000).into();
        }
    });
    for path in on_disk(site, table, &["avro", "json"]) {
        File::open(path).unwrap().set_modified(SystemTime::now() - by).unwrap();
    }
}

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
    let tagged = snapshots(&site, Table::BlockInfo).remove(0);
    site.edit_metadata(Table::BlockInfo, |it| {
        it["refs"]["audit"] = json!({"snapshot-id": tagged["snapshot-id"], "type": "tag"});
    });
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
