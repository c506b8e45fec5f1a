//! What each service is, and how it is configured and addressed wherever it runs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The name of the user, and of the database in both stores.
const NAME: &str = "ledgerproof";

/// One of a stack's servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    /// ClickHouse.
    Lake,
    /// Postgres.
    Served,
    /// MinIO.
    Bucket,
}

impl Service {
    /// Every service.
    pub const ALL: [Self; 3] = [Self::Lake, Self::Served, Self::Bucket];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Lake => "lake",
            Self::Served => "served",
            Self::Bucket => "bucket",
        }
    }

    /// The variables of the official images, which the local programs read too.
    pub(crate) fn variables(self, password: &str) -> Vec<(&'static str, &str)> {
        match self {
            Self::Lake => vec![("CLICKHOUSE_USER", NAME), ("CLICKHOUSE_PASSWORD", password)],
            Self::Served => {
                vec![
                    ("POSTGRES_USER", NAME),
                    ("POSTGRES_PASSWORD", password),
                    ("POSTGRES_DB", NAME),
                ]
            }
            Self::Bucket => vec![
                ("MINIO_ROOT_USER", NAME),
                ("MINIO_ROOT_PASSWORD", password),
                // By default MinIO serves a console and contacts its vendor.
                ("MINIO_BROWSER", "off"),
                ("MINIO_UPDATE", "off"),
                ("MINIO_CALLHOME_ENABLE", "off"),
                ("AWS_EC2_METADATA_DISABLED", "true"),
            ],
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lake => "ClickHouse",
            Self::Served => "Postgres",
            Self::Bucket => "MinIO",
        })
    }
}

/// Whether Postgres syncs its writes to disk.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Durability {
    Durable,
    Temporary,
}

impl Durability {
    pub(crate) fn postgres_arguments(self) -> impl Iterator<Item = &'static str> {
        // A transaction locks every partition that it touches, and bulk writes outrun the
        // default gigabyte between checkpoints.
        let common = ["max_locks_per_transaction=256", "shared_buffers=1GB", "max_wal_size=4GB"];
        let own: &[&str] = match self {
            Self::Durable => &["max_connections=200"],
            // Every test that runs at once has pools of its own.
            Self::Temporary => &["max_connections=500", "fsync=off", "full_page_writes=off"],
        };
        common.into_iter().chain(own.iter().copied()).flat_map(|setting| ["-c", setting])
    }
}

/// How to reach one server on loopback.
#[derive(Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub(crate) port: u16,
    /// ClickHouse's native protocol. A lake that release 0.1.0 started has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tcp_port: Option<u16>,
    pub(crate) password: String,
}

pub(crate) fn random_password() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

/// The addresses of the servers that are up. They hold passwords, so `Debug` leaves them out.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Endpoints {
    /// `http://user:password@127.0.0.1:port/ledgerproof`. Migrations create the database.
    pub lake: Option<String>,
    /// `clickhouse://user:password@127.0.0.1:port/ledgerproof`: the same server's native protocol.
    pub lake_tcp: Option<String>,
    /// `postgres://user:password@127.0.0.1:port/ledgerproof`.
    pub served: Option<String>,
    /// An S3 server that starts with no bucket.
    pub bucket: Option<S3Endpoint>,
    /// The services that this call had to start.
    pub started: Vec<Service>,
}

impl Endpoints {
    pub(crate) fn add(&mut self, service: Service, credentials: Credentials) {
        let Credentials { port, tcp_port, password } = credentials;
        let url = |scheme, port| format!("{scheme}://{NAME}:{password}@127.0.0.1:{port}/{NAME}");
        match service {
            Service::Lake => {
                self.lake = Some(url("http", port));
                self.lake_tcp = tcp_port.map(|port| url("clickhouse", port));
            }
            Service::Served => self.served = Some(url("postgres", port)),
            Service::Bucket => {
                let url = format!("http://127.0.0.1:{port}");
                self.bucket =
                    Some(S3Endpoint { url, access_key: NAME.into(), secret_key: password });
            }
        }
    }
}

impl fmt::Debug for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = |url: &Option<String>| Some(url.as_ref()?.rsplit('@').next()?.to_owned());
        f.debug_struct("Endpoints")
            .field("lake", &host(&self.lake))
            .field("lake_tcp", &host(&self.lake_tcp))
            .field("served", &host(&self.served))
            .field("bucket", &self.bucket)
            .field("started", &self.started)
            .finish()
    }
}

/// An S3 server and its keys. It takes path-style requests, in the region `us-east-1`.
#[derive(Clone, PartialEq, Eq)]
pub struct S3Endpoint {
    pub url: String,
    pub access_key: String,
    pub secret_key: String,
}

impl fmt::Debug for S3Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Endpoint").field("url", &self.url).finish_non_exhaustive()
    }
}
