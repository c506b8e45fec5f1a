//! The client for ClickHouse, over HTTP.

mod connection;
mod error;
mod transfer;

use std::time::Duration;

use clickhouse::{Client, Compression};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioExecutor};

pub use self::{connection::Connection, transfer::TransferError};
use crate::{Store, StoreError, StoreUrl, address::unsupported_option, first_contact};

const TCP_KEEPALIVE: Duration = Duration::from_mins(1);
/// Shorter than the time for which a server keeps an idle connection, which may be 3 s.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Sent with every statement, to a server that knows the setting.
const SETTINGS: &[(&str, &str)] = &[
    // An acknowledged insert is stored, even if it repeats one whose rows were deleted since.
    ("async_insert", "0"),
    ("insert_deduplicate", "0"),
    ("deduplicate_insert", "disable"),
    // A deletion is done when it returns.
    ("mutations_sync", "2"),
    ("lightweight_deletes_sync", "2"),
    // A read sees every acknowledged write, whichever replica of a hosted service it reaches.
    ("select_sequential_consistency", "1"),
    // A ledger is never in two partitions.
    ("do_not_merge_across_partitions_select_final", "1"),
];

/// A ClickHouse server, which has not been contacted yet.
#[derive(Clone)]
pub struct ClickHouse {
    url: StoreUrl,
    client: Client,
    compression: Compression,
}

impl ClickHouse {
    /// Takes `http[s]://user:password@host:port/database`.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        let url = StoreUrl::parse(Store::Lake, url, &["http", "https"])?;
        if let Some(name) = url.first_unknown_option() {
            let why = unsupported_option(&name);
            return Err(StoreError::Unusable { store: Store::Lake, why });
        }
        // On loopback, compressing costs both ends more than sending the bytes does.
        let compression = if url.is_loopback() { Compression::None } else { Compression::Lz4 };
        let mut client = transport(&url)?
            .with_url(url.origin())
            .with_compression(compression)
            .with_validation(false);
        if let Some(user) = url.user() {
            client = client.with_user(user);
        }
        if let Some(password) = url.password() {
            client = client.with_password(password);
        }
        Ok(Self { url, client, compression })
    }

    /// The database that the URL names.
    pub fn database(&self) -> String {
        self.url.database()
    }

    /// Reaches the server, waiting for it if it is asleep. Creates nothing.
    pub async fn connect(&self) -> Result<Connection, StoreError> {
        let names: Vec<_> = SETTINGS.iter().map(|(name, _)| format!("'{name}'")).collect();
        let sql = format!(
            "SELECT name, value FROM system.settings WHERE name IN ('readonly', {})",
            names.join(", ")
        );
        let mut connection = Connection::new(self);
        let ask = || connection.fetch::<(String, String)>(&sql);
        let known = first_contact::wait_for(Store::Lake, &self.url, ask).await?;
        if known.iter().any(|(name, value)| name == "readonly" && value == "1") {
            return Ok(connection.with_fixed_settings());
        }
        for (name, value) in SETTINGS {
            if known.iter().any(|(known, _)| known == name) {
                connection = connection.with_setting(name, value);
            }
        }
        Ok(connection)
    }
}

/// The library's default transport panics on a machine with no CA roots, even for plain HTTP.
fn transport(url: &StoreUrl) -> Result<Client, StoreError> {
    let mut connector = HttpConnector::new();
    connector.set_keepalive(Some(TCP_KEEPALIVE));
    let mut pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    pool.pool_idle_timeout(POOL_IDLE_TIMEOUT);
    if url.url().scheme() == "http" {
        return Ok(Client::with_http_client(pool.build(connector)));
    }
    #[allow(deprecated, reason = "the other provider needs aws-lc, which is slow to build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider);
    let tls = tls.map_err(|_| StoreError::Unusable {
        store: Store::Lake,
        why: "this machine has no CA certificates to check the server's with. Install them, or \
              name a file of them in SSL_CERT_FILE"
            .to_owned(),
    })?;
    connector.enforce_http(false);
    Ok(Client::with_http_client(
        pool.build(tls.https_only().enable_http1().wrap_connector(connector)),
    ))
}
