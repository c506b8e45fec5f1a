//! Stores and data for tests.

#[cfg(feature = "docker")]
mod docker;
mod images;
#[cfg(feature = "docker")]
mod run;
mod scratch;
mod servers;
mod wait;

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

pub use images::build_images;
#[cfg(feature = "docker")]
pub use run::{StackChoice, TestRun, with_servers};
pub use scratch::ScratchStack;
pub use servers::TestServers;
pub use wait::eventually;
#[cfg(feature = "async")]
pub use wait::eventually_async;

use crate::{S3Endpoint, StackError};

/// The stack, if this process had to start or join one, is held until the process ends.
static SERVERS: LazyLock<Result<(TestServers, Option<ScratchStack>), StackError>> =
    LazyLock::new(|| {
        if let Some(servers) = TestServers::from_variables() {
            return Ok((servers, None));
        }
        let stack = ScratchStack::shared()?;
        Ok((stack.servers().clone(), Some(stack)))
    });

/// Names that are one test's own, on servers that all tests share. Nothing is created under them.
///
/// The servers are those that `cargo xtask verify` exports. Without it they are local ones, which
/// the first test starts and which go away shortly after the last.
#[derive(Clone, Debug)]
pub struct TestStores {
    servers: &'static TestServers,
    name: String,
}

/// A bucket name that is one test's own, and the server to create it on.
#[derive(Clone, Debug)]
pub struct TestBucket {
    pub url: String,
    pub access_key: String,
    pub secret_key: String,
    pub bucket: String,
}

impl TestStores {
    /// # Panics
    ///
    /// If the servers cannot be started.
    #[expect(clippy::new_without_default, clippy::panic, reason = "starts servers, for a test")]
    pub fn new() -> Self {
        let (servers, _) = SERVERS.as_ref().unwrap_or_else(|error| panic!("{error}: {error:?}"));
        Self { servers, name: format!("test{}", hex::encode(rand::random::<[u8; 8]>())) }
    }

    /// A ClickHouse URL whose path is this value's database.
    pub fn lake_url(&self) -> String {
        self.with_own_database(&self.servers.lake)
    }

    /// A Postgres URL whose path is this value's database.
    pub fn served_url(&self) -> String {
        self.with_own_database(&self.servers.served)
    }

    /// This value's bucket.
    pub fn s3(&self) -> TestBucket {
        let S3Endpoint { url, access_key, secret_key } = self.servers.bucket.clone();
        TestBucket { url, access_key, secret_key, bucket: self.name.clone() }
    }

    fn with_own_database(&self, url: &str) -> String {
        let server = url.rsplit_once('/').map_or(url, |(server, _database)| server);
        format!("{server}/{}", self.name)
    }
}

/// The folder of real data that `LEDGERPROOF_CORPUS` names. Without it, reports the test skipped.
///
/// # Panics
///
/// If the variable names no folder: a mistyped path must not pass for a run on real data.
pub fn corpus() -> Option<PathBuf> {
    let Some(folder) = env::var_os("LEDGERPROOF_CORPUS").filter(|value| !value.is_empty()) else {
        eprintln!("SKIPPED: LEDGERPROOF_CORPUS does not name a folder of real ledgers");
        return None;
    };
    let folder = PathBuf::from(folder);
    assert!(folder.is_dir(), "LEDGERPROOF_CORPUS names no folder: {}", folder.display());
    Some(folder)
}
