//! The Iceberg tables.

mod catalog;
mod checkpoint;
mod cleanup;
mod compaction;
mod expiry;
mod head;
mod location;
mod recovery;
mod s3;
mod scans;
mod schema;
mod snapshot;
mod stored;
mod writer;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use iceberg::spec::DataFile;
use uuid::Uuid;

pub use self::location::WarehouseOptions;
pub(crate) use self::{
    checkpoint::{FileCheckpoint, OtherFiles},
    writer::TableWriter,
};
use self::{
    location::WarehouseLocation,
    snapshot::Change,
    stored::{Staged, StoredTable},
};
use crate::{
    Table,
    error::{Error, Result},
};

const NAMESPACE: &str = "hypercore";
/// A commit is tried again only when another writer's got in first.
const COMMIT_ATTEMPTS: u32 = 50;

/// The five tables, as they were when last looked at.
pub struct Warehouse {
    place: WarehouseLocation,
    tables: BTreeMap<Table, StoredTable>,
    /// What this process last wrote to the head.
    published: head::Versions,
    was_behind: bool,
    cleanup: cleanup::Schedule,
}

/// One file's next rows.
pub(crate) struct Commit<'a> {
    pub(crate) table: Table,
    pub(crate) source: &'a str,
    /// The checkpoint that the rows follow, and the one that they lead to.
    pub(crate) from: Option<&'a FileCheckpoint>,
    pub(crate) to: &'a FileCheckpoint,
    /// The rows lie among these heights, and none of them is in those files.
    pub(crate) heights: Option<(i64, i64)>,
    pub(crate) others: &'a OtherFiles,
    /// For the event table, `block_info` and `dead_letters`.
    pub(crate) files: [Vec<DataFile>; 3],
    pub(crate) open_block: Option<DataFile>,
}

impl Warehouse {
    fn at(place: WarehouseLocation) -> Self {
        Self {
            place,
            tables: BTreeMap::new(),
            published: BTreeMap::new(),
            was_behind: false,
            cleanup: cleanup::Schedule::default(),
        }
    }

    /// Opens a warehouse to write to it: creates what it lacks, rebuilds a catalog that is lost or
    /// out of date, and adds a later contract's columns.
    pub async fn create(options: &WarehouseOptions) -> Result<Self> {
        let mut warehouse = Self::at(options.reach(true).await?);
        warehouse.place.catalog.create().await?;
        for _ in 0..COMMIT_ATTEMPTS {
            warehouse.catch_up().await?;
            let mut staged = Staged::default();
            for table in Table::ALL {
                let stored = warehouse.tables.get(&table);
                let builder = match stored {
                    Some(it) => schema::upgrade(table, it.iceberg.metadata(), &it.pointer)?,
                    None => Some(schema::new_table(table, warehouse.location_of(table))?),
                };
                if let Some(builder) = builder {
                    staged.add(table, &warehouse.place.io, stored, builder).await?;
                }
            }
            if staged.swaps.is_empty() || warehouse.swap(staged).await? {
                return Ok(warehouse);
            }
        }
        Err(contention_error())
    }

    /// Opens a warehouse that exists, and writes nothing.
    pub async fn open(options: &WarehouseOptions) -> Result<Self> {
        let mut warehouse = Self::at(options.reach(false).await?);
        warehouse.refresh().await?;
        for table in Table::ALL {
            warehouse.stored(table)?;
        }
        Ok(warehouse)
    }

    /// Says where the catalog is, with no password.
    pub fn catalog_name(&self) -> String {
        self.place.catalog.name()
    }

    pub(crate) fn location(&self) -> &str {
        &self.place.root
    }

    /// Catches up with the catalog.
    async fn refresh(&mut self) -> Result<()> {
        let mut pointers = self.pointers().await?;
        for table in Table::ALL {
            let Some(pointer) = pointers.remove(table.name()) else {
                self.tables.remove(&table);
                continue;
            };
            if self.tables.get(&table).is_none_or(|stored| stored.pointer != pointer) {
                self.tables.insert(table, self.load_table(table, pointer).await?);
            }
        }
        Ok(())
    }

    /// Refuses a catalog that serves another warehouse.
    async fn pointers(&self) -> Result<BTreeMap<String, String>> {
        let pointers = self.place.catalog.pointers().await?;
        for table in Table::ALL {
            if let Some(pointer) = pointers.get(table.name()) {
                self.ensure_inside(table, pointer, &self.catalog_name())?;
            }
        }
        Ok(pointers)
    }

