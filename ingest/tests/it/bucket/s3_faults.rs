//! What MinIO cannot be made to do, on a pretend S3: be huge, be elsewhere, and fail.

use std::{
    collections::HashMap,
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{
    Router,
    body::Body,
    extract::{Query, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq, layout::Layout};
use ledgerproof_ingest::bucket::{self, Bucket, BucketError, BucketOptions, Object};
use ledgerproof_services::s3::{Credentials, S3Options};
use tokio::net::{TcpListener, TcpSocket};

use super::{assert_refused, range};

async fn open_at(endpoint: String) -> Result<Arc<dyn Bucket>, BucketError> {
    let s3 = S3Options {
        endpoint: Some(endpoint),
        region: Some("us-east-1".into()),
        credentials: Some(Credentials { access_key: "a".into(), secret_key: "b".into() }),
        anonymous: false,
    };
    let options = BucketOptions { s3, ..BucketOptions::default() };
    bucket::open(&"s3://lake".parse().unwrap(), &options).await
}

async fn open_served(
    answer: impl Fn(&Request) -> Response + Clone + Send + Sync + 'static,
) -> Result<Arc<dyn Bucket>, BucketError> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let app = Router::new().fallback(move |request: Request| async move { answer(&request) });
    tokio::spawn(axum::serve(listener, app).into_future());
    open_at(endpoint).await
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
        match key.split_once('/').filter(|_| folder.is_none()) {
            Some((name, _)) => {
                write!(xml, "<CommonPrefixes><Prefix>{name}/</Prefix></CommonPrefixes>")
            }
            None => write!(xml, "<Contents><Key>{key}</Key><Size>1</Size></Contents>"),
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
    for (size, oldest, most) in cases {
        let (held, requests) = (range(oldest, 63_000_000), Arc::new(AtomicUsize::new(0)));
        let counter = requests.clone();
        let bucket = open_served(move |request| {
            counter.fetch_add(1, Relaxed);
            store(held, size, request)
        });
        let bucket = bucket.await.unwrap();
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
    let bucket = open_served(|request| {
        if request.headers()["authorization"].to_str().unwrap().contains("/eu-west-3/") {
            store(range(2, 9), 1, request)
        } else {
            (StatusCode::MOVED_PERMANENTLY, [("x-amz-bucket-region", "eu-west-3")]).into_response()
        }
    });
    assert_eq!(bucket.await.unwrap().bounds().await.unwrap(), Some(range(2, 9)));
}

#[tokio::test]
async fn a_brief_failure_is_retried_and_a_lasting_one_is_unreachable() {
    let requests = Arc::new(AtomicUsize::new(0));
    let flaky = open_served(move |request| match requests.fetch_add(1, Relaxed) % 2 {
        0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => store(range(2, 9), 1, request),
    });
    assert_eq!(flaky.await.unwrap().newest().await.unwrap(), Some(LedgerSeq(9)));
    let failing = open_served(|_| StatusCode::SERVICE_UNAVAILABLE.into_response());
    assert_refused(failing.await, "Unreachable", "503");
}

#[tokio::test]
async fn a_server_that_is_down_is_unreachable() {
    // Bound and not listening, so that no other test can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", socket.local_addr().unwrap());
    assert_refused(open_at(endpoint.clone()).await, "Unreachable", &endpoint);
    assert_refused(open_at("127.0.0.1:9".into()).await, "Usage", "http://");
}

#[tokio::test]
async fn silence_before_or_within_a_reply_is_unreachable() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let before = open_at(format!("http://{}", mute.local_addr().unwrap()));
    let within = async {
        let bucket = open_served(|request| {
            if request.uri().path().ends_with("xdr.zst") {
                let start = stream::iter([Ok::<_, std::io::Error>("start")]);
                Body::from_stream(start.chain(stream::pending())).into_response()
            } else {
                store(range(2, 9), 1, request)
            }
        });
        bucket.await.unwrap().fetch(&Object::galexie("FFFFFFF8--7.xdr.zst", 9).unwrap()).await
    };
    let (before, within) = tokio::join!(before, within);
    assert_refused(before, "Unreachable", "time");
    assert_refused(within, "Unreachable", "stalled");
}
