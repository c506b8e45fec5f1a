//! ClickHouse alone: it loads the rows that an ingest wrote, from bodies that are ready to send.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Result;
use clickhouse::Client;
use futures::{StreamExt, TryStreamExt, stream};

use crate::buckets::{DENSE_LEDGERS, FIRST};

const TABLES: [&str; 8] = [
    "ledger_entry_changes",
    "transactions",
    "operations",
    "contract_events",
    "transaction_hashes",
    "index_hashes",
    "index_mentions",
    "ledgers",
];

/// Three times a window of dense ledgers, since this contender has no memory to keep small.
const LEDGERS_PER_INSERT: u32 = 100;

/// Enough to keep the server busy while some wait for the disk.
const INSERTS_AT_ONCE: usize = 6;

/// Files in the Native format, each with its table.
pub(crate) struct Bodies(Vec<(&'static str, PathBuf)>);

impl Bodies {
    /// Copies the dense ledgers' rows out of a lake.
    pub(crate) async fn save(lake: &Client, folder: &Path) -> Result<Self> {
        let mut bodies = Vec::new();
        for first in (FIRST..FIRST + DENSE_LEDGERS).step_by(LEDGERS_PER_INSERT as usize) {
            for table in TABLES {
                let last = first + LEDGERS_PER_INSERT - 1;
                let sql = format!(
                    "SELECT * FROM {table} WHERE ledger BETWEEN {first} AND {last} \
                     SETTINGS max_threads = 1"
                );
                let path = folder.join(format!("{table}-{first}.bin"));
                fs::write(&path, lake.query(&sql).fetch_bytes("Native")?.collect().await?)?;
                // Or writing it back would slow the next contender's syncs.
                fs::File::open(&path)?.sync_all()?;
                bodies.push((table, path));
            }
        }
        Ok(Self(bodies))
    }

    /// Returns the ledgers loaded in a second.
    pub(crate) async fn load(&self, lake: &Client) -> Result<f64> {
        let insert = async |(table, path): &(&str, PathBuf)| {
            let sql = format!("INSERT INTO {table} SETTINGS optimize_on_insert = 0 FORMAT Native");
            let mut insert = lake.insert_formatted_with(sql);
            insert.send(tokio::fs::read(path).await?.into()).await?;
            anyhow::Ok(insert.end().await?)
        };
        let start = Instant::now();
        let inserts = stream::iter(&self.0).map(insert).buffer_unordered(INSERTS_AT_ONCE);
        inserts.try_collect::<()>().await?;
        Ok(f64::from(DENSE_LEDGERS) / start.elapsed().as_secs_f64())
    }
}
