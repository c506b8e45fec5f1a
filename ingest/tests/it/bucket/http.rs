//! Stores behind a plain web server, which cannot list.

use std::{
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    layout::{Layout, Manifest},
};
use ledgerproof_ingest::bucket::{self, Bucket, BucketError, BucketOptions, Location};

use super::{assert_refused, decode_folder, list_all, open_path, part, range, serve};

async fn open(url: &str) -> Result<Arc<dyn Bucket>, BucketError> {
    bucket::open(&url.parse().unwrap(), &BucketOptions::default()).await
}

/// A store of empty objects, one for each ledger.
struct Model {
    held: RangeSet,
    has_manifest: bool,
    missing: StatusCode,
    requests: usize,
}

impl Model {
    fn holding(runs: &[(u32, u32)]) -> Self {
        let held = runs.iter().map(|(first, last)| range(*first, *last)).collect();
        Self { held, has_manifest: true, missing: StatusCode::NOT_FOUND, requests: 0 }
    }

    fn answer(&mut self, request: &Request) -> Response {
        self.requests += 1;
        let key = request.uri().path().trim_start_matches('/');
        if key == Manifest::KEY && self.has_manifest {
            return axum::Json(Manifest::new("model", 1, 64_000)).into_response();
        }
        let layout = Layout::new(1, 64_000).unwrap();
        match Layout::parse_key(key).map(LedgerRange::first) {
            Some(ledger) if self.held.contains(ledger) && layout.key(ledger) == key => {
                StatusCode::OK.into_response()
            }
            _ => self.missing.into_response(),
        }
    }

    async fn open(self) -> (Arc<dyn Bucket>, Arc<Mutex<Self>>) {
        let model = Arc::new(Mutex::new(self));
        let served = model.clone();
        let url = serve(move |request| served.lock().unwrap().answer(request)).await;
        (open(&url).await.unwrap(), model)
    }
}

#[tokio::test]
async fn the_ends_of_a_large_store_take_few_requests() {
    let stores: [&[(u32, u32)]; 4] = [
        &[(2, 65_000_000)],
        &[(50_457_424, 65_000_000)],
        &[(2, 1_023), (1_025, 33_554_430), (33_554_440, 65_000_000)],
        &[(2, 2)],
    ];
    for (runs, missing) in stores.iter().flat_map(|it| [(it, 404), (it, 403)]) {
        let missing = StatusCode::from_u16(missing).unwrap();
        let (bucket, model) = Model { missing, ..Model::holding(runs) }.open().await;
        let ends = range(runs[0].0, runs[runs.len() - 1].1);
        assert_eq!(bucket.bounds().await.unwrap(), Some(ends));
        let for_bounds = std::mem::take(&mut model.lock().unwrap().requests);
        assert_eq!(bucket.newest().await.unwrap(), Some(ends.last()));
        let for_a_poll = model.lock().unwrap().requests;
        assert!(for_bounds < 500 && for_a_poll <= 3, "{ends}: {for_bounds}, {for_a_poll}");
    }
}

#[tokio::test]
async fn a_store_that_the_search_misses_is_not_called_empty_and_a_hint_finds_it() {
    for has_manifest in [true, false] {
        let model = Model { has_manifest, ..Model::holding(&[(63_092_982, 63_093_001)]) };
        let (bucket, _) = model.open().await;
        assert_refused(bucket.bounds().await, "Usage", "give --from");
        bucket.hint(LedgerRange::starting_at(LedgerSeq(63_092_970)));
        assert_eq!(bucket.bounds().await.unwrap(), Some(range(63_092_982, 63_093_001)));
    }
}

#[tokio::test]
async fn a_listing_is_exact_beyond_the_bounds_that_were_found() {
    let (bucket, _) = Model::holding(&[(2, 9), (700, 701), (740, 740)]).open().await;
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(2, 9)));
    let listed = list_all(&*bucket, range(690, 750)).await;
    assert!(listed.iter().map(|object| object.ledgers.first().0).eq([700, 701, 740]));
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(2, 740)));
}

