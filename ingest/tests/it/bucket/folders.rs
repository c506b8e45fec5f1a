use std::{fs, os::unix::fs::symlink};

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Limits, Network,
    layout::{Layout, Manifest},
};
use ledgerproof_ingest::bucket::{self, BucketOptions, Location};

use super::{
    assert_holds, assert_refused, decode_folder, list_all, open_path, range, utf16, write,
};

const PARTITION: &str = "FFFFFFFF--0-9";
const OBJECT: &str = "FFFFFFFF--0-9/FFFFFFF8--7.xdr.zst";

#[tokio::test]
async fn every_real_folder_gives_what_the_full_decoder_finds() {
    let Some(corpus) = corpus() else { return };
    let paths = fs::read_dir(corpus.join("ledgers")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    assert!(folders.len() > 1);
    for folder in folders {
        let bucket = open_path(&folder).await.unwrap();
        let expected = decode_folder(&folder);
        assert_holds(&*bucket, &expected, bucket.name()).await;
        let ends = range(*expected.keys().next().unwrap(), *expected.keys().last().unwrap());
        assert_eq!(bucket.bounds().await.unwrap(), Some(ends));
        assert_eq!(bucket.network().is_some(), folder.join(Manifest::KEY).exists());
    }
}

#[tokio::test]
async fn the_manifest_names_the_network_however_it_was_saved() {
    let network = Network::from_passphrase("Réseau ; 2026");
    let json = serde_json::to_string_pretty(&Manifest::new(network.passphrase(), 1, 10)).unwrap();
    let windows = format!("\u{FEFF}{}\r\n", json.replace('\n', "\r\n"));
    for saved in [json.into_bytes(), utf16(&windows, u16::to_le_bytes), windows.into_bytes()] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), Manifest::KEY, saved);
        write(folder.path(), OBJECT, "");
        symlink(folder.path().join(PARTITION), folder.path().join("latest")).unwrap();
        for given in ["", PARTITION, &format!("{PARTITION}/"), "latest", OBJECT] {
            let bucket = open_path(&folder.path().join(given)).await.unwrap();
            assert_eq!(bucket.network().as_ref(), Some(&network), "{given}");
            assert_eq!(bucket.bounds().await.unwrap(), Some(range(7, 7)), "{given}");
        }
    }
}

#[tokio::test]
async fn links_to_partitions_and_objects_are_followed() {
    let real = tempfile::tempdir().unwrap();
    let linked = tempfile::tempdir().unwrap();
    let object = write(real.path(), OBJECT, "four");
    symlink(real.path().join(PARTITION), linked.path().join(PARTITION)).unwrap();
    symlink(object, linked.path().join("FFFFFFF3--12.xdr.zst")).unwrap();
    let listed = list_all(&*open_path(linked.path()).await.unwrap(), range(2, 99)).await;
    let sizes: Vec<_> = listed.iter().map(|it| (Layout::parse_key(&it.name), it.size)).collect();
    assert_eq!(sizes, [(Some(range(7, 7)), 4), (Some(range(12, 12)), 4)]);
}

#[tokio::test]
async fn a_folder_that_is_no_bucket_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(open_path(&folder.path().join("absent")).await, "NotFound", "absent");
    assert_refused(open_path(folder.path()).await, "Usage", "it is empty");
    write(folder.path(), &format!("pubnet/{OBJECT}"), "");
    assert_refused(open_path(folder.path()).await, "Usage", r#"things like ["pubnet"]"#);
    write(folder.path(), Manifest::KEY, "{");
    assert_refused(open_path(folder.path()).await, "Usage", ".config.json is not valid");
}

#[tokio::test]
async fn a_fetch_names_an_object_that_is_too_large_or_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), OBJECT, [0; 10_000]);
    let limits = Limits { ledger_bytes: 1_000, ..Limits::default() };
    let options = BucketOptions { limits, ..BucketOptions::default() };
    let bucket = bucket::open(&Location::Path(folder.path().into()), &options).await.unwrap();
    let object = list_all(&*bucket, range(7, 7)).await.remove(0);
    assert_refused(bucket.fetch(&object).await, "Damaged", "max-ledger-bytes");
    fs::remove_file(path).unwrap();
    assert_refused(bucket.fetch(&object).await, "NotFound", OBJECT);
}
