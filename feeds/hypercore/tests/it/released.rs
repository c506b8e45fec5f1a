//! A warehouse that version 0.1.0 wrote opens whole.
//!
//! `released.zst` holds each file's name and content, both after a length of four bytes. That version
//! ingested blocks 100, 101 and 100 again by block, then 1 and 2 streaming, then more of 2, and 3.

use std::fs;

use ledgerproof_hypercore::{NodeFiles, Table, Warehouse};

use crate::support::{BY_BLOCK, HOUR_9, Site, lines};

const EVENTS: [(i64, i64); 7] = [(1, 0), (2, 0), (2, 1), (3, 0), (100, 0), (100, 0), (101, 0)];
/// Iceberg's paths are absolute. They are rewritten in place, so each root must be as long as this.
const ROOT_BYTES: usize = 160;

fn padded(folder: &str) -> String {
    format!("{:w<ROOT_BYTES$}", format!("{folder}/"))
}

fn take<'a>(archive: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(archive.split_off(..4)?.try_into().unwrap());
    archive.split_off(..len as usize)
}

fn released() -> Site {
    let mut site = Site::with(HOUR_9, lines([1, 2, 2, 3]));
    site.append(BY_BLOCK, lines([100, 101, 100]));
    let root = padded(site.folder.path().canonicalize().unwrap().to_str().unwrap());
    site.options.location.clone_from(&root);
    let archive = zstd::decode_all(&include_bytes!("released.zst")[..]).unwrap();
    let mut moved = archive.clone();
    for at in memchr::memmem::find_iter(&archive, &padded("/tmp")) {
        moved[at..at + ROOT_BYTES].copy_from_slice(root.as_bytes());
    }
    let mut rest = moved.as_slice();
    while let Some(name) = take(&mut rest) {
        let path = site.inside(str::from_utf8(name).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, take(&mut rest).unwrap()).unwrap();
    }
    site
}

#[tokio::test]
async fn it_verifies_and_goes_on_in_the_middle_of_a_block() {
    let site = released();
    let streaming = || NodeFiles::find(&site.path(HOUR_9)).unwrap();
    assert!(site.verify(&streaming()).await.ok());
    assert_eq!(site.ingest().await.events, 0);
    assert_eq!(site.events().await, EVENTS);
    assert!(
        site.metadata(Table::Fills)["properties"]["history.expire.max-snapshot-age-ms"].is_string()
    );

    site.append(HOUR_9, lines([3, 2, 2, 3, 3, 4]));
    assert_eq!(site.ingest().await.events, 2);
    assert_eq!(site.events().await[3..6], [(3, 0), (3, 1), (4, 0)]);
    let report = site.verify(&streaming()).await;
    assert!(report.ok(), "{report}");
}

#[tokio::test]
async fn a_block_that_it_stored_twice_is_a_finding() {
    assert_eq!(released().findings().await, ["it has a block more than once"]);
}

#[tokio::test]
async fn its_lost_catalog_is_recovered() {
    let site = released();
    fs::remove_file(site.inside("catalog.db")).unwrap();
    let error = Warehouse::create(&site.options).await.err().unwrap().to_string();
    assert!(error.contains("hypercore recover"), "{error}");
    Warehouse::recover(&site.options).await.unwrap();
    assert_eq!(site.ingest().await.events, 0);
    assert_eq!(site.events().await, EVENTS);
}
