//! The RPC server that gets the methods which need a running stellar-core.

use std::fmt::Display;

use axum::http::header;
use ledgerproof_core::Network;
use ledgerproof_services::{describe, http};
use reqwest::{Client, Url, redirect};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};

use super::{Result, RpcError};
use crate::exit::bail_usage;

/// Also ends the loop of a server that is its own upstream.
const MAX_CALLS: usize = 128;
const MAX_REPLY_BYTES: usize = 16 << 20;

/// Its URL is never shown or logged: providers put keys in it.
pub(crate) struct Upstream {
    url: Url,
    http: Client,
    calls: Semaphore,
    is_of_our_network: OnceCell<()>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
}

impl Upstream {
    pub(crate) fn new(url: &str) -> anyhow::Result<Self> {
        let Some(url) = Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"))
        else {
            bail_usage!("rpc-upstream must be an http:// or https:// URL");
        };
        Ok(Self {
            http: http::client(&url).redirect(redirect::Policy::none()).build()?,
            url,
            calls: Semaphore::new(MAX_CALLS),
            is_of_our_network: OnceCell::new(),
        })
    }

    /// Gives the reply as it came. A call is never repeated, since it may send a transaction.
    pub(super) async fn forward(&self, request: &str, network: Option<&Network>) -> Result<String> {
        let _permit = self.calls.try_acquire().map_err(|_| failed("has too many calls open"))?;
        let network = network.ok_or_else(|| {
            RpcError::internal("the stores name no network yet: run `ledgerproof ingest`")
        })?;
        self.is_of_our_network.get_or_try_init(|| self.check_network(network)).await?;
        self.post(request.to_owned()).await
    }

    /// Another network's entries and simulations would pass for this one's.
    async fn check_network(&self, ours: &Network) -> Result<()> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "getNetwork"});
        let reply = self.post(request.to_string()).await?;
        let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
        match reply["result"]["passphrase"].as_str().map(Network::from_passphrase) {
            Some(theirs) if theirs == *ours => Ok(()),
            Some(theirs) => Err(failed(format!(
                "is of the network {:.100?}, not \"{ours}\"",
                theirs.to_string()
            ))),
            None => Err(failed("does not name its network")),
        }
    }

    async fn post(&self, request: String) -> Result<String> {
        let unreachable = |error: reqwest::Error| {
            tracing::warn!("rpc-upstream: {}", describe(&error.without_url()));
            RpcError::internal("the upstream server is unreachable")
        };
        let post = self.http.post(self.url.clone()).body(request);
        let post = post.header(header::CONTENT_TYPE, "application/json");
        let mut response = post.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(failed(format!("sent more than {MAX_REPLY_BYTES} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        let is_reply = |text: &String| serde_json::from_str::<Reply>(text).is_ok();
        let reply = String::from_utf8(body).ok().filter(is_reply);
        reply
            .ok_or_else(|| failed(format!("answered {} with no JSON-RPC reply", response.status())))
    }
}

fn failed(how: impl Display) -> RpcError {
    let message = format!("the upstream server {how}");
    tracing::warn!("{message}");
    RpcError::internal(message)
}
