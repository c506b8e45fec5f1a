use std::{
    convert::Infallible,
    fs, io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use bytes::Bytes;
use futures::{StreamExt, stream};
use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{Hash, LedgerSeq};
use ledgerproof_ingest::archive::{Archive, ArchiveError, ArchiveOptions, BucketFile};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::{gzip, marked, open, real, write};
use crate::support::s3::TestS3;

fn content() -> Vec<Vec<u8>> {
    (1..200_u8).map(|number| Hash::of([[number]]).0.repeat(number.into())).collect()
}

fn hash() -> Hash {
    Hash::of([marked(&content())])
}

fn path() -> String {
    let name = hash().to_string();
    format!("bucket/{}/{}/{}/bucket-{name}.xdr.gz", &name[..2], &name[2..4], &name[4..6])
}

fn read(file: &BucketFile) -> Result<Vec<Vec<u8>>, ArchiveError> {
    let mut records = file.records()?;
    let mut all = Vec::new();
    while let Some(record) = records.next_record()? {
        all.push(record.to_vec());
    }
    Ok(all)
}

/// An archive on loopback that has no state file, and gives `answer` for any bucket or checkpoint.
async fn serve(
    cache: &TempDir,
    answer: impl Fn() -> Response + Clone + Send + Sync + 'static,
) -> Archive {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://me:secret@{}/core", listener.local_addr().unwrap());
    let file = get(move || std::future::ready(answer()));
    let app = Router::new().route("/core/bucket/{*file}", file.clone());
    let app = app.route("/core/ledger/{*file}", file);
    tokio::spawn(async { axum::serve(listener, app).await });
    let mut options = ArchiveOptions { cache: Some(cache.path().into()), ..Default::default() };
    options.bucket.timeout = Duration::from_mins(5);
    options.bucket.limits.ledger_bytes = 1 << 20;
    Archive::open(&[url.parse().unwrap()], &options).await.unwrap()
}

#[tokio::test]
async fn a_download_outlasts_a_busy_server_and_a_broken_body_and_is_made_once() {
    let cache = TempDir::new().unwrap();
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let stored = Bytes::from(gzip(&marked(&content())));
    let size = stored.len() as u64;
    let archive = serve(&cache, move || match counter.fetch_add(1, Relaxed) {
        0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        1 => {
            let broken = [Ok(stored.slice(..100)), Err(io::Error::other("cut"))];
            Body::from_stream(stream::iter(broken)).into_response()
        }
        _ => stored.clone().into_response(),
    })
    .await;
    for _ in 0..2 {
        let file = archive.bucket(hash()).await.unwrap();
        assert_eq!((read(&file).unwrap(), file.stored_bytes()), (content(), size));
        assert_eq!(requests.load(Relaxed), 3);
    }
    let (done, planned) = archive.downloaded();
    assert!(done == planned && done >= size);

    let cached: Vec<_> = fs::read_dir(cache.path()).unwrap().map(|it| it.unwrap().path()).collect();
    assert_eq!(cached.len(), 1);
    fs::write(&cached[0], "rotten").unwrap();
    let error = archive.bucket(hash()).await.unwrap().check().unwrap_err();
    assert!(error.to_string().contains("run again"), "{error}");
    archive.bucket(hash()).await.unwrap().check().unwrap();
}

#[tokio::test]
async fn a_forged_truncated_or_endless_file_is_refused_and_not_kept() {
    let whole = gzip(&marked(&content()));
    let gzip_head = whole[..10].to_vec();
    let empty_blocks = [0, 0, 0, 0xff, 0xff].repeat(10_000);
    let none = Vec::new;
    // What comes first, what then repeats without end, and the refusal.
    let cases = [
        (gzip(&marked(&content()[1..])), none(), "its content has the hash"),
        (whole[..whole.len() / 2].to_vec(), none(), "it is truncated"),
        (whole[..whole.len() - 3].to_vec(), none(), "it is truncated"),
        (gzip(&marked(&content())[..50]), none(), "it is truncated"),
        (b"<html>not found</html>".to_vec(), none(), "it does not gunzip"),
        (gzip(&[0xff; 8]), none(), "a record is longer than"),
        (none(), gzip(&vec![0; 1 << 20]), "not record-marked XDR"),
        (none(), gzip(&marked(&[vec![0; 1 << 19]])), "or has no end"),
        (gzip_head, empty_blocks, "or has no end"),
    ];
    for (first, repeated, expected) in cases {
        let cache = TempDir::new().unwrap();
        let archive = serve(&cache, move || {
            let count = if repeated.is_empty() { 0 } else { usize::MAX };
            let rest = stream::repeat(Bytes::from(repeated.clone())).take(count);
            let all = stream::iter([Bytes::from(first.clone())]).chain(rest);
            Body::from_stream(all.map(Ok::<_, Infallible>)).into_response()
        })
        .await;
        let error = archive.bucket(hash()).await.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
        let headers = archive.headers(LedgerSeq(63)).await;
        assert!(matches!(headers, Err(ArchiveError::Damaged { .. })), "{expected}");
    }
}

#[tokio::test]
async fn a_damaged_bucket_is_refused_or_reads_the_same() {
    let folder = TempDir::new().unwrap();
    let whole = gzip(&marked(&content()));
    write(&folder.path().join(path()), &whole);
    let file = open(&[folder.path()]).await.bucket(hash()).await.unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..100 {
        let mut damaged = whole.clone();
        let at = random.random_range(0..whole.len());
        if random.random_bool(0.8) {
            damaged[at] ^= 1 << random.random_range(0..8);
        } else {
            damaged.truncate(at);
        }
        fs::write(folder.path().join(path()), damaged).unwrap();
        assert!(read(&file).ok().is_none_or(|records| records == content()));
    }
}

#[tokio::test]
async fn an_archive_is_read_from_s3() {
    let server = TestStores::new().s3();
    let s3 =
        TestS3::create(&server.url, &server.access_key, &server.secret_key, &server.bucket).await;
    s3.put(&format!("core/{}", path()), gzip(&marked(&content()))).await;
    s3.put("core/.well-known/stellar-history.json", br#"{"currentLedger": 63}"#.to_vec()).await;
    let location = s3.location("core").to_string().parse().unwrap();
    let options = ArchiveOptions { bucket: s3.options.clone(), ..Default::default() };
    let archive = Archive::open(&[location], &options).await.unwrap();
    assert_eq!(archive.tip(), Some(LedgerSeq(63)));
    assert_eq!(read(&archive.bucket(hash()).await.unwrap()).unwrap(), content());
    assert!(matches!(archive.state(LedgerSeq(63)).await, Err(ArchiveError::Missing { .. })));
}

#[tokio::test]
async fn a_real_checkpoints_buckets_have_their_hashes() {
    let Some(folder) = real("testnet-2025") else { return };
    let archive = open(&[&folder]).await;
    let state = archive.state(LedgerSeq(127)).await.unwrap();
    let mut records = 0;
    for hash in state.live.iter().flat_map(|level| [level.curr, level.snap]) {
        records += read(&archive.bucket(hash).await.unwrap()).unwrap().len();
    }
    assert!(records > 10 && state.hot.is_none(), "{records}");
}
