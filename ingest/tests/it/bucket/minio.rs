use std::{env, process::Command};

use ledgerproof_containers::testing::{TestStores, corpus};
use ledgerproof_core::{LedgerSeq, Network, layout::Layout};
use ledgerproof_ingest::bucket::{BucketOptions, Object, open};
use ledgerproof_services::s3::Credentials;

use super::{assert_holds, assert_refused, list_all, open_path, range, read_all, write};
use crate::support::s3::TestS3;

const OBJECT: &str = "FFFFFFF8--7.xdr.zst";

async fn new_bucket() -> TestS3 {
    let server = TestStores::new().s3();
    TestS3::create(&server.url, &server.access_key, &server.secret_key, &server.bucket).await
}

#[tokio::test]
async fn real_buckets_read_the_same_as_their_folders() {
    let Some(corpus) = corpus() else { return };
    let s3 = new_bucket().await;
    for (name, prefix) in
        [("pubnet", "v1/pub net"), ("testnet-batched", "t"), ("pubnet-meta-v2", "")]
    {
        let path = corpus.join("ledgers").join(name);
        s3.upload(&path, prefix).await;
        let folder = open_path(&path).await.unwrap();
        let bucket = open(&s3.location(&format!("{prefix}/")), &s3.options).await.unwrap();
        assert_holds(&*bucket, &read_all(&*folder).await.0, name).await;
        assert_eq!(bucket.bounds().await.unwrap(), folder.bounds().await.unwrap());
        assert_eq!(bucket.network(), folder.network());
    }
    let partition = open(&s3.location("t/FFEA7C7F--1409920-1410559"), &s3.options).await.unwrap();
    assert_eq!(partition.network(), Some(Network::testnet()));
    assert_eq!(partition.bounds().await.unwrap(), Some(range(1_410_048, 1_410_367)));
}

/// Google's XML API is S3's, for all that is used here.
#[tokio::test]
async fn a_public_bucket_reads_the_same_as_gs_and_as_plain_http() {
    let Some(corpus) = corpus() else { return };
    let s3 = new_bucket().await;
    let path = corpus.join("ledgers/testnet-batched");
    s3.upload(&path, "test net").await;
    s3.make_public().await;
    let expected = read_all(&*open_path(&path).await.unwrap()).await.0;
    let mut options = s3.options.clone();
    options.gcs_endpoint = options.s3.endpoint.clone();
    options.s3.anonymous = true;
    let on_s3 = s3.location("test net").to_string();

    let gs = open(&on_s3.replace("s3://", "gs://").parse().unwrap(), &options).await.unwrap();
    assert_holds(&*gs, &expected, "gs").await;
    assert_eq!(gs.network(), Some(Network::testnet()));
    assert_refused(open(&"gs://never-made".parse().unwrap(), &options).await, "Denied", "403");

    let url = on_s3.replace("s3:/", options.s3.endpoint.as_ref().unwrap());
    let plain = open(&url.parse().unwrap(), &options).await.unwrap();
    plain.hint(range(1_410_100, 1_410_100));
    assert_eq!(plain.bounds().await.unwrap(), gs.bounds().await.unwrap());
    let wide = range(1_400_000, 1_420_000);
    assert_eq!(list_all(&*plain, wide).await, list_all(&*gs, wide).await);
}

#[tokio::test]
async fn a_listing_pages_past_unrelated_files_and_keeps_to_its_range() {
    let s3 = new_bucket().await;
    let folder = tempfile::tempdir().unwrap();
    for ledger in 10..40 {
        let key = Layout::new(1, 20).unwrap().key(LedgerSeq(ledger));
        for suffix in ["", ".md5", ".sha1", ".tmp"] {
            write(folder.path(), &format!("{key}{suffix}"), "");
        }
    }
    s3.upload(folder.path(), "").await;
    let bucket = open(&s3.location(""), &s3.options).await.unwrap();
    let listed = list_all(&*bucket, range(15, 37)).await;
    assert!(listed.iter().map(|object| object.ledgers.first().0).eq(15..=37));
}

#[tokio::test]
async fn access_needs_the_right_keys_or_a_public_bucket() {
    let s3 = new_bucket().await;
    s3.put(OBJECT, Vec::new()).await;
    let mut anonymous = s3.options.clone();
    anonymous.s3.anonymous = true;
    assert_refused(open(&s3.location(""), &anonymous).await, "Denied", "without credentials");
    let keys = s3.options.s3.credentials.clone().unwrap();
    let mut wrong = s3.options.clone();
    wrong.s3.credentials = Some(Credentials { secret_key: "not-the-secret".into(), ..keys });
    assert_refused(open(&s3.location(""), &wrong).await, "Denied", "SignatureDoesNotMatch");
    assert!(!format!("{wrong:?}").contains("not-the-secret"));

    s3.make_public().await;
    let bucket = open(&s3.location(""), &anonymous).await.unwrap();
    assert!(read_all(&*bucket).await.1[&7].contains("truncated"));
}

#[tokio::test]
async fn what_is_absent_is_named() {
    let s3 = new_bucket().await;
    s3.put(OBJECT, Vec::new()).await;
    let other = "s3://never-created/a".parse().unwrap();
    assert_refused(open(&other, &s3.options).await, "NotFound", "NoSuchBucket");
    assert_refused(open(&s3.location("typo"), &s3.options).await, "Usage", "it is empty");
    let bucket = open(&s3.location(""), &s3.options).await.unwrap();
    let unwritten = Object::galexie("FFFFFFF7--8.xdr.zst", 1).unwrap();
    assert_refused(bucket.fetch(&unwritten).await, "NotFound", "FFFFFFF7--8.xdr.zst");
}

/// A process cannot safely change its own environment, so this test runs itself for each case.
#[tokio::test]
async fn the_usual_aws_settings_are_used() {
    const CASE: &str = "TEST_AWS_SETTINGS_BUCKET";
    if let Ok(location) = env::var(CASE) {
        match open(&location.parse().unwrap(), &BucketOptions::default()).await {
            Ok(bucket) => println!("newest {:?}", bucket.newest().await.unwrap()),
            Err(error) => println!("{error:?}"),
        }
        return;
    }
    let s3 = new_bucket().await;
    let home = tempfile::tempdir().unwrap();
    s3.put(OBJECT, Vec::new()).await;
    let url = s3.options.s3.endpoint.as_deref().unwrap();
    let Credentials { access_key, secret_key } = s3.options.s3.credentials.as_ref().unwrap();
    let keys = format!("aws_access_key_id={access_key}\naws_secret_access_key={secret_key}");
    write(home.path(), ".aws/config", format!("[profile own]\n{keys}\n"));
    let check = |variables: &[(&str, &str)], words: &str| {
        let output = Command::new(env::current_exe().unwrap())
            .args(["the_usual_aws_settings_are_used", "--nocapture"])
            .env_clear()
            .envs([("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", url)])
            .env("HOME", home.path())
            .env(CASE, s3.location("").to_string())
            .envs(variables.iter().copied())
            .output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(printed.contains(words), "expected {words:?} in {printed}");
    };
    let found = "newest Some(LedgerSeq(7))";
    check(&[("AWS_ACCESS_KEY_ID", access_key), ("AWS_SECRET_ACCESS_KEY", secret_key)], found);
    check(&[("AWS_PROFILE", "own")], found);
    check(&[], "without credentials");
    s3.make_public().await;
    check(&[], found);
}
