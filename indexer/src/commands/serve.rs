use std::{
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use anyhow::{Context as _, Result};
use ledgerproof_ingest::bucket::Location;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Api, Settings, Token, Upstream},
    context::{Context, on_signal},
    exit::Exit,
};

const DEFAULT_LISTEN: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8080));
/// About half a megabyte of trades.
const DEFAULT_MAX_PAGE_ROWS: u32 = 1_000;
const DEFAULT_TIMEOUT_SECONDS: u16 = 15;

/// Serve the read-only HTTP API, and a status page
///
/// The routes are described at /v1/openapi.json. Stellar RPC's history methods are at /rpc.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof serve
  ledgerproof serve s3://my-galexie/pubnet
  LEDGERPROOF_TOKEN=$(cat token) ledgerproof serve --listen 0.0.0.0:8080")]
pub(crate) struct Args {
    /// Read for the meta in RPC replies, and for ledgers of which the lake keeps only the index
    bucket: Option<Location>,

    /// An IP address and a port; port 0 takes any that is free [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "LEDGERPROOF_LISTEN")]
    listen: Option<SocketAddr>,

    /// Demand this bearer token
    #[arg(long, env = "LEDGERPROOF_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Refuse a request for a larger page [default: 1000]
    #[arg(long, value_name = "ROWS", env = "LEDGERPROOF_MAX_PAGE_ROWS")]
    max_page_rows: Option<NonZeroU32>,

    /// Give up on a request, and on its statements, after this long [default: 15]
    #[arg(long, value_name = "SECONDS", env = "LEDGERPROOF_REQUEST_TIMEOUT")]
    request_timeout: Option<NonZeroU16>,

    /// A Stellar RPC server, for the methods that /rpc does not answer itself
    #[arg(long, value_name = "URL", env = "LEDGERPROOF_RPC_UPSTREAM", hide_env_values = true)]
    rpc_upstream: Option<String>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let file = &context.config;
        let address = self.listen.or(file.listen).unwrap_or(DEFAULT_LISTEN);
        let token = self.token.as_deref().or(file.token.as_deref()).map(Token::new).transpose()?;
        let rows = self.max_page_rows.or(file.max_page_rows);
        let seconds = self.request_timeout.or(file.request_timeout);
        let upstream = self.rpc_upstream.as_deref().or(file.rpc_upstream.as_deref());
        let settings = Settings {
            token,
            rpc_upstream: upstream.map(Upstream::new).transpose()?,
            max_page_rows: rows.map_or(DEFAULT_MAX_PAGE_ROWS, NonZeroU32::get),
            timeout: Duration::from_secs(
                seconds.map_or(DEFAULT_TIMEOUT_SECONDS, Into::into).into(),
            ),
            prices: file.prices.clone(),
            tokens: file.tokens.clone(),
        };
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        let stop = CancellationToken::new();
        let stores = context.unchecked_stores().await?;
        let bucket = context.bucket_behind(self.bucket.as_ref(), stores.pipeline()).await?;
        let api = Api::open(stores, bucket, settings, stop.clone()).await?;
        on_signal(move || stop.cancel())?;
        if token.is_none() && !address.ip().is_loopback() {
            tracing::warn!("anyone who can reach {address} can query it: --token prevents that");
        }
        tracing::info!("serving on http://{}", listener.local_addr()?);
        api.serve(listener).await?;
        Ok(Exit::Done)
    }
}
