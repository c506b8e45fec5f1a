//! `ingest --follow` on a model of a store with 65 million objects, which counts its requests.

use std::{
    collections::HashMap,
    fmt::Write,
    fs,
    net::TcpListener,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use axum::{
    Router,
    extract::{Query, State},
    http::{Method, StatusCode, Uri},
};
use ledgerproof_containers::testing::eventually;
use ledgerproof_core::{LedgerSeq, layout::Layout};
use tokio::runtime::Runtime;

use crate::support::{Indexer, Process};

const TIP: u32 = 65_000_000;
const PARTITION: u32 = 64_000;
/// The ledgers on either side of the tip that have content.
const NEAR_TIP: u32 = 20;
/// Requests for objects below this ledger fill history, and are not counted.
const OLDEST_STRETCH: u32 = 20_000;

/// Answers as S3 does for the bucket `store`, and so also as a web server does for that folder.
struct Store {
    folder: PathBuf,
    newest: AtomicU32,
    lists: AtomicU32,
    reads: AtomicU32,
    history_reads: AtomicU32,
}

fn key(ledger: u32) -> String {
    Layout::new(1, PARTITION).unwrap().key(LedgerSeq(ledger))
}

impl Store {
    fn serve(indexer: &Indexer, runtime: &Runtime) -> (Arc<Self>, String) {
        let sizes = format!(
            "--from {} --ledgers {} --batches-per-partition {PARTITION}",
            TIP - NEAR_TIP,
            2 * NEAR_TIP
        );
        let generate = format!("fixture generate --out tip {sizes}");
        indexer.ok(&generate.split(' ').collect::<Vec<_>>());
        let store = Arc::new(Self {
            folder: indexer.dir().join("tip"),
            newest: TIP.into(),
            lists: 0.into(),
            reads: 0.into(),
            history_reads: 0.into(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(answer).with_state(store.clone());
        runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await
        });
        (store, url)
    }

    /// Names sort newest first.
    fn list(&self, query: &HashMap<String, String>) -> String {
        self.lists.fetch_add(1, Relaxed);
        let prefix = &query["prefix"];
        let after = query.get("continuation-token").or(query.get("start-after"));
        let after = after.map_or("", String::as_str);
        let top = after
            .strip_prefix(prefix)
            .and_then(|name| u32::from_str_radix(name.get(..8)?, 16).ok());
        let top = (u32::MAX - top.unwrap_or(0)).min(self.newest.load(Relaxed));
        let names: Box<dyn Iterator<Item = String>> =
            if let Some(held) = Layout::parse_partition(prefix.trim_end_matches('/')) {
                Box::new((held.first().0.max(2)..=held.last().0.min(top)).rev().map(key))
            } else {
                let folder =
                    |index| key(index * PARTITION).split_inclusive('/').next().map(String::from);
                Box::new((0..=top / PARTITION).rev().filter_map(folder))
            };
        let mut names = names.filter(|name| name.as_str() > after);
        let page: Vec<_> = names.by_ref().take(query["max-keys"].parse().unwrap()).collect();
        let mut xml = String::new();
        for name in &page {
            if name.ends_with('/') {
                write!(xml, "<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>").unwrap();
            } else {
                write!(xml, "<Contents><Key>{name}</Key><Size>5000</Size></Contents>").unwrap();
            }
        }
        if let Some((last, _)) = page.last().zip(names.next()) {
            write!(xml, "<NextContinuationToken>{last}</NextContinuationToken>").unwrap();
        }
        format!("<ListBucketResult>{xml}</ListBucketResult>")
    }
}

async fn answer(
    State(store): State<Arc<Store>>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
) -> (StatusCode, Vec<u8>) {
    if query.contains_key("list-type") {
        return (StatusCode::OK, store.list(&query).into());
    }
    let path = uri.path().trim_start_matches("/store/");
    let missing = (StatusCode::NOT_FOUND, b"<Error><Code>NoSuchKey</Code></Error>".to_vec());
    if let Some(ledger) = Layout::parse_key(path).map(|it| it.first().0) {
        if ledger >= OLDEST_STRETCH {
            store.reads.fetch_add(1, Relaxed);
        }
        if path != key(ledger) || !(2..=store.newest.load(Relaxed)).contains(&ledger) {
            return missing;
        }
        if ledger < TIP - NEAR_TIP {
            // Old ledgers exist, and never arrive.
            if method == Method::GET {
                store.history_reads.fetch_add(1, Relaxed);
                std::future::pending::<()>().await;
            }
            return (StatusCode::OK, vec![0; 5_000]);
        }
    }
    fs::read(store.folder.join(path)).map_or(missing, |bytes| (StatusCode::OK, bytes))
}

fn wait_until_served(indexer: &Indexer, follower: &mut Process, ledger: u32) {
    let sql = format!("SELECT ledger FROM ledgers WHERE ledger = {ledger}");
    eventually(&format!("ledger {ledger} is served"), || {
        assert!(follower.is_running(), "{}", follower.log());
        indexer.sql("served", &sql).pop()
    });
}

#[test]
fn the_tip_is_reached_and_history_begun_in_few_requests_over_s3_and_http() {
    for is_s3 in [true, false] {
        let runtime = Runtime::new().unwrap();
        let indexer = Indexer::without_lake();
        let (store, url) = Store::serve(&indexer, &runtime);
        let bucket = if is_s3 { "s3://store".to_owned() } else { format!("{url}/store") };
        let flags = format!(
            "ingest {bucket} --follow --poll-ms 60000 --metrics-listen 127.0.0.1:0 \
             --s3-endpoint {url} --s3-region us-east-1 --anonymous"
        );
        let mut follower = indexer.spawn(&flags.split(' ').collect::<Vec<_>>());
        let health = follower.wait_for_log("metrics are at ").replace("/metrics", "/healthz");
        let client = ledgerproof_services::http::client(&health.parse().unwrap()).build().unwrap();
        assert_eq!(
            runtime.block_on(async { client.get(&health).send().await }).unwrap().status(),
            200
        );
        wait_until_served(&indexer, &mut follower, TIP);
        eventually("history is read", || (store.history_reads.load(Relaxed) > 0).then_some(()));
        // A listing of everything would take 65,000 requests over S3, and 65 million over HTTP.
        let requests = store.lists.load(Relaxed) + store.reads.load(Relaxed);
        println!("{bucket}: {requests} requests");
        assert!(requests < if is_s3 { 150 } else { 600 }, "{bucket}: {requests} requests");
    }
}

#[test]
fn an_idle_follower_does_not_list_and_still_sees_the_next_ledger() {
    let runtime = Runtime::new().unwrap();
    let indexer = Indexer::without_lake();
    let (store, url) = Store::serve(&indexer, &runtime);
    let flags = format!(
        "ingest s3://store --follow --last 1 --poll-ms 20 \
         --s3-endpoint {url} --s3-region us-east-1 --anonymous"
    );
    let mut follower = indexer.spawn(&flags.split(' ').collect::<Vec<_>>());
    for tip in [TIP, TIP + 1] {
        store.newest.store(tip, Relaxed);
        wait_until_served(&indexer, &mut follower, tip);
    }
    let lists = store.lists.load(Relaxed);
    let reads = store.reads.load(Relaxed);
    eventually("it has polled 100 times", || {
        (store.reads.load(Relaxed) > reads + 100).then_some(())
    });
    assert_eq!(store.lists.load(Relaxed), lists);
}
