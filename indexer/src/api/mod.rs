//! The HTTP API, Stellar RPC and the page. Nothing here writes to a store.
//!
//! Each [`Route`](route::Route) is declared once, in [`routes`]. The router, the checks on its
//! parameters and the OpenAPI document are all made from that declaration.

mod command;
mod coverage;
mod database;
mod guard;
mod lake;
mod list;
mod listener;
mod locate;
mod openapi;
mod page;
mod params;
mod pricer;
mod problem;
mod route;
mod routes;
mod rpc;
mod snapshot;
mod span;
mod tokens;
mod warm;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{Router, http::StatusCode, middleware};
use ledgerproof_core::{TypedAsset, price::PriceSettings, token::Metadata};
use ledgerproof_ingest::{Stores, bucket::Bucket};
use tokio::{
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::sync::CancellationToken;

use self::{database::Database, pricer::Moments, problem::Problem, snapshot::Snapshots};
pub(crate) use self::{
    guard::Token,
    routes::{
        markets::Markets,
        price::{AsOf, OnePrice},
    },
    rpc::Upstream,
};
use crate::{ops, status::Monitor};

/// Each holds a whole ledger in memory.
const MAX_LAKE_READS: usize = 4;
/// Each holds up to a page of rows.
const MAX_STREAMS: usize = 256;
/// A client that takes nothing for this many request timeouts is dropped.
const STALL_TIMEOUTS: u32 = 2;

pub(crate) struct Settings {
    pub(crate) token: Option<Token>,
    pub(crate) max_page_rows: u32,
    /// For a request, and for each of its statements.
    pub(crate) timeout: Duration,
    pub(crate) rpc_upstream: Option<Upstream>,
    pub(crate) prices: PriceSettings,
    pub(crate) tokens: BTreeMap<TypedAsset, Metadata>,
}

/// What all requests share.
pub(crate) struct Api {
    settings: Settings,
    stores: Stores,
    /// For the ledgers of which the lake keeps only the index.
    bucket: Option<Arc<dyn Bucket>>,
    monitor: Arc<Monitor>,
    database: Database,
    snapshots: Snapshots,
    moments: Moments,
    demand: warm::Demand,
    lake_reads: Semaphore,
    streams: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Api {
    /// Fails unless the served tier can be reached. The lake need not be up.
    pub(crate) async fn open(
        stores: Stores,
        bucket: Option<Arc<dyn Bucket>>,
        settings: Settings,
        stop: CancellationToken,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            database: Database::beside(stores.postgres(), settings.timeout).await?,
            monitor: Monitor::new(stores.clone()).into(),
            snapshots: Snapshots::default(),
            moments: Moments::default(),
            demand: warm::Demand::default(),
            lake_reads: Semaphore::new(MAX_LAKE_READS),
            streams: Semaphore::new(MAX_STREAMS).into(),
            settings,
            stores,
            bucket,
            stop,
        }))
    }

    /// Serves until it is stopped. Streams then end at once, and requests get one timeout to finish.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let listener =
            listener::WriteTimeoutListener::new(listener, self.settings.timeout * STALL_TIMEOUTS);
        let server = axum::serve(listener, self.router())
            .with_graceful_shutdown(self.stop.clone().cancelled_owned());
        let overdue = async {
            self.stop.cancelled().await;
            tokio::time::sleep(self.settings.timeout).await;
        };
        tokio::select! {
            outcome = server => outcome?,
            () = overdue => {}
        }
        Ok(())
    }

    fn admit_stream(&self) -> problem::Result<OwnedSemaphorePermit> {
        let permit = self.streams.clone().try_acquire_owned();
        permit.map_err(|_| Problem::unavailable("too many streams are open"))
    }

    fn router(self: &Arc<Self>) -> Router {
        let document = openapi::router(self.clone());
        let router = routes::all().into_iter().fold(document, |router, it| it.mount(router, self));
        (router.merge(page::router()).merge(ops::router(self.monitor.clone())))
            .merge(rpc::router(self.clone()))
            .fallback(async || Problem::not_found("no such route: /v1/openapi.json lists them"))
            .method_not_allowed_fallback(async || {
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this API is read-only: use GET")
            })
            .layer(middleware::from_fn_with_state(self.settings.token, guard::guard))
    }
}
