//! One table as of one metadata file.

use std::{collections::BTreeMap, sync::Arc};

use iceberg::{
    MetadataLocation, Runtime, TableIdent,
    io::FileIO,
    spec::{MAIN_BRANCH, TableMetadata, TableMetadataBuilder},
};
use serde::Deserialize;

use super::{FileCheckpoint, NAMESPACE, catalog::Swap, schema};
use crate::{
    Table,
    error::{Error, Result},
};

pub(super) struct StoredTable {
    pub(super) pointer: String,
    pub(super) iceberg: iceberg::table::Table,
    /// By `source_file`.
    pub(super) checkpoints: Arc<BTreeMap<String, FileCheckpoint>>,
    /// The tags, and the branches other than the main one.
    pub(super) refs: Vec<Ref>,
}

/// The part of the metadata that the library does not show.
#[derive(Deserialize)]
struct Refs {
    #[serde(default)]
    refs: BTreeMap<String, Ref>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Ref {
    #[serde(rename = "snapshot-id")]
    pub(super) snapshot_id: i64,
    #[serde(rename = "type")]
    pub(super) kind: RefKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RefKind {
    Branch,
    Tag,
}

impl StoredTable {
    pub(super) async fn load(table: Table, io: &FileIO, pointer: String) -> Result<Self> {
        let json = io.new_input(&pointer)?.read().await?;
        let damaged = |error| Error::Warehouse(format!("{pointer} is damaged: {error}"));
        let metadata: TableMetadata = serde_json::from_slice(&json).map_err(damaged)?;
        let Refs { mut refs } = serde_json::from_slice(&json).map_err(damaged)?;
        refs.remove(MAIN_BRANCH);
        schema::version(table, &metadata)?;
        Self::new(table, io, pointer, metadata, refs.into_values().collect())
    }

    fn new(
        table: Table,
        io: &FileIO,
        pointer: String,
        metadata: TableMetadata,
        refs: Vec<Ref>,
    ) -> Result<Self> {
        Ok(Self {
            checkpoints: Arc::new(FileCheckpoint::all_in(&metadata)?),
            refs,
            iceberg: iceberg::table::Table::builder()
                .identifier(TableIdent::from_strs([NAMESPACE, table.name()])?)
                .metadata(metadata)
                .file_io(io.clone())
                .runtime(Runtime::try_current()?)
                .build()?,
            pointer,
        })
    }

    pub(super) fn next_metadata(&self) -> TableMetadataBuilder {
        self.iceberg.metadata().clone().into_builder(Some(self.pointer.clone()))
    }
}

/// Metadata files that are written, and wait for the catalog to point at them.
#[derive(Default)]
pub(super) struct Staged {
    pub(super) swaps: Vec<Swap>,
    /// The tables as they will be.
    pub(super) tables: Vec<(Table, StoredTable)>,
}

impl Staged {
    pub(super) async fn add(
        &mut self,
        table: Table,
        io: &FileIO,
        from: Option<&StoredTable>,
        builder: TableMetadataBuilder,
    ) -> Result<()> {
        let metadata = builder.build()?.metadata;
        let to = match from {
            Some(it) => it.pointer.parse::<MetadataLocation>()?.with_next_version().to_string(),
            None => MetadataLocation::try_new_with_metadata(&metadata)?.to_string(),
        };
        // Unlike a plain write, closing a writer syncs the file to disk.
        let mut file = io.new_output(&to)?.writer().await?;
        file.write(serde_json::to_vec(&metadata).map_err(Error::warehouse)?.into()).await?;
        file.close().await?;
        self.swaps.push(Swap { table, from: from.map(|it| it.pointer.clone()), to: to.clone() });
        let refs = from.map(|it| it.refs.clone()).unwrap_or_default();
        self.tables.push((table, StoredTable::new(table, io, to, metadata, refs)?));
        Ok(())
    }
}
