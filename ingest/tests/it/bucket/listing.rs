//! A listing goes by names alone, so these objects are empty.

use std::{collections::BTreeSet, fs, time::SystemTime};

use ledgerproof_core::{LedgerRange, LedgerSeq, layout::Layout};
use ledgerproof_ingest::bucket::{Location, Object};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{list_all, open_path, range, write};

fn key(batch: u32, partition: u32, ledger: u32) -> String {
    Layout::new(batch, partition).unwrap().key(LedgerSeq(ledger))
}

#[tokio::test]
async fn any_range_of_any_layout_lists_exactly_what_overlaps_it() {
    let mut random = ChaCha8Rng::seed_from_u64(54);
    for (batch, partition) in [(1, 1), (1, 64_000), (1, 7), (2, 8), (64, 10), (5_000, 1)] {
        let dense = 3_000_000..3_002_200;
        let sparse: Vec<u32> = (0..40).map(|_| random.random_range(2..60_000_000)).collect();
        let ledgers: Vec<_> = dense.chain(sparse).chain([2, u32::MAX]).collect();
        let keys: BTreeSet<_> = ledgers.iter().map(|it| key(batch, partition, *it)).collect();
        let folder = tempfile::tempdir().unwrap();
        for key in &keys {
            write(folder.path(), key, "");
        }
        let objects: Vec<_> = keys.iter().rev().filter_map(|key| Object::galexie(key, 0)).collect();

        let bucket = open_path(folder.path()).await.unwrap();
        assert_eq!(bucket.bounds().await.unwrap(), Some(range(2, u32::MAX)));
        let mut near =
            || ledgers[random.random_range(0..ledgers.len())] - random.random_range(0..2);
        let ranges = (0..8).map(|_| (near(), near())).map(|(a, b)| range(a.min(b), a.max(b)));
        for asked in ranges.chain([LedgerRange::ALL, range(0, 1), range(3_000_065, 3_000_065)]) {
            let overlaps = |object: &&Object| object.ledgers.intersection(asked).is_some();
            let expected: Vec<_> = objects.iter().filter(overlaps).cloned().collect();
            assert!(list_all(&*bucket, asked).await == expected, "{batch}, {partition}: {asked}");
        }
    }
}

async fn check(files: &[&str], expected: &[(u32, u32)]) {
    let folder = tempfile::tempdir().unwrap();
    for file in files {
        write(folder.path(), file, "");
    }
    let bucket = open_path(folder.path()).await.unwrap();
    let expected: Vec<_> = expected.iter().map(|(first, last)| range(*first, *last)).collect();
    let listed = list_all(&*bucket, LedgerRange::ALL).await;
    assert_eq!(listed.iter().map(|object| object.ledgers).collect::<Vec<_>>(), expected);
    assert_eq!(bucket.bounds().await.unwrap(), expected.into_iter().reduce(LedgerRange::hull));
}

#[tokio::test]
async fn unrelated_files_are_skipped_however_many() {
    let unrelated: Vec<_> = (0..1_100).map(|n| format!("{n}.log")).collect();
    let mut files: Vec<_> = unrelated.iter().map(String::as_str).collect();
    files.extend(["FFFFFFF8--7.xdr.zst", "FFFFFFF7--8.xdr.zst.tmp", "README", "old/notes"]);
    files.push("FFFFFFF6--9.xdr.zst/is-a-folder");
    check(&files, &[(7, 7)]).await;
}

#[tokio::test]
async fn a_ledger_that_is_there_twice_is_listed_once() {
    let duplicates = ["FFFFFFF8--7.xdr.zst", "FFFFFFF8--7.xdr.zstd", "FFFFFFF7--8.xdr.zstd"];
    check(&duplicates, &[(7, 7), (8, 8)]).await;
    check(&["FFFFFFF7--8.xdr.zst", "FFFFFFF7--8-11.xdr.zst"], &[(8, 8), (9, 11)]).await;
}

#[tokio::test]
async fn loose_objects_beside_partitions_are_listed() {
    let loose = [key(1, 1, 30), key(1, 1, 50_000)];
    let nested = key(1, 64_000, 5_000);
    check(&[&loose[0], &nested, &loose[1]], &[(30, 30), (5_000, 5_000), (50_000, 50_000)]).await;
}

#[tokio::test]
async fn empty_partitions_do_not_count_as_bounds() {
    let empty: Vec<_> = (0..100).map(|n| key(1, 10, n * 10) + ".tmp").collect();
    let held = key(1, 10, 505);
    let files: Vec<_> = empty.iter().chain([&held]).map(String::as_str).collect();
    check(&files, &[(505, 505)]).await;
}

#[tokio::test]
async fn a_growing_export_is_seen_to_grow() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), ".config.json", "{}");
    let bucket = open_path(folder.path()).await.unwrap();
    assert_eq!(bucket.bounds().await.unwrap(), None);
    for ledger in 8..12 {
        // The names in a folder are cached only if it has not changed recently.
        fs::File::open(folder.path()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        bucket.newest().await.unwrap();
        write(folder.path(), &key(1, 1, ledger), "");
        assert_eq!(bucket.newest().await.unwrap(), Some(LedgerSeq(ledger)));
    }
}

#[test]
fn locations_are_parsed_and_shown() {
    let shown = |text: &str| text.parse::<Location>().map(|location| location.to_string()).ok();
    assert_eq!(shown("s3://lake/a/b//").as_deref(), Some("s3://lake/a/b"));
    assert_eq!(shown("S3://lake/").as_deref(), Some("s3://lake"));
    assert_eq!(shown("gs://lake/a/").as_deref(), Some("gs://lake/a"));
    assert_eq!(shown("HTTPS://me:secret@lake/a/?key=1").as_deref(), Some("https://lake/a"));
    assert_eq!("pubnet".parse(), Ok(Location::Pubnet));
    assert_eq!("testnet".parse(), Ok(Location::Testnet));
    assert_eq!("./pubnet".parse(), Ok(Location::Path("./pubnet".into())));
    for refused in ["", "s3://", "s3://key:secret@lake/a", "gs://", "ftp://lake/a", "http://"] {
        assert_eq!(shown(refused), None, "{refused}");
    }
}

#[test]
fn the_public_store_is_known_by_each_of_its_names() {
    let is_public = |text: &str| text.parse::<Location>().unwrap().is_public();
    for public in [
        "pubnet",
        "s3://aws-public-blockchain/v1.1/stellar/ledgers/pubnet/",
        "https://aws-public-blockchain.s3.us-east-2.amazonaws.com/v1.1/stellar/ledgers/pubnet",
        "https://s3.us-east-2.amazonaws.com/aws-public-blockchain/v1.1/stellar/ledgers/pubnet",
    ] {
        assert!(is_public(public), "{public}");
    }
    for own in ["./pubnet", "s3://mine/pubnet", "http://127.0.0.1/aws-public-blockchain"] {
        assert!(!is_public(own), "{own}");
    }
}
