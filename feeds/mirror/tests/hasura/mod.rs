//! A GraphQL server on loopback that behaves as Envio's Hasura does: it caps pages silently,
//! sorts ids by a collation, and reports failures under HTTP 200.

#![allow(dead_code, reason = "the tests, the command tests and the benchmark each use a part")]
#![allow(clippy::unwrap_used, reason = "a fault here is the test's own")]

mod execute;
mod schema;
mod table;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

pub(crate) use self::table::Table;

/// A cell that is served as [`World::verbatim`].
pub(crate) const VERBATIM: &str = "<verbatim>";

/// Runs before each request, with its body. It may change the world, or answer in its place.
type Hook = Box<dyn FnMut(&mut World, &str) -> Option<Response> + Send>;

pub(crate) struct World {
    pub(crate) tables: BTreeMap<String, Table>,
    pub(crate) chains: Vec<u64>,
    pub(crate) progress: u64,
    pub(crate) tip: u64,
    pub(crate) row_cap: usize,
    /// Envio before 2.28 has only `chain_metadata`.
    pub(crate) has_meta: bool,
    /// Hasura's `graphql-default` naming.
    pub(crate) is_camel_case: bool,
    /// JSON that a `Value` would not keep as it is.
    pub(crate) verbatim: Option<&'static str>,
    pub(crate) token: Option<String>,
    pub(crate) latency: Duration,
    pub(crate) requests: usize,
    pub(crate) rows_served: usize,
    hook: Option<Hook>,
}

impl World {
    pub(crate) fn table(&mut self, name: &str) -> &mut Table {
        self.tables.get_mut(name).unwrap()
    }

    pub(crate) fn create(&mut self, name: &str, fields: &[(&str, &str)]) -> &mut Table {
        self.tables.insert(name.to_owned(), Table::new(fields));
        self.table(name)
    }

    pub(crate) fn advance_to(&mut self, block: u64) {
        (self.progress, self.tip) = (block, block);
    }

    pub(crate) fn intercept(
        &mut self,
        hook: impl FnMut(&mut Self, &str) -> Option<Response> + Send + 'static,
    ) {
        self.hook = Some(Box::new(hook));
    }

    pub(crate) fn stop_intercepting(&mut self) {
        self.hook = None;
    }

    fn answer(&mut self, headers: &HeaderMap, body: &str) -> Response {
        self.requests += 1;
        let offered = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        if self.token.as_ref().is_some_and(|token| offered != format!("Bearer {token}")) {
            return (StatusCode::UNAUTHORIZED, format!("{offered} is not valid")).into_response();
        }
        if let Some(mut hook) = self.hook.take() {
            let answer = hook(self, body);
            self.hook = Some(hook);
            if let Some(answer) = answer {
                return answer;
            }
        }
        match serde_json::from_str::<Value>(body).map(|request| execute::request(self, &request)) {
            Ok(Ok(data)) => data.into_response(),
            Ok(Err(why)) => failure("validation-failed", &why),
            Err(why) => failure("parse-failed", &why.to_string()),
        }
    }
}

/// An error as Hasura sends it, under HTTP 200.
pub(crate) fn failure(code: &str, message: &str) -> Response {
    let error = json!({ "message": message, "extensions": { "path": "$", "code": code } });
    json!({ "errors": [error] }).to_string().into_response()
}

pub(crate) struct Hasura {
    pub(crate) url: String,
    world: Arc<Mutex<World>>,
    server: JoinHandle<()>,
}

impl Hasura {
    /// Chain 100 at block 1000, with no entities.
    pub(crate) async fn start() -> Self {
        let world = Arc::new(Mutex::new(World {
            tables: BTreeMap::new(),
            chains: vec![100],
            progress: 1000,
            tip: 1000,
            row_cap: 1000,
            has_meta: true,
            is_camel_case: false,
            verbatim: None,
            token: None,
            latency: Duration::ZERO,
            requests: 0,
            rows_served: 0,
            hook: None,
        }));
        let routes = Router::new().route("/v1/graphql", post(serve)).with_state(Arc::clone(&world));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1/graphql", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self { url, world, server }
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }
}

impl Drop for Hasura {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(
    State(world): State<Arc<Mutex<World>>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let (answer, latency) = {
        let mut world = world.lock().unwrap();
        (world.answer(&headers, &body), world.latency)
    };
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    answer
}
