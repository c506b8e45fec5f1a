//! The tables' metadata: partitions, versions and upkeep.

use std::fs;

use ledgerproof_hypercore::{Error, Table, Warehouse};
use serde_json::json;

use crate::support::{BY_BLOCK, HOUR_9, Site, lines, postgres};

const VERSION: &str = "ledgerproof.contract.version";

async fn refusal(site: &Site) -> Error {
    Warehouse::create(&site.options).await.err().unwrap()
}

#[tokio::test]
async fn one_file_feeds_the_partition_of_each_blocks_own_hour() {
    let at = |block, hour| lines([block]).replace("T09:00:00", &format!("T{hour}:59:59"));
    let site = Site::with(HOUR_9, at(1, "07") + &at(2, "08") + &at(3, "09") + &at(4, "07"));
    site.ingest().await;
    let data = fs::read_dir(format!("{}/hypercore/raw_book_diffs/data", site.options.location));
    assert_eq!(data.unwrap().count(), 3);
    site.assert_verifies().await;
}

#[tokio::test]
async fn the_commit_that_adds_rows_records_the_file_and_its_hash() {
    let site = Site::with(BY_BLOCK, "{}\n");
    site.ingest().await;
    let summary = &site.metadata(Table::DeadLetters)["snapshots"][0]["summary"];
    let sha256 = "ca3d163bab055381827226140568f3bef7eaac187cebd76878e0b63e9e442356";
    assert_eq!(summary["ledgerproof.source-file"], BY_BLOCK);
    assert_eq!(summary["ledgerproof.source-sha256"], sha256);
}

#[tokio::test]
async fn a_table_of_an_older_contract_gains_the_new_columns() {
    let site = Site::with(BY_BLOCK, lines([1]));
    site.ingest().await;
    site.edit_metadata(Table::RawBookDiffs, |metadata| {
        metadata["properties"][VERSION] = "0".into();
        metadata["schemas"][0]["fields"].as_array_mut().unwrap().pop();
    });
    site.append(BY_BLOCK, lines([2]));
    site.ingest().await;
    let metadata = site.metadata(Table::RawBookDiffs);
    assert_eq!(metadata["properties"][VERSION], "1");
    assert_eq!(
        (&metadata["current-schema-id"], &metadata["last-column-id"]),
        (&json!(1), &json!(18))
    );
    site.assert_verifies().await;
}

#[tokio::test]
async fn a_table_of_a_later_contract_or_another_shape_is_refused() {
    let site = Site::with(BY_BLOCK, lines([1]));
    site.ingest().await;
    site.edit_metadata(Table::Fills, |it| it["schemas"][0]["fields"][9]["name"] = "market".into());
    assert!(refusal(&site).await.to_string().contains("are no longer the contract's"));
    site.edit_metadata(Table::Fills, |it| it["properties"][VERSION] = "99".into());
    assert!(refusal(&site).await.to_string().contains("has contract 99"));
}

#[tokio::test]
async fn a_catalog_serves_one_warehouse() {
    let mut one = Site::with(BY_BLOCK, lines([1]));
    let mut other = Site::new();
    one.options.catalog = Some(postgres().await);
    other.options.catalog.clone_from(&one.options.catalog);
    one.ingest().await;
    assert!(refusal(&other).await.to_string().contains("outside this warehouse"));
}

#[tokio::test]
async fn a_catalog_that_is_down_is_unreachable_and_its_password_unsaid() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut site = Site::new();
    site.options.catalog =
        Some(format!("postgres://me:secret@{}/db", socket.local_addr().unwrap()));
    let error = refusal(&site).await;
    assert!(matches!(error, Error::Unreachable { .. }) && !error.to_string().contains("secret"));
}