#[tokio::test]
async fn a_live_store_is_seen_to_grow_to_skip_a_ledger_and_to_be_trimmed() {
    let (bucket, model) = Model::holding(&[(2, 100)]).open().await;
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(2, 100)));
    model.lock().unwrap().held = [range(40, 100), range(102, 120)].into_iter().collect();
    assert_eq!(bucket.newest().await.unwrap(), Some(LedgerSeq(100)));
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(30)).await;
    tokio::time::resume();
    assert_eq!(bucket.newest().await.unwrap(), Some(LedgerSeq(120)));
    model.lock().unwrap().held.insert(range(121, 130));
    assert_eq!(bucket.newest().await.unwrap(), Some(LedgerSeq(130)));
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(40, 130)));
}

#[tokio::test]
async fn lost_access_is_not_taken_for_missing_ledgers() {
    for missing in [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND] {
        let (bucket, model) = Model { missing, ..Model::holding(&[(2, 9)]) }.open().await;
        let objects = list_all(&*bucket, range(5, 20)).await;
        assert_eq!(objects.len(), 5);
        model.lock().unwrap().held.remove(range(5, 5));
        assert_refused(bucket.fetch(&objects[0]).await, "NotFound", "--5.xdr.zst");

        *model.lock().unwrap() = Model { missing: StatusCode::FORBIDDEN, ..Model::holding(&[]) };
        assert_refused(bucket.fetch(&objects[1]).await, "Denied", "403");
        assert_refused(bucket.list(range(5, 20)).await, "Denied", "403");
        assert_refused(bucket.newest().await, "Denied", "403");
    }
}

#[tokio::test]
async fn real_folders_read_the_same_over_http_even_without_head() {
    let Some(corpus) = corpus() else { return };
    let cases = [
        ("pubnet", 30_822_015, 30_822_025),
        ("pubnet-meta-v2", 30_822_015, 30_822_025),
        ("testnet-batched", 1_410_100, 1_410_200),
    ];
    for ((name, first, last), has_head) in cases.into_iter().zip([true, false, true]) {
        let folder = corpus.join("ledgers").join(name);
        let root = folder.clone();
        let url = serve(move |request| match fs::read(root.join(&request.uri().path()[3..])) {
            _ if request.method() == Method::HEAD && !has_head => {
                StatusCode::NOT_IMPLEMENTED.into_response()
            }
            Ok(bytes) => bytes.into_response(),
            Err(_) => StatusCode::NOT_FOUND.into_response(),
        });
        let bucket = open(&format!("{}/a/", url.await)).await.unwrap();
        let on_disk = open_path(&folder).await.unwrap();
        assert_eq!(bucket.network(), on_disk.network());
        let objects = list_all(&*bucket, range(first, last)).await;
        assert_eq!(objects, list_all(&*on_disk, range(first, last)).await, "{name}");
        let (ledger, xdr) = bucket.fetch(&objects[0]).await.unwrap().unpack().unwrap().remove(0);
        assert!(part(&decode_folder(&folder), ledger.0, ledger.0)[&ledger.0] == xdr, "{name}");
    }
}

#[tokio::test]
async fn a_server_that_is_no_bucket_is_refused() {
    let everything = serve(|_| "<html>".into_response()).await;
    assert_refused(open(&everything).await, "Usage", "answers every path");
    let locked = serve(|_| StatusCode::UNAUTHORIZED.into_response()).await;
    assert_refused(open(&locked).await, "Denied", "401");
}

#[tokio::test]
async fn secrets_in_the_url_are_sent_and_never_shown() {
    let model = Arc::new(Mutex::new(Model::holding(&[(2, 9)])));
    let served = model.clone();
    let url = serve(move |request| {
        assert_eq!(request.uri().query(), Some("sig=hunter2"));
        assert_eq!(request.headers()["authorization"], "Basic bWU6aHVudGVyMg==");
        served.lock().unwrap().answer(request)
    });
    let url = url.await;
    let with_secrets = url.replace("://", "://me:hunter2@") + "/?sig=hunter2";
    let bucket = open(&with_secrets).await.unwrap();
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(2, 9)));
    assert_eq!(bucket.name(), url);
    model.lock().unwrap().missing = StatusCode::BAD_REQUEST;
    let shown = format!("{:?} {:?}", bucket.newest().await, with_secrets.parse::<Location>());
    assert!(shown.contains("400") && !shown.contains("hunter2"), "{shown}");
}
