//! The mirror's database.

mod layout;
mod lease;
mod rows;

use std::collections::BTreeMap;

use ledgerproof_services::{ClickHouse, Connection};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

pub(super) use self::{layout::Layouts, lease::Lease, rows::Target};
use crate::{
    Error,
    model::{
        names::RAW_TABLE,
        owner::Owner,
        state::{EntityState, Seconds, UpstreamState},
    },
};

const PROGRESS_TABLE: &str = "_progress";
const LEASE_TABLE: &str = "_lease";
/// The source's key among the entities'. GraphQL has no such name.
pub(super) const SOURCE_KEY: &str = "(source)";
pub(super) const OWNER_KEY: &str = "(owner)";

/// After a power loss, progress must not outlive the rows that it speaks of.
const SYNCED: &str =
    "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";
/// A look-up lists a whole batch of ids, which the default of 256 KiB does not hold.
const MAX_QUERY_BYTES: &str = "134217728";

pub(super) struct MirrorDatabase {
    server: Connection,
    database: String,
    /// The server's time, and when it was read.
    clock: (Seconds, Instant),
}

/// The newest saved states.
#[derive(Default)]
pub(super) struct SavedState {
    pub(super) owner: Option<Owner>,
    pub(super) source: Option<UpstreamState>,
    entities: BTreeMap<String, EntityState>,
}

impl SavedState {
    pub(super) fn of(&self, entity: &str) -> EntityState {
        self.entities.get(entity).cloned().unwrap_or_default()
    }

    pub(super) fn entities(&self) -> impl Iterator<Item = &String> {
        self.entities.keys()
    }

    /// The furthest that the source is known to have been.
    pub(super) fn reached(&self) -> u64 {
        let blocks = self.entities.values().filter_map(|state| state.block);
        blocks.chain(self.source.map(|source| source.progress)).max().unwrap_or(0)
    }
}

impl MirrorDatabase {
    /// Creates nothing.
    pub(super) async fn connect(server: &ClickHouse, database: &str) -> Result<Self, Error> {
        let server = server.connect().await?.with_setting("max_query_size", MAX_QUERY_BYTES);
        let now: Vec<u64> = server.fetch("SELECT toUInt64(now())").await?;
        let clock = (now.first().copied().unwrap_or(0), Instant::now());
        Ok(Self { server, database: database.to_owned(), clock })
    }

    pub(super) fn now(&self) -> Seconds {
        self.clock.0 + self.clock.1.elapsed().as_secs()
    }

    fn table(&self, name: &str) -> String {
        format!("{}.{}", Connection::name(&self.database), Connection::name(name))
    }

    /// Whether the tables that all entities share are there.
    pub(super) async fn exists(&self) -> Result<bool, Error> {
        let sql = format!(
            "SELECT name FROM system.tables WHERE database = {} \
             AND name IN ('{RAW_TABLE}', '{PROGRESS_TABLE}', '{LEASE_TABLE}')",
            Connection::literal(&self.database)
        );
        Ok(self.server.fetch::<String>(&sql).await?.len() == 3)
    }

    pub(super) async fn create(&self) -> Result<(), Error> {
        if self.exists().await? {
            return Ok(());
        }
        let [raw, progress, lease] =
            [RAW_TABLE, PROGRESS_TABLE, LEASE_TABLE].map(|it| self.table(it));
        for sql in [
            format!("CREATE DATABASE IF NOT EXISTS {}", Connection::name(&self.database)),
            format!(
                "CREATE TABLE IF NOT EXISTS {raw} (entity LowCardinality(String), \
                 id String CODEC(ZSTD(1)), version UInt64 CODEC(ZSTD(1)), deleted Bool, \
                 hash UInt128 CODEC(NONE), payload String CODEC(ZSTD(1)), \
                 source_block Nullable(UInt64), observed_at DateTime64(3, 'UTC') DEFAULT now64(3), \
                 INDEX recent version TYPE minmax GRANULARITY 1) \
                 ENGINE = MergeTree PARTITION BY entity ORDER BY (entity, id, version) \
                 SETTINGS index_granularity = 1024, {SYNCED}"
            ),
            format!(
                "CREATE TABLE IF NOT EXISTS {progress} (entity String, version UInt64, \
                 state String, saved_at DateTime64(3, 'UTC') DEFAULT now64(3)) \
                 ENGINE = ReplacingMergeTree(version) ORDER BY entity SETTINGS {SYNCED}"
            ),
            format!(
                "CREATE TABLE IF NOT EXISTS {lease} (holder String, epoch UInt32, beat UInt64, \
                 expires_at DateTime64(3, 'UTC')) \
                 ENGINE = ReplacingMergeTree(beat) ORDER BY holder SETTINGS {SYNCED}"
            ),
        ] {
            self.server.execute(&sql).await?;
        }
        Ok(())
    }

    /// For a reader, which may come before the first writer.
    pub(super) async fn saved_if_any(&self, chain: Option<u32>) -> Result<SavedState, Error> {
        if self.exists().await? { self.saved(chain).await } else { Ok(SavedState::default()) }
    }

    /// Refuses a database that mirrors another chain.
    pub(super) async fn saved(&self, chain: Option<u32>) -> Result<SavedState, Error> {
        let progress = self.table(PROGRESS_TABLE);
        let sql = format!("SELECT entity, argMax(state, version) FROM {progress} GROUP BY entity");
        let mut saved = SavedState::default();
        for (key, json) in self.server.fetch::<(String, String)>(&sql).await? {
            match key.as_str() {
                OWNER_KEY => saved.owner = Some(read_state(&json)?),
                SOURCE_KEY => saved.source = Some(read_state(&json)?),
                _ => drop(saved.entities.insert(key, read_state(&json)?)),
            }
        }
        match (saved.source, chain) {
            (Some(source), Some(chain)) if source.chain != u64::from(chain) => {
                Err(Error::Database(format!(
                    "it mirrors chain {}, not {chain}: set another `database`",
                    source.chain
                )))
            }
            _ => Ok(saved),
        }
    }

    pub(super) async fn save(
        &self,
        key: &str,
        version: u64,
        state: &(impl Serialize + Sync),
    ) -> Result<(), Error> {
        let json = serde_json::to_vec(state).map_err(|error| Error::Database(error.to_string()))?;
        let mut row = Vec::new();
        Connection::encode_string(key.as_bytes(), &mut row);
        row.extend(version.to_le_bytes());
        Connection::encode_string(&json, &mut row);
        let target = format!("{} (entity, version, state)", self.table(PROGRESS_TABLE));
        Ok(self.server.insert(&target, row.into()).await?)
    }
}

fn read_state<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| {
        Error::Database(format!("{PROGRESS_TABLE} is damaged, or from a newer release: {error}"))
    })
}
