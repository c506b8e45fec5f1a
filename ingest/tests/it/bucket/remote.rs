//! What MinIO cannot be made to do, on a model of each remote store: be huge, be elsewhere, fail.

use std::{
    collections::HashMap,
    fmt::Write,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    body::Body,
    extract::{Query, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, future::join_all, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq, layout::Layout};
use ledgerproof_ingest::bucket::{self, Bucket, BucketError, BucketOptions, Object};
use ledgerproof_services::{
    Retry,
    s3::{Credentials, S3Options},
};
use tokio::{
    io::{AsyncReadExt, copy_bidirectional},
    net::{TcpListener, TcpSocket, TcpStream},
};

use super::{assert_refused, batch, part, range, sample, serve, zstd};

const SCHEMES: [&str; 3] = ["s3", "gs", "http"];
const OBJECT: &str = "FFFFFFF8--7.xdr.zst";

/// Retries quickly, for as long as `patience`.
fn options(endpoint: &str, patience: Option<Duration>) -> BucketOptions {
    let s3 = S3Options {
        endpoint: Some(endpoint.into()),
        region: Some("us-east-1".into()),
        credentials: Some(Credentials { access_key: "a".into(), secret_key: "b".into() }),
        anonymous: false,
    };
    let wait = Duration::from_millis(5);
    BucketOptions {
        s3,
        gcs_endpoint: Some(endpoint.into()),
        retry: Retry { first_wait: wait, longest_wait: wait, patience, seed: None },
        timeout: Duration::from_secs(1),
        ..BucketOptions::default()
    }
}

async fn open_with(scheme: &str, options: &BucketOptions) -> Result<Arc<dyn Bucket>, BucketError> {
    let location = match scheme {
        "http" => format!("{}/lake", options.s3.endpoint.as_ref().unwrap()),
        _ => format!("{scheme}://lake"),
    };
    bucket::open(&location.parse().unwrap(), options).await
}

async fn open(scheme: &str, endpoint: &str) -> Result<Arc<dyn Bucket>, BucketError> {
    open_with(scheme, &options(endpoint, Some(Duration::from_secs(30)))).await
}

/// Lists a store with one object for each of `held`, in partitions of `size`.
fn store(held: LedgerRange, size: u32, request: &Request) -> Response {
    let Query(query) = Query::<HashMap<String, String>>::try_from_uri(request.uri()).unwrap();
    let Some(most) = query.get("max-keys") else { return StatusCode::NOT_FOUND.into_response() };
    let prefix = query.get("prefix").map_or("", String::as_str);
    let after = query.get("start-after").map(|key| &key[prefix.len()..]);
    let after = after.or(query.get("continuation-token").map(String::as_str));
    let top = after.map_or(u32::MAX, |hex| !u32::from_str_radix(hex, 16).unwrap());
    let folder = Layout::parse_partition(prefix.trim_end_matches('/'));
    let step = if folder.is_some() { 1 } else { size };
    let held = held.intersection(folder.unwrap_or(held)).unwrap();
    let steps = held.first().0 / step..=held.last().0.min(top) / step;
    let mut ledgers = steps.rev().map(|index| LedgerSeq(index * step));

    let mut xml = String::new();
    for ledger in ledgers.by_ref().take(most.parse().unwrap()) {
        let key = Layout::new(1, size).unwrap().key(ledger);
        match key.split_once('/') {
            Some((name, _)) if folder.is_none() => {
                write!(xml, "<CommonPrefixes><Prefix>{name}/</Prefix></CommonPrefixes>")
            }
            _ => write!(xml, "<Contents><Key>{key}</Key><Size>1</Size></Contents>"),
        }
        .unwrap();
    }
    if let Some(token) = ledgers.next().map(Layout::sort_prefix) {
        write!(xml, "<NextContinuationToken>{token}</NextContinuationToken>").unwrap();
    }
    format!("<ListBucketResult>{xml}</ListBucketResult>").into_response()
}

#[tokio::test]
async fn a_store_of_sixty_million_objects_takes_few_requests() {
    // The partition size, the oldest ledger, and the most requests for bounds, newest and a page.
    let cases =
        [(64_000, 2, [4, 2, 2]), (64_000, 41_234_567, [12, 2, 2]), (1, 41_234_567, [30, 1, 1])];
    for ((size, oldest, most), scheme) in cases.into_iter().flat_map(|it| [(it, "s3"), (it, "gs")])
    {
        let held = range(oldest, 63_000_000);
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let url = serve(move |request| {
            counter.fetch_add(1, Relaxed);
            store(held, size, request)
        });
        let options =
            BucketOptions { timeout: Duration::from_mins(1), ..options(&url.await, None) };
        let bucket = open_with(scheme, &options).await.unwrap();
        requests.store(0, Relaxed);
        assert_eq!(bucket.bounds().await.unwrap(), Some(held));
        let for_bounds = requests.swap(0, Relaxed);
        assert_eq!(bucket.newest().await.unwrap(), Some(held.last()));
        let for_newest = requests.swap(0, Relaxed);
        let page = bucket.list(range(50_000_000, 60_000_000)).await.unwrap();
        assert!(page.objects.iter().map(|it| it.ledgers.first().0).eq(50_000_000..=page.through.0));
        let made = [for_bounds, for_newest, requests.load(Relaxed)];
        assert!(made.iter().zip(most).all(|(made, most)| *made <= most), "{size}: {made:?}");
    }
}

#[tokio::test]
async fn a_bucket_in_another_region_is_followed_there() {
    let url = serve(|request| {
        if request.headers()["authorization"].to_str().unwrap().contains("/eu-west-3/") {
            store(range(2, 9), 1, request)
        } else {
            (StatusCode::MOVED_PERMANENTLY, [("x-amz-bucket-region", "eu-west-3")]).into_response()
        }
    });
    let bucket = open("s3", &url.await).await.unwrap();
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(2, 9)));
}

