//! The servers that a user gets from `stack up`, with empty databases for each run.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clickhouse::{Client, Compression};
use ledgerproof_containers::{Service, Stack};
use sqlx::{Connection, PgConnection};
use url::Url;

use crate::process::Run;

const DATABASE: &str = "bench";

/// Durable servers, which stop when this is dropped.
pub(crate) struct Stores {
    stack: Stack,
    home: PathBuf,
    lake: Url,
    served: Url,
}

impl Stores {
    pub(crate) fn start(home: &Path) -> Result<Self> {
        let stack = Stack::at(home);
        let up = stack.up(&[Service::Lake, Service::Served])?;
        let (lake, served) = up.lake.zip(up.served).context("the servers did not start")?;
        Ok(Self { stack, home: home.into(), lake: lake.parse()?, served: served.parse()? })
    }

    /// Leaves both stores migrated and empty, with no work left over from the run before.
    pub(crate) async fn reset(&self) -> Result<()> {
        self.server().query("DROP DATABASE IF EXISTS bench SYNC").execute().await?;
        let mut postgres = PgConnection::connect(self.served.as_str()).await?;
        for sql in ["DROP DATABASE IF EXISTS bench (FORCE)", "CREATE DATABASE bench"] {
            sqlx::raw_sql(sql).execute(&mut postgres).await?;
        }
        self.run("migrate")?.measure().await?;
        nix::unistd::sync();
        Ok(())
    }

    pub(crate) fn run(&self, words: &str) -> Result<Run> {
        let lake = self.lake.join(DATABASE)?;
        let served = self.served.join(DATABASE)?;
        Ok(Run::new(&self.home, words)?.words(&format!("--lake {lake} --served {served}")))
    }

    pub(crate) fn clickhouse(&self) -> Client {
        self.server().with_database(DATABASE)
    }

    pub(crate) async fn postgres(&self) -> Result<PgConnection> {
        Ok(PgConnection::connect(self.served.join(DATABASE)?.as_str()).await?)
    }

    /// So that the next contender does not pay for the last one's merges.
    pub(crate) async fn await_merges(&self) -> Result<()> {
        let merges = self.server().query("SELECT count() FROM system.merges");
        let mut quiet_looks = 0;
        while quiet_looks < 3 {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let is_quiet = merges.clone().fetch_one::<u64>().await? == 0;
            quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
        }
        Ok(())
    }

    /// Every file of every table, indexes too, once each table is merged into one part.
    pub(crate) async fn merged_lake_bytes(&self) -> Result<u64> {
        const PARTS: &str = "system.parts WHERE active AND database = currentDatabase()";
        let lake = self.clickhouse();
        let tables = lake.query(&format!("SELECT DISTINCT table FROM {PARTS}"));
        for table in tables.fetch_all::<String>().await? {
            lake.query(&format!("OPTIMIZE TABLE {table} FINAL")).execute().await?;
        }
        Ok(lake.query(&format!("SELECT sum(bytes_on_disk) FROM {PARTS}")).fetch_one().await?)
    }

    fn server(&self) -> Client {
        Client::default()
            .with_url(self.lake.origin().ascii_serialization())
            .with_user(self.lake.username())
            .with_password(self.lake.password().unwrap_or_default())
            .with_compression(Compression::None)
            .with_validation(false)
            .with_setting("async_insert", "0")
    }
}

impl Drop for Stores {
    fn drop(&mut self) {
        if let Err(error) = self.stack.down() {
            eprintln!("could not stop the servers: {error}");
        }
    }
}
