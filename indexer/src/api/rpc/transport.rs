//! JSON-RPC 2.0 over HTTP: single calls, batches and notifications.

use std::sync::Arc;

use axum::{
    body::{Body, to_bytes},
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, post},
};
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, timeout_at};

use super::{METHODS, Result, Rpc, RpcError};
use crate::api::problem::Problem;

/// Stellar RPC's own limit.
const MAX_REQUEST_BYTES: usize = 512 << 10;
/// Each reply is held until the last is ready.
const MAX_BATCH: usize = 10;

pub(super) fn handlers() -> MethodRouter<Arc<Rpc>> {
    let preflight = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "POST"),
        // The wildcard does not stand for `authorization`.
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "*, authorization"),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    post(respond).options((StatusCode::NO_CONTENT, preflight)).fallback(async || {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, "send JSON-RPC 2.0 by POST")
    })
}

async fn respond(State(rpc): State<Arc<Rpc>>, body: Body) -> Response {
    let deadline = Instant::now() + rpc.api.settings.timeout;
    let (status, reply) = match timeout_at(deadline, to_bytes(body, MAX_REQUEST_BYTES)).await {
        Ok(Ok(body)) => (StatusCode::OK, rpc.answer_body(&body, deadline).await),
        Ok(Err(_)) => {
            let why = format!("a request may have at most {MAX_REQUEST_BYTES} bytes");
            (StatusCode::PAYLOAD_TOO_LARGE, Err(RpcError::invalid_request(why)))
        }
        Err(_) => (StatusCode::REQUEST_TIMEOUT, Err(Problem::timed_out().into())),
    };
    match reply.unwrap_or_else(|error| Some(failure(&Value::Null, &error))) {
        Some(json) => (status, [(header::CONTENT_TYPE, "application/json")], json).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    }
}

impl Rpc {
    /// `None` if there were only notifications.
    async fn answer_body(&self, body: &[u8], deadline: Instant) -> Result<Option<String>> {
        let body: &RawValue = serde_json::from_slice(body).map_err(RpcError::not_json)?;
        let Ok(batch) = serde_json::from_str::<Vec<&RawValue>>(body.get()) else {
            return Ok(self.answer(body, deadline).await);
        };
        if !(1..=MAX_BATCH).contains(&batch.len()) {
            return Err(RpcError::invalid_request(format!("a batch has 1 to {MAX_BATCH} calls")));
        }
        let mut replies = Vec::new();
        for request in batch {
            replies.extend(self.answer(request, deadline).await);
        }
        Ok((!replies.is_empty()).then(|| format!("[{}]", replies.join(","))))
    }

    async fn answer(&self, raw: &RawValue, deadline: Instant) -> Option<String> {
        let request: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        let id = &request["id"];
        if !(id.is_null() || id.is_string() || id.is_number()) {
            let error = RpcError::invalid_request("id must be a string or a number");
            return Some(failure(&Value::Null, &error));
        }
        let Some(method) = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0")
        else {
            let why = r#"a request is an object with "jsonrpc": "2.0" and a method"#;
            return Some(failure(id, &RpcError::invalid_request(why)));
        };
        let reply = async {
            match self.call(method, &request["params"]).await? {
                Some(result) => Ok(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)),
                None => self.forward(method, raw).await,
            }
        };
        let reply = timeout_at(deadline, reply).await;
        let reply = reply.unwrap_or_else(|_| Err(Problem::timed_out().into()));
        request.get("id").map(|id| reply.unwrap_or_else(|error| failure(id, &error)))
    }

    async fn forward(&self, method: &str, request: &RawValue) -> Result<String> {
        let Some(upstream) = &self.api.settings.rpc_upstream else {
            return Err(RpcError::method_not_found(format!(
                "{method:.64} is not served here, and there is no --rpc-upstream to forward it to. \
                 This server answers {METHODS}"
            )));
        };
        // The served tier's word, so that an application can send while the lake is down.
        let snapshot = self.api.snapshot().await?;
        upstream.forward(request.get(), snapshot.facts.network.as_ref()).await
    }
}

fn failure(id: &Value, error: &RpcError) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()
}