#[tokio::test]
async fn a_run_of_503s_is_outlasted_and_a_longer_one_is_unreachable() {
    for scheme in SCHEMES {
        let requests = Arc::new(AtomicUsize::new(0));
        let flaky = serve(move |request| match requests.fetch_add(1, Relaxed) % 20 {
            19 => store(range(2, 9), 1, request),
            _ => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        });
        open(scheme, &flaky.await).await.unwrap();
        let failing = serve(|_| StatusCode::SERVICE_UNAVAILABLE.into_response()).await;
        let impatient = options(&failing, Some(Duration::from_millis(200)));
        assert_refused(open_with(scheme, &impatient).await, "Unreachable", "503");
    }
}

#[tokio::test]
async fn a_refused_first_connection_is_not_retried() {
    // Bound and not listening, so that no other test can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    for scheme in SCHEMES {
        let endless = options(&format!("http://{address}"), None);
        assert_refused(open_with(scheme, &endless).await, "Unreachable", "refused");
    }
    assert_refused(open("s3", &address).await, "Usage", "http://");
}

#[tokio::test]
async fn a_request_that_gets_silence_or_a_closed_connection_is_repeated() {
    let check = async |scheme| {
        let server = serve(|request| store(range(2, 9), 1, request)).await;
        let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", front.local_addr().unwrap());
        tokio::spawn(async move {
            front.accept().await.unwrap().0.read_u8().await.unwrap();
            let _silent = front.accept().await.unwrap();
            while let Ok((mut client, _)) = front.accept().await {
                let mut server = TcpStream::connect(&server["http://".len()..]).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        });
        open(scheme, &url).await.unwrap();
    };
    join_all(SCHEMES.map(check)).await;
}

#[tokio::test]
async fn a_download_that_breaks_off_stalls_or_trickles_is_repeated() {
    let Some(all) = sample() else { return };
    let check = async |scheme| {
        let stored = zstd(&batch(&part(&all, 7, 7)));
        let downloads = Arc::new(AtomicUsize::new(0));
        let url = serve(move |request| {
            if !request.uri().path().ends_with(OBJECT) {
                return store(range(2, 9), 1, request);
            }
            let byte = || async {
                tokio::time::sleep(Duration::from_millis(20)).await;
                Ok::<_, io::Error>("x")
            };
            let trickle = stream::repeat_with(byte).then(|byte| byte);
            let body = match downloads.fetch_add(1, Relaxed) {
                0 => Body::from_stream(trickle.enumerate().map(|(index, byte)| {
                    if index < 2 { byte } else { Err(io::ErrorKind::BrokenPipe.into()) }
                })),
                1 => Body::from_stream(trickle.take(1).chain(stream::pending())),
                2 => Body::from_stream(trickle),
                _ => Body::from(stored.clone()),
            };
            body.into_response()
        });
        let bucket = open(scheme, &url.await).await.unwrap();
        let fetched = bucket.fetch(&Object::galexie(OBJECT, 9).unwrap()).await.unwrap();
        assert_eq!(fetched.unpack().unwrap(), [(LedgerSeq(7), all[&7].clone())], "{scheme}");
    };
    join_all(SCHEMES.map(check)).await;
}
