//! The Iceberg tables.

mod catalog;
mod checkpoint;
mod location;
mod s3;
mod schema;
mod snapshot;
mod stored;
mod writer;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use iceberg::{
    expr::Reference,
    scan::ArrowRecordBatchStream,
    spec::{DataFile, Datum},
};
use uuid::Uuid;

pub use self::location::WarehouseOptions;
pub(crate) use self::{checkpoint::Checkpoint, writer::TableWriter};
use self::{
    location::Place,
    snapshot::Change,
    stored::{Staged, Stored},
};
use crate::{
    Table,
    error::{Error, Result},
};

const NAMESPACE: &str = "hypercore";
/// Written once the tables are in a catalog, so that a second catalog does not fill them again.
const MARKER: &str = "catalogued";
/// A commit is tried again only when another writer's got in first.
const COMMIT_ATTEMPTS: u32 = 50;

/// The five tables, as they were when last looked at.
pub struct Warehouse {
    place: Place,
    tables: BTreeMap<Table, Stored>,
}

/// One file's next rows.
pub(crate) struct Commit<'a> {
    pub(crate) table: Table,
    pub(crate) source: &'a str,
    /// The checkpoint that the rows follow, and the one that they lead to.
    pub(crate) from: Option<&'a Checkpoint>,
    pub(crate) to: &'a Checkpoint,
    /// For the event table, `block_info` and `dead_letters`.
    pub(crate) files: [Vec<DataFile>; 3],
}

impl Warehouse {
    /// Opens a warehouse to write to it: creates what it lacks, and adds a later contract's columns.
    pub async fn create(options: &WarehouseOptions) -> Result<Self> {
        let mut warehouse = Self { place: options.reach(true).await?, tables: BTreeMap::new() };
        warehouse.place.catalog.create().await?;
        let marker = format!("{}/{NAMESPACE}/{MARKER}", warehouse.place.root);
        let is_catalogued = warehouse.place.io.exists(&marker).await?;
        for _ in 0..COMMIT_ATTEMPTS {
            warehouse.refresh().await?;
            if is_catalogued && warehouse.tables.is_empty() {
                let Place { root, catalog, .. } = &warehouse.place;
                return Err(Error::Usage(format!(
                    "{root} has tables that {} does not know: name their catalog with --catalog",
                    catalog.name()
                )));
            }
            let (io, mut staged) = (&warehouse.place.io, Staged::default());
            for table in Table::ALL {
                let stored = warehouse.tables.get(&table);
                let builder = match stored {
                    Some(it) => schema::upgrade(table, it.iceberg.metadata(), &it.pointer)?,
                    None => Some(schema::new_table(table, warehouse.location_of(table))?),
                };
                if let Some(builder) = builder {
                    staged.add(table, io, stored.map(|it| &*it.pointer), builder).await?;
                }
            }
            if staged.swaps.is_empty() {
                if !is_catalogued {
                    io.new_output(&marker)?.write("These tables have a catalog.\n".into()).await?;
                }
                return Ok(warehouse);
            }
            warehouse.place.catalog.swap(&staged.swaps).await?;
        }
        Err(contended())
    }

    /// Opens a warehouse that exists, and writes nothing.
    pub async fn open(options: &WarehouseOptions) -> Result<Self> {
        let mut warehouse = Self { place: options.reach(false).await?, tables: BTreeMap::new() };
        warehouse.refresh().await?;
        for table in Table::ALL {
            warehouse.stored(table)?;
        }
        Ok(warehouse)
    }

    pub(crate) fn location(&self) -> &str {
        &self.place.root
    }

