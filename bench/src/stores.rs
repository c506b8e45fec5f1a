//! The servers that a user gets from `stack up`, with empty databases for each run.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use clickhouse::{Client, Compression};
use ledgerproof_containers::{Service, Stack};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use crate::{
    process::{Cost, Run},
    process_tree,
};

const SERVICES: [Service; 2] = [Service::Lake, Service::Served];

/// Durable servers, which stop when this is dropped.
struct Servers(Stack);

/// A database on each of the servers.
#[derive(Clone)]
pub(crate) struct Stores {
    servers: Arc<Servers>,
    home: PathBuf,
    lake: Url,
    served: Url,
    database: &'static str,
}

impl Stores {
    pub(crate) fn start(home: &Path) -> Result<Self> {
        let servers = Arc::new(Servers(Stack::at(home)));
        let up = servers.0.up(&SERVICES)?;
        let (lake, served) = up.lake.zip(up.served).context("the servers did not start")?;
        let home = home.into();
        Ok(Self { servers, home, lake: lake.parse()?, served: served.parse()?, database: "bench" })
    }

    pub(crate) fn with_database(&self, database: &'static str) -> Self {
        Self { database, ..self.clone() }
    }

    /// Leaves both stores migrated and empty, with no work left over from the run before.
    pub(crate) async fn reset(&self) -> Result<()> {
        let drop = format!("DROP DATABASE IF EXISTS {}", self.database);
        self.server().query(&format!("{drop} SYNC")).execute().await?;
        let mut postgres = PgConnection::connect(self.served.as_str()).await?;
        for sql in [format!("{drop} (FORCE)"), format!("CREATE DATABASE {}", self.database)] {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut postgres).await?;
        }
        self.run("migrate")?.measure().await?;
        nix::unistd::sync();
        Ok(())
    }

    pub(crate) fn run(&self, words: &str) -> Result<Run> {
        let lake = self.lake.join(self.database)?;
        let served = self.served.join(self.database)?;
        Ok(Run::new(&self.home, words)?.words(&format!("--lake {lake} --served {served}")))
    }

    /// What a command takes, and the CPU time of both servers until its merges have ended.
    pub(crate) async fn measure(&self, run: Run) -> Result<(Cost, [f64; 2])> {
        let before = self.cpu_ms()?;
        let cost = run.measure().await?;
        self.await_merges().await?;
        let [lake, served] = self.cpu_ms()?;
        Ok((cost, [lake - before[0], served - before[1]]))
    }

    fn cpu_ms(&self) -> Result<[f64; 2]> {
        let [lake, served] = SERVICES.map(|service| {
            process_tree::cpu_ms(self.servers.0.pid(service)?.context("a server has stopped")?)
        });
        Ok([lake?, served?])
    }

    pub(crate) fn clickhouse(&self) -> Client {
        self.server().with_database(self.database)
    }

    pub(crate) async fn postgres(&self) -> Result<PgConnection> {
        Ok(PgConnection::connect(self.served.join(self.database)?.as_str()).await?)
    }

    pub(crate) async fn served_bytes(&self) -> Result<u64> {
        let size = sqlx::query_scalar("SELECT pg_database_size(current_database())");
        Ok(size.fetch_one(&mut self.postgres().await?).await.map(i64::unsigned_abs)?)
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

impl Drop for Servers {
    fn drop(&mut self) {
        if let Err(error) = self.0.down() {
            eprintln!("could not stop the servers: {error}");
        }
    }
}
