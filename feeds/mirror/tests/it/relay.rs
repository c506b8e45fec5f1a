//! Stands between a mirror and ClickHouse, to record its statements and to kill it at one.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
};
use ledgerproof_mirror::Mirror;
use tokio::{
    net::TcpListener,
    sync::{Notify, RwLock},
};
use url::Url;

use crate::rig::Rig;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Death {
    /// The mirror dies before its statement reaches the server.
    Before,
    After,
    /// The mirror lives, and finds the server gone for this statement.
    OfTheServer,
    /// The mirror lives, and gets no answer to this statement.
    OfTheConnection,
}

type Judge = Box<dyn FnMut(&str) -> Option<Death> + Send>;

struct Relay {
    server: String,
    client: reqwest::Client,
    statements: Mutex<Vec<String>>,
    /// `None` once the mirror is dead.
    judge: Mutex<Option<Judge>>,
    died: Notify,
    in_flight: Arc<RwLock<()>>,
}

/// Runs a command until it ends or `judge` kills it. Returns its statements, and if it was killed.
pub(crate) async fn run(
    rig: &Rig,
    judge: impl FnMut(&str) -> Option<Death> + Send + 'static,
    command: impl AsyncFnOnce(&Mirror),
) -> (Vec<String>, bool) {
    let mut url = Url::parse(&rig.lake).unwrap();
    let server = url.origin().ascii_serialization();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    // This also installs the TLS provider that any client needs.
    let mirror = rig.mirror_at(url.as_str());
    let relay = Arc::new(Relay {
        server,
        client: reqwest::Client::builder().no_proxy().build().unwrap(),
        statements: Mutex::default(),
        judge: Mutex::new(Some(Box::new(judge))),
        died: Notify::new(),
        in_flight: Arc::default(),
    });
    let routes = Router::new().fallback(pass_on).layer(DefaultBodyLimit::disable());
    let serving = axum::serve(listener, routes.with_state(Arc::clone(&relay)));
    let serving = tokio::spawn(serving.into_future());

    let was_killed = tokio::select! {
        () = command(&mirror) => false,
        () = relay.died.notified() => true,
    };
    serving.abort();
    drop(relay.in_flight.write().await);
    (relay.statements.lock().unwrap().clone(), was_killed)
}

async fn pass_on(
    State(relay): State<Arc<Relay>>,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, Bytes) {
    let url = Url::parse(&format!("{}{uri}", relay.server)).unwrap();
    let insert = url.query_pairs().find(|(key, _)| key == "query").map(|(_, sql)| sql.into_owned());
    let statement = insert.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned());
    let landing = Arc::clone(&relay.in_flight).read_owned().await;
    let death = {
        let mut judge = relay.judge.lock().unwrap();
        let death = judge.as_mut().map_or(Some(Death::Before), |judge| judge(&statement));
        if death == Some(Death::OfTheServer) {
            return (StatusCode::SERVICE_UNAVAILABLE, Bytes::new());
        }
        judge.take_if(|_| matches!(death, Some(Death::Before | Death::After)));
        death
    };
    if death == Some(Death::OfTheConnection) {
        drop(landing);
        return std::future::pending().await;
    }
    relay.statements.lock().unwrap().push(statement);
    headers.remove("transfer-encoding");
    let request = relay.client.post(url).headers(headers).body(body);
    // A statement that has left lands, though its sender is gone.
    let answer = tokio::spawn(async move {
        let _landing = landing;
        if death == Some(Death::Before) {
            return Default::default();
        }
        let response = request.send().await.unwrap();
        (response.status(), response.bytes().await.unwrap())
    });
    if death.is_some() {
        relay.died.notify_one();
        std::future::pending::<()>().await;
    }
    answer.await.unwrap()
}

/// Kills a `sync` at its first insert into a table.
pub(crate) async fn kill_sync(rig: &Rig, death: Death, table: &'static str) {
    let judge =
        move |sql: &str| (sql.starts_with("INSERT") && sql.contains(table)).then_some(death);
    let (_, was_killed) = run(rig, judge, async |mirror| drop(mirror.sync(&[]).await)).await;
    assert!(was_killed);
}

pub(crate) async fn statements(rig: &Rig, command: impl AsyncFnOnce(&Mirror)) -> Vec<String> {
    run(rig, |_| None, command).await.0
}
