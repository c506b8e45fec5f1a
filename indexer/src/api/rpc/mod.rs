//! Stellar RPC's history methods at `/rpc`, answered from checked ledgers.

mod error;
mod events;
mod history;
mod ledgers;
mod paging;
mod scan;
mod transactions;
mod transport;
mod upstream;

use std::sync::Arc;

use axum::Router;
use base64::{Engine, prelude::BASE64_STANDARD};
use ledgerproof_core::{Limits, Timestamp};
use ledgerproof_ingest::lake::Lake;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

pub(crate) use self::upstream::Upstream;
use self::{
    error::{Result, RpcError},
    history::HistoryCache,
};
use super::Api;

pub(super) const PATH: &str = "/rpc";

/// For the error that refuses any other.
const METHODS: &str = "getEvents, getTransaction, getTransactions, getLedgers, getLatestLedger, \
    getHealth and getNetwork";

/// What all calls share.
struct Rpc {
    api: Arc<Api>,
    history: HistoryCache,
    /// One for each window of ledgers that is being read.
    reads: Semaphore,
}

pub(super) fn router(api: Arc<Api>) -> Router {
    let reads = Semaphore::new(scan::MAX_READS);
    let rpc = Rpc { api, history: HistoryCache::default(), reads };
    Router::new().route(PATH, transport::handlers().with_state(Arc::new(rpc)))
}

impl Rpc {
    /// `None` for a method that is not answered here.
    async fn call(&self, method: &str, params: &Value) -> Result<Option<Value>> {
        let result = match method {
            "getEvents" => self.get_events(parse(params)?, parse(params)?).await,
            "getTransaction" => self.get_transaction(parse(params)?).await,
            "getTransactions" => self.get_transactions(parse(params)?).await,
            "getLedgers" => self.get_ledgers(parse(params)?).await,
            "getLatestLedger" => self.get_latest_ledger().await,
            "getHealth" => self.get_health().await,
            "getNetwork" => self.get_network().await,
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn lake(&self) -> Result<&Lake> {
        let lake = self.api.stores.pipeline().lake();
        lake.ok_or_else(|| RpcError::internal("history is read from the lake, and there is none"))
    }

    fn limits(&self) -> &Limits {
        &self.api.stores.pipeline().options().limits
    }
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T> {
    let empty = Value::Object(Map::new());
    let params = match params {
        Value::Object(_) => params,
        Value::Null => &empty,
        _ => return Err(RpcError::invalid_params("params must be an object")),
    };
    let format = &params["xdrFormat"];
    if !(format.is_null() || format == "" || format == "base64") {
        return Err(RpcError::invalid_params("xdrFormat: this server gives base64 only"));
    }
    serde_path_to_error::deserialize(params).map_err(RpcError::invalid_params)
}

fn base64(xdr: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(xdr)
}

fn base64_each(items: &[impl AsRef<[u8]>]) -> Vec<String> {
    items.iter().map(base64).collect()
}

fn unix_seconds(time: Timestamp) -> i64 {
    time.millis() / 1_000
}