    /// Catches up with the catalog.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        let mut pointers = self.place.catalog.pointers().await?;
        for table in Table::ALL {
            let Some(pointer) = pointers.remove(table.name()) else {
                self.tables.remove(&table);
                continue;
            };
            if !pointer.starts_with(&format!("{}/", self.location_of(table))) {
                let catalog = self.place.catalog.name();
                return Err(Error::Usage(format!(
                    "{catalog} has {NAMESPACE}.{table} at {pointer}, outside this warehouse: \
                     a catalog serves one warehouse, and Iceberg tables cannot be moved"
                )));
            }
            if self.tables.get(&table).is_none_or(|stored| stored.pointer != pointer) {
                self.tables.insert(table, Stored::load(table, &self.place.io, pointer).await?);
            }
        }
        Ok(())
    }

    pub(crate) fn writer(&self, table: Table) -> Result<TableWriter> {
        Ok(TableWriter::new(table, self.stored(table)?.iceberg.clone()))
    }

    /// Makes the rows of all three tables and the checkpoint visible at once. Does nothing and
    /// returns false if another writer has moved the file's checkpoint.
    pub(crate) async fn commit(&mut self, commit: &Commit<'_>) -> Result<bool> {
        for attempt in 0..COMMIT_ATTEMPTS {
            self.refresh().await?;
            if self.checkpoint(commit.table, commit.source) != commit.from {
                return Ok(false);
            }
            let staged = self.stage(commit).await?;
            if self.place.catalog.swap(&staged.swaps).await? {
                for path in staged.expired {
                    // One that stays behind harms nothing.
                    self.place.io.delete(path).await.ok();
                }
                return self.refresh().await.map(|()| true);
            }
            let jitter = Duration::from_micros(Uuid::new_v4().as_u64_pair().1 % 20_000);
            tokio::time::sleep(jitter * attempt).await;
        }
        Err(contended())
    }

    async fn stage(&self, commit: &Commit<'_>) -> Result<Staged> {
        let mut staged = Staged::default();
        let notes = HashMap::from([
            ("ledgerproof.source-file".to_owned(), commit.source.to_owned()),
            ("ledgerproof.source-bytes".to_owned(), commit.to.bytes.to_string()),
            ("ledgerproof.source-sha256".to_owned(), commit.to.sha256.clone()),
        ]);
        let open_block = commit.from.and_then(|from| from.open_block_file.as_deref());
        let tables =
            [(commit.table, None), (Table::BlockInfo, open_block), (Table::DeadLetters, None)];
        for ((table, removed), added) in tables.into_iter().zip(&commit.files) {
            let (stored, change) =
                (self.stored(table)?, Change { added, removed, notes: notes.clone() });
            let mut builder = stored.next_metadata();
            if table == commit.table {
                builder = builder.set_properties([commit.to.property(commit.source)?].into())?;
            } else if change.is_empty() {
                continue;
            }
            if !change.is_empty() {
                builder = snapshot::add(builder, stored, change).await?;
            }
            staged.add(table, &self.place.io, Some(&stored.pointer), builder).await?;
        }
        Ok(staged)
    }

    /// The rows of `table` that came from one file of `stream`.
    pub(crate) async fn scan(
        &self,
        table: Table,
        stream: Table,
        source: &str,
    ) -> Result<ArrowRecordBatchStream> {
        let mut filter = Reference::new("source_file").equal_to(Datum::string(source));
        if table != stream {
            filter = filter.and(Reference::new("table").equal_to(Datum::string(stream.name())));
        }
        let scan = self.stored(table)?.iceberg.scan().with_filter(filter);
        Ok(scan.with_data_file_concurrency_limit(1).build()?.to_arrow().await?)
    }

    /// The rows of a table, by its manifests.
    pub(crate) async fn count(&self, table: Table) -> Result<u64> {
        Ok(snapshot::rows(&snapshot::manifests(&self.stored(table)?.iceberg).await?))
    }

    fn stored(&self, table: Table) -> Result<&Stored> {
        self.tables.get(&table).ok_or_else(|| {
            let catalog = self.place.catalog.name();
            Error::Usage(format!("{catalog} has no {NAMESPACE}.{table}: run `hypercore ingest`"))
        })
    }

    fn location_of(&self, table: Table) -> String {
        format!("{}/{NAMESPACE}/{table}", self.place.root)
    }
}

fn contended() -> Error {
    Error::Warehouse(format!("other writers got in first {COMMIT_ATTEMPTS} times in a row"))
}
