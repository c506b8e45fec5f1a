//! One table as of one metadata file.

use std::collections::{BTreeMap, BTreeSet};

use iceberg::{
    MetadataLocation, Runtime, TableIdent,
    io::FileIO,
    spec::{TableMetadata, TableMetadataBuilder},
};
use serde::Deserialize;

use super::{Checkpoint, NAMESPACE, catalog::Swap, schema};
use crate::{
    Table,
    error::{Error, Result},
};

pub(super) struct Stored {
    pub(super) pointer: String,
    pub(super) iceberg: iceberg::table::Table,
    /// By `source_file`.
    pub(super) checkpoints: BTreeMap<String, Checkpoint>,
    pub(super) named_snapshots: BTreeSet<i64>,
}

/// The part of the metadata that the library does not show.
#[derive(Deserialize)]
struct Refs {
    #[serde(default)]
    refs: BTreeMap<String, Ref>,
}

#[derive(Deserialize)]
struct Ref {
    #[serde(rename = "snapshot-id")]
    snapshot_id: i64,
}

impl Stored {
    pub(super) async fn load(table: Table, io: &FileIO, pointer: String) -> Result<Self> {
        let json = io.new_input(&pointer)?.read().await?;
        let damaged = |error| Error::Warehouse(format!("{pointer} is damaged: {error}"));
        let metadata: TableMetadata = serde_json::from_slice(&json).map_err(damaged)?;
        let Refs { refs } = serde_json::from_slice(&json).map_err(damaged)?;
        schema::version(table, &metadata)?;
        Ok(Self {
            checkpoints: Checkpoint::all_in(&metadata)?,
            named_snapshots: refs.values().map(|it| it.snapshot_id).collect(),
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
    /// Metadata files that drop out of the tables' logs with these swaps.
    pub(super) expired: Vec<String>,
}

impl Staged {
    pub(super) async fn add(
        &mut self,
        table: Table,
        io: &FileIO,
        from: Option<&str>,
        builder: TableMetadataBuilder,
    ) -> Result<()> {
        let built = builder.build()?;
        let to = match from {
            Some(pointer) => pointer.parse::<MetadataLocation>()?.with_next_version(),
            None => MetadataLocation::try_new_with_metadata(&built.metadata)?,
        };
        // Unlike a plain write, closing a writer syncs the file to disk.
        let mut file = io.new_output(to.to_string())?.writer().await?;
        file.write(serde_json::to_vec(&built.metadata).map_err(Error::warehouse)?.into()).await?;
        file.close().await?;
        self.swaps.push(Swap { table, from: from.map(str::to_owned), to: to.to_string() });
        self.expired.extend(built.expired_metadata_logs.into_iter().map(|log| log.metadata_file));
        Ok(())
    }
}