    fn ensure_inside(&self, table: Table, path: &str, named_by: &str) -> Result<()> {
        if format!("{path}/").starts_with(&format!("{}/", self.location_of(table))) {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "{named_by} has {NAMESPACE}.{table} at {path}, outside this warehouse: \
             a catalog serves one warehouse, and Iceberg tables cannot be moved"
        )))
    }

    async fn load_table(&self, table: Table, pointer: String) -> Result<StoredTable> {
        if !self.place.io.exists(&pointer).await? {
            return Err(Error::Warehouse(format!(
                "{pointer} is gone: if {} or the warehouse is an old copy, run `ledgerproof hypercore recover`",
                self.catalog_name()
            )));
        }
        let stored = StoredTable::load(table, &self.place.io, pointer).await?;
        self.ensure_inside(table, stored.iceberg.metadata().location(), &stored.pointer)?;
        Ok(stored)
    }

    pub(crate) fn writer(&self, table: Table) -> Result<TableWriter> {
        Ok(TableWriter::new(table, self.stored(table)?.iceberg.clone()))
    }

    /// Makes the rows of all three tables and the checkpoint visible at once. Does nothing and
    /// returns false if another writer has moved the file's checkpoint, or stored the same heights.
    pub(crate) async fn commit(&mut self, commit: &Commit<'_>) -> Result<bool> {
        for attempt in 0..COMMIT_ATTEMPTS {
            self.refresh().await?;
            let checkpoints = &self.stored(commit.table)?.checkpoints;
            if checkpoints.get(commit.source) != commit.from
                || commit.heights.is_some_and(|it| commit.others.have_gained(checkpoints, it))
            {
                self.discard(commit.files.iter().flatten().chain(&commit.open_block)).await;
                return Ok(false);
            }
            let staged = self.stage(commit).await?;
            let changed: Vec<_> = staged.swaps.iter().map(|swap| swap.table).collect();
            if self.swap(staged).await? {
                self.cleanup.commits += 1;
                for table in changed {
                    self.compact_if_due(table).await?;
                }
                return Ok(true);
            }
            let jitter = Duration::from_micros(Uuid::new_v4().as_u64_pair().1 % 20_000);
            tokio::time::sleep(jitter * attempt).await;
        }
        Err(contention_error())
    }

    async fn stage(&self, commit: &Commit<'_>) -> Result<Staged> {
        let mut staged = Staged::default();
        let notes = HashMap::from([
            ("ledgerproof.source-file".to_owned(), commit.source.to_owned()),
            ("ledgerproof.source-bytes".to_owned(), commit.to.bytes.to_string()),
            ("ledgerproof.source-sha256".to_owned(), commit.to.sha256.clone()),
        ]);
        let was_open = commit.from.and_then(|from| from.open_block_file.as_deref());
        let tables = [
            (commit.table, None, None),
            (Table::BlockInfo, commit.open_block.as_ref(), was_open),
            (Table::DeadLetters, None, None),
        ];
        for ((table, transient, superseded), added) in tables.into_iter().zip(&commit.files) {
            let has_rows = !added.is_empty() || transient.is_some();
            if !has_rows && table != commit.table {
                continue;
            }
            let stored = self.stored(table)?;
            let mut builder = stored.next_metadata();
            if table == commit.table {
                builder = builder.set_properties([commit.to.property(commit.source)?].into())?;
            }
            if has_rows {
                let change =
                    Change::append(&stored.iceberg, added, transient, superseded, notes.clone());
                builder = change.await?.write(&stored.iceberg, builder).await?;
            }
            staged.add(table, &self.place.io, Some(stored), builder).await?;
        }
        Ok(staged)
    }

    /// Commits, unless another writer has changed one of the tables.
    async fn swap(&mut self, staged: Staged) -> Result<bool> {
        self.catch_up().await?;
        if !self.place.catalog.swap(&staged.swaps).await? {
            return Ok(false);
        }
        self.tables.extend(staged.tables);
        self.publish().await.map(|()| true)
    }

    /// Deletes data files that were never committed. One that stays behind harms nothing.
    async fn discard(&self, files: impl IntoIterator<Item = &DataFile>) {
        for file in files {
            self.place.io.delete(file.file_path()).await.ok();
        }
    }

    fn stored(&self, table: Table) -> Result<&StoredTable> {
        self.tables.get(&table).ok_or_else(|| {
            let catalog = self.catalog_name();
            Error::Usage(format!("{catalog} has no {NAMESPACE}.{table}: run `hypercore ingest`"))
        })
    }

    fn location_of(&self, table: Table) -> String {
        format!("{}/{NAMESPACE}/{table}", self.place.root)
    }

    fn metadata_folder(&self, table: Table) -> String {
        format!("{}/metadata", self.location_of(table))
    }
}

fn contention_error() -> Error {
    Error::Warehouse(format!("other writers got in first {COMMIT_ATTEMPTS} times in a row"))
}
