//! A loopback proxy in front of ClickHouse, for models of what the tests' server lacks.

use axum::{
    Router,
    body::Bytes,
    extract::Request,
    http::{HeaderMap, Method},
    response::{IntoResponse, Response},
};
use tokio::{net::TcpListener, runtime::Runtime};
use url::Url;

/// A request that the proxy has read whole.
#[derive(Clone)]
pub(super) struct Statement {
    method: Method,
    path: String,
    headers: HeaderMap,
    pub(super) options: Vec<(String, String)>,
    pub(super) body: Bytes,
}

impl Statement {
    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn sql(&self) -> String {
        self.option("query").map_or_else(|| String::from_utf8_lossy(&self.body).into(), Into::into)
    }

    pub(super) async fn send(self, server: &str) -> Response {
        let url = Url::parse(server).unwrap();
        let client = ledgerproof_services::http::client(&url).build().unwrap();
        let target = url.origin().ascii_serialization() + &self.path;
        let request = client.request(self.method, target).query(&self.options);
        let reply = request.headers(self.headers).body(self.body).send().await.unwrap();
        (reply.status(), reply.bytes().await.unwrap()).into_response()
    }
}

/// Serves until the runtime is dropped. Returns `lake_url` with the proxy's port.
pub(super) fn start<F: Future<Output = Response> + Send>(
    runtime: &Runtime,
    lake_url: &str,
    handle: impl Fn(Statement) -> F + Clone + Send + Sync + 'static,
) -> String {
    let read = move |request: Request| async move {
        let (mut head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        head.headers.remove("transfer-encoding");
        head.headers.remove("content-length");
        let query = head.uri.query().unwrap_or_default().as_bytes();
        let options = url::form_urlencoded::parse(query).into_owned().collect();
        let path = head.uri.path().to_owned();
        handle(Statement { method: head.method, path, headers: head.headers, options, body }).await
    };
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut url = Url::parse(lake_url).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    runtime.spawn(axum::serve(listener, Router::new().fallback(read)).into_future());
    url.into()
}
