//! Buckets, and the helpers that their tests share.

mod damaged_files;
mod files;
mod folders;
mod http;
mod listing;
mod minio;
mod objects;
mod remote;
mod rpc;

use std::{
    collections::BTreeMap,
    error::Error,
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{Router, extract::Request, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_ingest::bucket::{self, Bucket, BucketError, BucketOptions, Location, Object};
use stellar_xdr::{LedgerCloseMeta, LedgerCloseMetaBatch, Limits, ReadXdr, WriteXdr};
use tokio::net::TcpListener;

/// Each ledger's XDR, by number.
type Ledgers = BTreeMap<u32, Bytes>;

fn range(first: u32, last: u32) -> LedgerRange {
    LedgerRange::new(LedgerSeq(first), LedgerSeq(last)).unwrap()
}

async fn open_path(path: &Path) -> Result<Arc<dyn Bucket>, BucketError> {
    bucket::open(&Location::Path(path.into()), &BucketOptions::default()).await
}

/// Opens a file of these bytes. The bucket keeps it open, so its folder may go.
async fn open_file(name: &str, bytes: &[u8]) -> Result<Arc<dyn Bucket>, BucketError> {
    let folder = tempfile::tempdir().unwrap();
    open_path(&write(folder.path(), name, bytes)).await
}

/// Starts a server on loopback, and gives its URL.
async fn serve(answer: impl Fn(&Request) -> Response + Clone + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = Router::new().fallback(move |request: Request| async move { answer(&request) });
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

fn write(root: &Path, key: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = root.join(key);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// Pages through `wanted`, and checks each page against the contract of `Listing`.
async fn list_all(bucket: &dyn Bucket, wanted: LedgerRange) -> Vec<Object> {
    let mut objects = Vec::<Object>::new();
    let mut rest = Some(wanted);
    while let Some(asked) = rest {
        let page = bucket.list(asked).await.unwrap();
        assert!(asked.contains(page.through), "{asked} was listed through {}", page.through);
        assert!(page.objects.len() <= 2_000, "{} objects in a page", page.objects.len());
        let listed = range(asked.first().0, page.through.0);
        assert!(page.objects.iter().all(|object| object.ledgers.intersection(listed).is_some()));
        objects.extend(page.objects);
        rest = asked.after(page.through);
    }
    assert!(objects.is_sorted_by(|a, b| a.ledgers.last() < b.ledgers.first()));
    objects
}

/// All that a bucket holds, and the error of each object that does not unpack, by first ledger.
async fn read_all(bucket: &dyn Bucket) -> (Ledgers, BTreeMap<u32, String>) {
    let mut held = Ledgers::new();
    let mut lost = BTreeMap::new();
    for object in list_all(bucket, LedgerRange::ALL).await {
        match bucket.fetch(&object).await.unwrap().unpack() {
            Ok(ledgers) => held.extend(ledgers.into_iter().map(|(ledger, xdr)| (ledger.0, xdr))),
            Err(error) => lost.extend([(object.ledgers.first().0, error.to_string())]),
        }
    }
    (held, lost)
}

async fn assert_holds(bucket: &dyn Bucket, expected: &Ledgers, case: &str) {
    let (held, lost) = read_all(bucket).await;
    assert_eq!(lost, BTreeMap::new(), "{case}");
    assert_eq!(held.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>(), "{case}");
    assert!(held == *expected, "{case}: the bytes differ");
}

/// Checks an error's variant, and that it or one of its causes has these words.
#[track_caller]
fn assert_refused<T>(outcome: Result<T, BucketError>, kind: &str, words: &str) {
    let Err(error) = outcome else { panic!("not refused; expected {kind}: {words}") };
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    assert!(format!("{error:?}").starts_with(kind), "expected {kind}, got {error:?}");
    assert!(text.contains(words), "expected {words:?} in {text:?}");
}

/// The ledgers of a galexie folder, as the full decoder reads them.
fn decode_folder(folder: &Path) -> Ledgers {
    let mut ledgers = Ledgers::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            ledgers.append(&mut decode_folder(&path));
        } else if path.extension().is_some_and(|suffix| suffix == "zst" || suffix == "zstd") {
            let raw = zstd::decode_all(fs::File::open(path).unwrap()).unwrap();
            let batch = LedgerCloseMetaBatch::from_xdr(raw, Limits::none()).unwrap();
            ledgers.extend(batch.ledger_close_metas.iter().map(numbered));
        }
    }
    ledgers
}

fn numbered(meta: &LedgerCloseMeta) -> (u32, Bytes) {
    let entry = match meta {
        LedgerCloseMeta::V0(meta) => &meta.ledger_header,
        LedgerCloseMeta::V1(meta) => &meta.ledger_header,
        LedgerCloseMeta::V2(meta) => &meta.ledger_header,
    };
    (entry.header.ledger_seq, meta.to_xdr(Limits::none()).unwrap().into())
}

/// A short run of small real ledgers, some of them empty and so of equal length.
fn sample() -> Option<Ledgers> {
    Some(decode_folder(&corpus()?.join("ledgers/standalone-autorestore")))
}

fn part(ledgers: &Ledgers, first: u32, last: u32) -> Ledgers {
    ledgers.range(first..=last).map(|(ledger, xdr)| (*ledger, xdr.clone())).collect()
}

fn joined<T: AsRef<[u8]>>(ledgers: &Ledgers, each: impl Fn(u32, &[u8]) -> T) -> Vec<u8> {
    ledgers.iter().flat_map(|(ledger, xdr)| each(*ledger, xdr).as_ref().to_vec()).collect()
}

fn bare(ledgers: &Ledgers) -> Vec<u8> {
    joined(ledgers, |_, xdr| xdr.to_vec())
}

fn batch_with(header: [u32; 3], ledgers: &Ledgers) -> Vec<u8> {
    [header.map(u32::to_be_bytes).concat(), bare(ledgers)].concat()
}

fn batch(ledgers: &Ledgers) -> Vec<u8> {
    let (first, last) = (*ledgers.keys().next().unwrap(), *ledgers.keys().last().unwrap());
    batch_with([first, last, last - first + 1], ledgers)
}

fn record(xdr: &[u8]) -> Vec<u8> {
    [&(u32::try_from(xdr.len()).unwrap() | 1 << 31).to_be_bytes(), xdr].concat()
}

/// As galexie writes it: a stream that does not state its size.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// 100 GiB of one byte, in a few megabytes.
fn bomb(byte: u8) -> Vec<u8> {
    zstd(&vec![byte; 1 << 20]).repeat(100 << 10)
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn wrap(text: &str, width: usize, ending: &str) -> String {
    let lines = text.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap());
    lines.flat_map(|line| [line, ending]).collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn rpc_ledger(ledger: u32, xdr: &[u8]) -> String {
    let meta = base64(xdr);
    format!(r#"{{"hash":"00","sequence":{ledger},"headerXdr":"AAAA","metadataXdr":"{meta}"}}"#)
}

fn rpc_array(ledgers: &Ledgers) -> String {
    let items: Vec<_> = ledgers.iter().map(|(ledger, xdr)| rpc_ledger(*ledger, xdr)).collect();
    format!("[{}]", items.join(","))
}

fn rpc_result(ledgers: &Ledgers) -> String {
    format!(r#"{{"ledgers":{},"latestLedger":900,"cursor":"77"}}"#, rpc_array(ledgers))
}

fn rpc_reply(ledgers: &Ledgers) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"result":{}}}"#, rpc_result(ledgers))
}
