//! Each kind of damage is found, by the gate that claims it.

use std::{fs, path::PathBuf};

use ledgerproof_hypercore::Table;
use ledgerproof_report::Fault::{self, Different, Missing, Phantom, Unreadable};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::support::{BY_BLOCK, HOUR_9, Site, lines};

async fn ingested() -> Site {
    let site = Site::with(BY_BLOCK, lines([1, 2]));
    site.ingest().await;
    site.assert_verifies().await;
    site
}

async fn check(site: &Site, expected: &[(&str, Fault)]) {
    let report = site.verify(&site.files()).await;
    let mut found: Vec<_> = report.findings().map(|(gate, it)| (gate, it.fault)).collect();
    found.dedup();
    assert_eq!(found, expected, "{report}");
    assert!(!report.ok());
}

fn data_file(site: &Site) -> PathBuf {
    let folder = format!("{}/hypercore/raw_book_diffs/data", site.options.location);
    let mut entries = WalkDir::new(folder).into_iter().flatten();
    entries.find(|entry| entry.file_type().is_file()).unwrap().into_path()
}

fn point(site: &Site, table: Table, to: &str) {
    let sql = "UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = ?";
    site.catalog().execute(sql, [to, table.name()]).unwrap();
}

#[tokio::test]
async fn a_file_or_lines_not_yet_ingested_are_missing() {
    for name in [HOUR_9, BY_BLOCK] {
        let site = ingested().await;
        site.append(name, lines([3]));
        check(&site, &[("files", Missing)]).await;
    }
}

#[tokio::test]
async fn an_edited_file_is_different() {
    let site = ingested().await;
    fs::write(site.path(BY_BLOCK), lines([1, 3])).unwrap();
    check(&site, &[("files", Different)]).await;
}

#[tokio::test]
async fn a_lost_data_file_is_unreadable() {
    let site = ingested().await;
    fs::remove_file(data_file(&site)).unwrap();
    check(&site, &[("rows", Unreadable)]).await;
}

#[tokio::test]
async fn a_changed_value_is_different() {
    let site = ingested().await;
    // The file and its checkpoint agree on another price than the table has, and no count differs.
    let repriced = lines([1]) + &lines([2]).replace(r#""1.0""#, r#""1.1""#);
    fs::write(site.path(BY_BLOCK), &repriced).unwrap();
    let [old, new] = [lines([1, 2]), repriced].map(|text| hex::encode(Sha256::digest(text)));
    site.edit_metadata(Table::RawBookDiffs, |metadata| {
        *metadata = serde_json::from_str(&metadata.to_string().replace(&old, &new)).unwrap();
    });
    check(&site, &[("rows", Different)]).await;
}

#[tokio::test]
async fn block_info_that_was_rolled_back_disagrees_with_the_file_and_the_table() {
    let site = ingested().await;
    let before = site.pointer(Table::BlockInfo);
    site.append(BY_BLOCK, lines([3]));
    site.ingest().await;
    point(&site, Table::BlockInfo, &before);
    let faults = [Missing, Different, Missing].map(|fault| ("block_info", fault));
    check(&site, &faults).await;
}

#[tokio::test]
async fn rows_that_were_ingested_twice_are_phantoms() {
    let site = ingested().await;
    site.edit_metadata(Table::RawBookDiffs, |metadata| {
        metadata["properties"].as_object_mut().unwrap().retain(|key, _| !key.contains(BY_BLOCK));
    });
    site.ingest().await;
    check(&site, &[("rows", Phantom), ("block_info", Phantom)]).await;
}

#[tokio::test]
async fn a_pruned_file_fails_nothing_and_is_mentioned() {
    let site = ingested().await;
    site.append(HOUR_9, lines([3]));
    site.ingest().await;
    fs::remove_file(site.path(BY_BLOCK)).unwrap();
    let report = site.verify(&site.files()).await;
    assert!(report.ok() && report.caveats[0].ends_with("only counted: 1."), "{report}");
}
