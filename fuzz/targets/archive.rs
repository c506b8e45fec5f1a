//! Whatever a history archive's files hold, reading them gives checked data or an error.

#![no_main]

use std::{fs, io::Write, num::NonZeroUsize, sync::LazyLock};

use flate2::{Compression, write::GzEncoder};
use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Limits, consensus::Validators};
use ledgerproof_ingest::{
    Workers,
    archive::{Archive, ArchiveLocation, ArchiveOptions},
    bucket::BucketOptions,
};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

/// Small, so that the fuzzer reaches them.
const LIMITS: Limits = Limits { ledger_bytes: 256 << 10, xdr_depth: 64 };
const CHECKPOINT: LedgerSeq = LedgerSeq(63);
/// No content has it.
const BUCKET: Hash = Hash([7; 32]);

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("no temporary folder"));
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().expect("no runtime"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    write("history/00/00/00/history-0000003f.json", bytes);
    // Hardly a mutation survives gzip's checksum, so the input is also tried as a file's content.
    for stored in [bytes, &gzip(bytes)] {
        for kind in ["ledger", "transactions", "results", "scp"] {
            write(&format!("{kind}/00/00/00/{kind}-0000003f.xdr.gz"), stored);
        }
        write(&format!("bucket/07/07/07/bucket-{BUCKET}.xdr.gz"), stored);
        RUNTIME.block_on(read());
    }
});

async fn read() {
    let options = ArchiveOptions {
        bucket: BucketOptions { limits: LIMITS, ..BucketOptions::default() },
        cache: None,
        workers: Workers::inline(NonZeroUsize::MIN),
    };
    let archive = Archive::open(&[ArchiveLocation::Folder(FOLDER.path().into())], &options).await;
    let archive = archive.expect("a folder with checkpoints is refused");

    drop(archive.state(CHECKPOINT).await);
    if let Ok(headers) = archive.headers(CHECKPOINT).await {
        assert!(headers.is_sorted_by(|a, b| a.hash == b.previous_hash()));
    }
    let anchored =
        archive.anchored(LedgerRange::single(LedgerSeq(2)), &Validators::testnet()).await;
    assert!(anchored.is_err(), "one file passes as both headers and votes");
    let bucket = archive.bucket(BUCKET).await.expect("a bucket that is there is missing");
    assert!(bucket.check().is_err(), "a bucket passes under another's hash");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).expect("cannot write to memory");
    encoder.finish().expect("cannot write to memory")
}

fn write(file: &str, bytes: &[u8]) {
    let path = FOLDER.path().join(file);
    fs::create_dir_all(path.parent().expect("a file has a folder")).expect("cannot make a folder");
    fs::write(path, bytes).expect("cannot write the input");
}
