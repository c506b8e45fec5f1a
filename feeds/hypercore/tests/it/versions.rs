//! A table's old versions, and the files that they need.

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

pub(crate) const TABLES: [Table; 2] = [Table::RawBookDiffs, Table::BlockInfo];
pub(crate) const AGE: &str = "history.expire.max-snapshot-age-ms";
pub(crate) const COUNT: &str = "history.expire.min-snapshots-to-keep";

/// A commit for each block.
pub(crate) async fn commit(site: &Site, blocks: Range<i64>) {
    site.append(HOUR_9, lines(blocks));
    let options = IngestOptions { commit_bytes: 1, ..IngestOptions::default() };
    let files = site.files().with_max_line_bytes(lines([100]).len());
    Warehouse::create(&site.options).await.unwrap().ingest(files, &options).await.unwrap();
}

pub(crate) fn set(site: &Site, property: &str, value: &str) {
    for table in TABLES {
        site.edit_metadata(table, |it| it["properties"][property] = value.into());
    }
}

pub(crate) fn local(url: &str) -> PathBuf {
    Path::new(url.strip_prefix("file://").unwrap()).to_owned()
}

pub(crate) fn snapshots(site: &Site, table: Table) -> Vec<Value> {
    let mut snapshots = site.metadata(table)["snapshots"].as_array().cloned().unwrap_or_default();
    snapshots.sort_by_key(|it| it["sequence-number"].as_i64());
    snapshots
}

/// The manifest lists, manifests and data files that these snapshots need.
pub(crate) fn named_by(snapshots: &[Value]) -> BTreeSet<PathBuf> {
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

pub(crate) fn on_disk(site: &Site, table: Table, extensions: &[&str]) -> BTreeSet<PathBuf> {
    let folder = site.inside(&format!("hypercore/{table}")).canonicalize().unwrap();
    let paths = WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|it| extensions.iter().any(|end| it == *end)))
        .collect()
}

/// Makes all that a table has so far look three days old.
pub(crate) fn age(site: &Site, table: Table) {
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

pub(crate) fn tag(site: &Site, table: Table, snapshot: &Value) {
    let id = &snapshot["snapshot-id"];
    site.edit_metadata(table, |it| {
        it["refs"][format!("audit-{id}")] = json!({"snapshot-id": id, "type": "tag"});
    });
}

pub(crate) fn assert_every_version_is_whole(site: &Site) {
    for table in TABLES {
        for path in named_by(&snapshots(site, table)) {
            assert!(path.exists(), "{} is gone", path.display());
        }
    }
}
