//! Replies from ClickHouse that begin with HTTP 200 and are failures, made by a proxy.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Request, State},
    response::Response,
};
use ledgerproof_core::RangeSet;
use ledgerproof_ingest::{ClickHouseLake, Pipeline, Workers};
use ledgerproof_services::describe;
use tokio::{net::TcpListener, task::JoinSet};
use url::Url;

use crate::support::{
    deployment::{Deployment, clean, ingest_of, windows_of},
    story,
};

const STALLED: &str = "Code: 209. DB::NetException: Timeout exceeded while reading from socket. \
                       (SOCKET_TIMEOUT) (version 25.8.1.1 (official build))\n";
const TIMED_OUT: &str = "Code: 159. DB::Exception: Timeout exceeded: elapsed 30 seconds. \
                         (TIMEOUT_EXCEEDED) (version 25.8.1.1 (official build))\n";

#[derive(Clone, Copy, Debug)]
enum Harm {
    /// The statement is not run, and only a header says so.
    Swallow,
    /// So many halves of the result, then an error's text, and a proper end.
    AppendError(usize),
    /// So many halves of the result, and then the connection breaks.
    Break(usize),
}

struct Proxy {
    server: Url,
    /// What to do to the statements that hold this text.
    harm: Mutex<Option<(&'static str, Harm)>>,
}

/// A pipeline whose lake is behind the proxy, which ends when the set is dropped.
async fn proxied(stores: &Deployment) -> (Pipeline, Arc<Proxy>, JoinSet<()>) {
    let mut url = Url::parse(&stores.names.lake_url()).unwrap();
    let server = url.origin().ascii_serialization().parse().unwrap();
    let proxy = Arc::new(Proxy { server, harm: Mutex::default() });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let router = Router::new().fallback(relay).with_state(proxy.clone());
    let mut task = JoinSet::new();
    task.spawn(async { axum::serve(listener, router).await.unwrap() });

    let mut connections = stores.connect();
    connections.lake =
        Some(Arc::new(ClickHouseLake::new(url.as_str(), Workers::default()).unwrap()));
    (connections.pipeline(windows_of(4)), proxy, task)
}

async fn relay(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return Response::default() };
    let mut url = proxy.server.clone();
    url.set_query(head.uri.query());
    let in_url = url.query_pairs().find(|(name, _)| name == "query").map(|(_, sql)| sql);
    let sql = in_url.unwrap_or_else(|| String::from_utf8_lossy(&body));
    let harm = proxy.harm.lock().unwrap().filter(|(text, _)| sql.contains(text)).map(|it| it.1);
    if let Some(Harm::Swallow) = harm {
        let reply = Response::builder().header("X-ClickHouse-Exception-Code", "209");
        return reply.body(STALLED.into()).unwrap();
    }

    head.headers.remove("transfer-encoding");
    let client = ledgerproof_services::http::client(&url).build().unwrap();
    let reply = client.request(head.method, url).headers(head.headers).body(body).send().await;
    let reply = reply.unwrap();
    let status = reply.status();
    let result = reply.bytes().await.unwrap();
    let part = |halves: usize| result.slice(..result.len() * halves / 2);
    let body = match harm {
        Some(Harm::AppendError(halves)) => [part(halves), TIMED_OUT.into()].concat().into(),
        Some(Harm::Break(halves)) => {
            let pieces = [Ok(part(halves)), Err::<Bytes, _>("broken")];
            // Yielding lets the server send what it has before it meets the error.
            let slowly = futures::StreamExt::then(futures::stream::iter(pieces), |piece| async {
                tokio::task::yield_now().await;
                piece
            });
            Body::from_stream(slowly)
        }
        _ => result.into(),
    };
    Response::builder().status(status).body(body).unwrap()
}

#[tokio::test]
async fn insert_that_fails_behind_http_200_is_a_failure_and_covers_nothing() {
    let stores = Deployment::lake_alone();
    let whole = ingest_of(story::whole());
    let (pipeline, proxy, _task) = proxied(&stores).await;
    for insert in ["INSERT INTO contract_events", "INSERT INTO ledgers"] {
        *proxy.harm.lock().unwrap() = Some((insert, Harm::Swallow));
        let error = describe(&pipeline.ingest(&whole).await.unwrap_err());
        assert!(error.contains("209"), "{error}");
        let coverage = pipeline.lake().unwrap().coverage(&whole.ledgers).await.unwrap();
        assert_eq!(coverage.held, RangeSet::new());
    }
    *proxy.harm.lock().unwrap() = None;
    clean(pipeline.ingest(&whole).await.unwrap());
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn select_cut_short_is_an_error_and_never_a_short_result() {
    let stores = Deployment::lake_alone();
    stores.ingest(story::whole()).await;
    let (pipeline, proxy, _task) = proxied(&stores).await;
    let lake = pipeline.lake().unwrap();
    let start_up = async || {
        lake.facts().await?;
        lake.coverage(&story::whole().into()).await?;
        lake.read_unchecked(story::whole()).await
    };
    assert_eq!(start_up().await.unwrap().ledgers.len(), 12);
    let selects = ["FROM requested_ranges", "lagInFrame", "ingested_at", "FROM contract_events"];
    let harms = (0..=2).flat_map(|halves| [Harm::AppendError(halves), Harm::Break(halves)]);
    for (harm, select) in harms.flat_map(|harm| selects.map(|select| (harm, select))) {
        *proxy.harm.lock().unwrap() = Some((select, harm));
        let Err(error) = start_up().await else { panic!("{harm:?} in {select} went unnoticed") };
        let names_the_cause = describe(&error).contains("TIMEOUT_EXCEEDED");
        assert!(
            names_the_cause || matches!(harm, Harm::Break(_)),
            "{harm:?} in {select}: {error:?}"
        );
    }
}
