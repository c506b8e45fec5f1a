//! The warehouse alone is enough to carry on.

use std::{fs, process::Command};

use ledgerproof_hypercore::{Error, Table, Warehouse};

use crate::support::{HOUR_9, Site, lines, postgres};

async fn grow(site: &Site, blocks: impl IntoIterator<Item = i64>) {
    for block in blocks {
        site.append(HOUR_9, lines([block]));
        assert_eq!(site.ingest().await.events, 1);
    }
}

#[tokio::test]
async fn a_catalog_that_is_lost_or_out_of_date_is_rebuilt() {
    let site = Site::new();
    grow(&site, [1]).await;
    let backup = fs::read(site.inside("catalog.db")).unwrap();
    grow(&site, [2, 3]).await;
    fs::write(site.inside("catalog.db"), backup).unwrap();
    grow(&site, [4]).await;
    fs::remove_file(site.inside("catalog.db")).unwrap();
    grow(&site, [5]).await;
    site.assert_verifies().await;
}

#[tokio::test]
async fn another_catalog_is_refused_until_it_is_recovered_into() {
    let mut site = Site::new();
    grow(&site, [1]).await;
    site.options.catalog = Some(postgres().await);
    let error = Warehouse::create(&site.options).await.err().unwrap();
    let own = site.inside("catalog.db").canonicalize().unwrap();
    assert!(matches!(&error, Error::Usage(why) if why.contains(own.to_str().unwrap())), "{error}");

    Warehouse::recover(&site.options).await.unwrap();
    grow(&site, [2]).await;
    site.assert_verifies().await;
}

#[tokio::test]
async fn a_catalog_that_is_ahead_of_a_restored_warehouse_is_taken_back() {
    let site = Site::new();
    grow(&site, [1]).await;
    let [tables, backup] = ["hypercore", "backup"].map(|name| site.inside(name));
    assert!(Command::new("cp").arg("-R").args([&tables, &backup]).status().unwrap().success());
    grow(&site, [2]).await;
    fs::remove_dir_all(&tables).unwrap();
    fs::rename(backup, tables).unwrap();
    let error = Warehouse::create(&site.options).await.err().unwrap().to_string();
    assert!(error.contains("hypercore recover"), "{error}");

    Warehouse::recover(&site.options).await.unwrap();
    assert_eq!(site.ingest().await.events, 1);
    site.assert_verifies().await;
}

#[tokio::test]
async fn with_no_head_recovery_passes_over_half_a_commit() {
    // The second commit adds to an open block, so no count of rows in `block_info` changes.
    for second in [1, 2] {
        let site = Site::new();
        grow(&site, [1, second]).await;
        let blocks = site.pointer(Table::BlockInfo);
        fs::write(&blocks["file://".len()..], "{").unwrap();
        for name in ["catalog.db", "hypercore/catalog.json"] {
            fs::remove_file(site.inside(name)).unwrap();
        }
        Warehouse::recover(&site.options).await.unwrap();
        assert_eq!(site.events().await, [(1, 0)]);
        assert_eq!(site.ingest().await.events, 1);
        site.assert_verifies().await;
    }
}

#[tokio::test]
async fn a_version_hint_names_each_tables_current_metadata() {
    let site = Site::new();
    grow(&site, [1, 2]).await;
    for table in Table::ALL {
        let hint = site.inside(&format!("hypercore/{table}/metadata/version-hint.text"));
        let name = format!("/{}.metadata.json", fs::read_to_string(hint).unwrap());
        assert!(site.pointer(table).ends_with(&name), "{name}");
    }
}
