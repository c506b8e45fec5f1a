//! Whatever a file or a galexie object holds, reading it gives ledgers or an error.

#![no_main]

use std::{fs, sync::LazyLock};

use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, xdr};
use ledgerproof_ingest::bucket::{self, Bucket, BucketOptions, Fetched, Location, Object};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

/// Small, so that the fuzzer reaches them.
const LIMITS: Limits = Limits { ledger_bytes: 256 << 10, xdr_depth: 64 };

/// The first batch of a bucket with 64 ledgers to an object.
const GALEXIE_NAME: &str = "FFFFFFFF--0-63.xdr.zst";

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("no temporary folder"));
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().expect("no runtime"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let object = Object::galexie(GALEXIE_NAME, bytes.len() as u64).expect("a galexie name");
    check_ledgers(&object, Fetched::galexie(object.clone(), bytes.to_vec().into(), LIMITS));

    // With a galexie name, any damage refuses the whole file.
    let name = if bytes.len().is_multiple_of(5) { GALEXIE_NAME } else { "ledgers" };
    let path = FOLDER.path().join(name);
    fs::write(&path, bytes).expect("cannot write the input");
    RUNTIME.block_on(async {
        let options = BucketOptions { limits: LIMITS, ..BucketOptions::default() };
        match bucket::open(&Location::Path(path), &options).await {
            Ok(file) => check_file(file.as_ref()).await,
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    });
});

async fn check_file(file: &dyn Bucket) {
    let all = LedgerRange::starting_at(LedgerSeq(0));
    let objects = file.list(all).await.expect("an open file cannot be listed").objects;
    assert!(objects.is_sorted_by(|a, b| a.ledgers.last() < b.ledgers.first()), "{objects:?}");
    for object in &objects {
        check_ledgers(object, file.fetch(object).await.expect("a listed object is not there"));
    }
}

/// What a reader hands on is one whole ledger, under its own number.
fn check_ledgers(object: &Object, fetched: Fetched) {
    for (ledger, meta) in fetched.unpack().unwrap_or_default() {
        assert!(object.ledgers.contains(ledger));
        assert_eq!(
            xdr::measure_ledger(&meta, &LIMITS),
            Ok(xdr::Measured { ledger, len: meta.len() })
        );
    }
}
