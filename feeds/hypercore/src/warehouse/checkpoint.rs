//! How much of each file the tables hold. It is a property of the file's event table, so it
//! changes in the same commit as the rows and outlives their snapshots.

use std::{collections::BTreeMap, sync::Arc};

use iceberg::spec::TableMetadata;
use serde::{Deserialize, Serialize};

use super::Warehouse;
use crate::{
    Table,
    error::{Error, Result},
    files::NodeFile,
    normalise::{NormaliserState, Runs, Tip},
};

const PROPERTY_PREFIX: &str = "ledgerproof.file.";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileCheckpoint {
    /// How many plain bytes are in, and their hash.
    pub(crate) bytes: u64,
    pub(crate) sha256: String,
    /// The hash of the first line.
    pub(crate) fingerprint: String,
    /// The file's stamp, if nothing of it was left open. While it has that stamp it needs no reading.
    pub(crate) stamp: Option<String>,
    /// The contract under which the first rows were written.
    pub(crate) contract: u32,
    /// The limit that the file was begun under. It keeps that, so its rows can be derived again.
    pub(crate) max_line_bytes: usize,
    /// The last block of the previous hour's file.
    pub(crate) after: Option<Tip>,
    pub(crate) cursor: NormaliserState,
    /// The data file that holds only the incomplete block's row, which the next commit replaces.
    pub(crate) open_block_file: Option<String>,
    pub(crate) events: u64,
    pub(crate) complete_blocks: u64,
    pub(crate) dead_letters: u64,
}

impl FileCheckpoint {
    pub(super) fn all_in(metadata: &TableMetadata) -> Result<BTreeMap<String, Self>> {
        let parse = |(key, json): (&String, &String)| {
            let source = key.strip_prefix(PROPERTY_PREFIX)?;
            let damaged =
                |error| Error::Warehouse(format!("the property {key} is damaged: {error}"));
            Some(serde_json::from_str(json).map(|it| (source.to_owned(), it)).map_err(damaged))
        };
        metadata.properties().iter().filter_map(parse).collect()
    }

    pub(super) fn property(&self, source: &str) -> Result<(String, String)> {
        let json = serde_json::to_string(self).map_err(Error::warehouse)?;
        Ok((format!("{PROPERTY_PREFIX}{source}"), json))
    }

    /// The rows that a file of `stream` has put in `table`.
    pub(crate) fn rows_in(&self, table: Table, stream: Table) -> u64 {
        match table {
            Table::BlockInfo => self.complete_blocks + u64::from(self.open_block_file.is_some()),
            Table::DeadLetters => self.dead_letters,
            _ if table == stream => self.events,
            _ => 0,
        }
    }
}

/// The other files of a table, as they were when a file's lines were compared with them.
pub(crate) struct OtherFiles {
    own: String,
    checkpoints: Arc<BTreeMap<String, FileCheckpoint>>,
}

impl OtherFiles {
    pub(crate) fn runs(&self) -> Runs {
        let others = self.checkpoints.iter().filter(|(source, _)| **source != self.own);
        others.flat_map(|(_, it)| it.cursor.runs().as_slice().to_vec()).collect()
    }

    /// Whether one of them may since have stored rows among these heights.
    pub(super) fn have_gained(
        &self,
        now: &BTreeMap<String, FileCheckpoint>,
        (first, last): (i64, i64),
    ) -> bool {
        let rows = |it: &FileCheckpoint| (it.events, it.complete_blocks);
        now.iter().any(|(source, it)| {
            *source != self.own
                && self.checkpoints.get(source).map(rows) != Some(rows(it))
                && it.cursor.runs().overlaps(first, last)
        })
    }
}

impl Warehouse {
    /// Every ingested file: its event table, its `source_file` and its checkpoint.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (Table, &str, &FileCheckpoint)> {
        self.tables.iter().flat_map(|(table, stored)| {
            stored.checkpoints.iter().map(|(source, checkpoint)| (*table, &**source, checkpoint))
        })
    }

    pub(crate) fn checkpoint(&self, table: Table, source: &str) -> Option<&FileCheckpoint> {
        self.tables.get(&table)?.checkpoints.get(source)
    }

    /// The `source_file` of a file's rows, and its checkpoint if it has one. Different files that
    /// have had one path are `PATH`, `PATH#2` and so on.
    pub(crate) fn source_of(
        &self,
        file: &NodeFile,
        print: &str,
    ) -> (String, Option<&FileCheckpoint>) {
        self.first_source(file, |checkpoint| checkpoint.fingerprint == print)
    }

    /// The `source_file` and checkpoint of a file that has not been touched since it was read to its end.
    pub(crate) fn finished(
        &self,
        file: &NodeFile,
        stamp: &str,
    ) -> Option<(String, &FileCheckpoint)> {
        let (source, checkpoint) = self.first_source(file, |it| it.stamp.as_deref() == Some(stamp));
        Some((source, checkpoint?))
    }

    fn first_source(
        &self,
        file: &NodeFile,
        is_it: impl Fn(&FileCheckpoint) -> bool,
    ) -> (String, Option<&FileCheckpoint>) {
        let mut source = file.name.clone();
        let mut nth = 1;
        loop {
            let checkpoint = self.checkpoint(file.stream.table(), &source);
            if checkpoint.is_none_or(&is_it) {
                return (source, checkpoint);
            }
            nth += 1;
            source = format!("{}#{nth}", file.name);
        }
    }

    pub(crate) fn other_files(&self, table: Table, source: &str) -> OtherFiles {
        let checkpoints = self.tables.get(&table).map(|it| Arc::clone(&it.checkpoints));
        OtherFiles { own: source.to_owned(), checkpoints: checkpoints.unwrap_or_default() }
    }
}
