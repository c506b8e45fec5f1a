//! Prepares one table's next snapshot.
//!
//! The library's transactions commit one table at a time, cannot remove a file, and after a
//! conflict append again without a look at the checkpoint. So this builds on its manifest writers.

use std::collections::{BTreeSet, HashMap};

use iceberg::{
    spec::{
        DataFile, MAIN_BRANCH, ManifestContentType, ManifestFile, ManifestListWriter,
        ManifestWriterBuilder, Operation, Snapshot, SnapshotRef, SnapshotSummaryCollector, Summary,
        TableMetadataBuilder,
    },
    table::Table,
};
use jiff::Timestamp;
use uuid::Uuid;

use crate::error::Result;

/// What one commit does to one table.
pub(super) struct Change<'a> {
    pub(super) operation: Operation,
    pub(super) added: &'a [DataFile],
    /// A file that the next commit will remove. Its own manifest spares rewriting any other.
    pub(super) transient: Option<&'a DataFile>,
    pub(super) removed: BTreeSet<&'a str>,
    /// The current manifests that are rewritten into the new one, and those that stay.
    pub(super) folded: Vec<ManifestFile>,
    pub(super) kept: Vec<ManifestFile>,
    /// For the snapshot's summary.
    pub(super) notes: HashMap<String, String>,
}

impl<'a> Change<'a> {
    /// Adds files, and takes out the one that they supersede, if the table still has it.
    pub(super) async fn append(
        table: &Table,
        added: &'a [DataFile],
        transient: Option<&'a DataFile>,
        superseded: Option<&'a str>,
        notes: HashMap<String, String>,
    ) -> Result<Self> {
        let mut kept = manifests(table).await?;
        let mut holder = None;
        if let Some(path) = superseded {
            let mut own: Vec<_> =
                kept.iter().enumerate().filter(|(_, it)| is_own(table, it)).collect();
            own.sort_by_key(|(_, it)| live_files(it) != 1 || it.has_deleted_files());
            for (at, manifest) in own {
                let listed = table.manifest_reader().read(manifest).await?;
                if listed.entries().iter().any(|it| it.is_alive() && it.file_path() == path) {
                    holder = Some(at);
                    break;
                }
            }
        }
        let folded = Vec::from_iter(holder.map(|at| kept.remove(at)));
        let operation = if folded.is_empty() { Operation::Append } else { Operation::Overwrite };
        let removed = superseded.into_iter().collect();
        Ok(Self { operation, added, transient, removed, folded, kept, notes })
    }

    /// Writes the snapshot's manifests, and adds it to the metadata.
    pub(super) async fn write(
        self,
        table: &Table,
        builder: TableMetadataBuilder,
    ) -> Result<TableMetadataBuilder> {
        let metadata = table.metadata();
        let schema = metadata.current_schema();
        let spec = metadata.default_partition_spec();
        let name = Uuid::new_v4();
        let sequence = metadata.next_sequence_number();
        let id = (name.as_u64_pair().0 >> 1).cast_signed();
        let folder = metadata.metadata_location()?;
        let new_manifest = |number: u32| {
            let output = table.file_io().new_output(format!("{folder}/{name}-m{number}.avro"))?;
            let builder =
                ManifestWriterBuilder::new(output, Some(id), schema.clone(), (**spec).clone());
            Ok::<_, iceberg::Error>(builder.build_v2_data())
        };

        let mut summary = SnapshotSummaryCollector::default();
        let mut manifests = Vec::new();
        if let Some(file) = self.transient {
            let mut manifest = new_manifest(1)?;
            summary.add_file(file, schema.clone(), spec.clone());
            manifest.add_file(file.clone(), sequence)?;
            manifests.push(manifest.write_manifest_file().await?);
        }
        if !self.added.is_empty() || !self.folded.is_empty() {
            let mut manifest = new_manifest(0)?;
            for old in &self.folded {
                let listed = table.manifest_reader().read(old).await?;
                for entry in listed.entries().iter().filter(|it| it.is_alive()) {
                    let file = entry.data_file().clone();
                    let file_sequence = entry.file_sequence_number;
                    let data_sequence = entry.sequence_number().unwrap_or(old.sequence_number);
                    if self.removed.contains(entry.file_path()) {
                        summary.remove_file(&file, schema.clone(), spec.clone());
                        manifest.add_delete_file(file, data_sequence, file_sequence)?;
                    } else {
                        let added_by = entry.snapshot_id().unwrap_or(old.added_snapshot_id);
                        manifest.add_existing_file(file, added_by, data_sequence, file_sequence)?;
                    }
                }
            }
            for file in self.added {
                summary.add_file(file, schema.clone(), spec.clone());
                manifest.add_file(file.clone(), sequence)?;
            }
            manifests.push(manifest.write_manifest_file().await?);
        }
        manifests.extend(self.kept);

        let mut notes = self.notes;
        notes.extend(summary.build());
        notes.insert("total-records".into(), rows(&manifests).to_string());
        let list_path = format!("{folder}/snap-{id}-0-{name}.avro");
        let output = table.file_io().new_output(&list_path)?;
        let parent = metadata.current_snapshot_id();
        let mut list = ManifestListWriter::v2(output.writer().await?, id, parent, sequence);
        list.add_manifests(manifests.into_iter())?;
        list.close().await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(sequence)
            .with_timestamp_ms(Timestamp::now().as_millisecond())
            .with_manifest_list(list_path)
            .with_summary(Summary { operation: self.operation, additional_properties: notes })
            .with_schema_id(metadata.current_schema_id())
            .build();
        Ok(builder.set_branch_snapshot(snapshot, MAIN_BRANCH)?)
    }
}

/// The current snapshot's manifests, newest first.
pub(super) async fn manifests(table: &Table) -> Result<Vec<ManifestFile>> {
    match table.metadata().current_snapshot() {
        Some(snapshot) => manifests_of(table, snapshot).await,
        None => Ok(Vec::new()),
    }
}

pub(super) async fn manifests_of(
    table: &Table,
    snapshot: &SnapshotRef,
) -> Result<Vec<ManifestFile>> {
    Ok(table.manifest_list_reader(snapshot).load().await?.consume_entries().into_iter().collect())
}

pub(super) fn rows(manifests: &[ManifestFile]) -> u64 {
    let data = manifests.iter().filter(|it| it.content == ManifestContentType::Data);
    data.flat_map(|it| it.added_rows_count.into_iter().chain(it.existing_rows_count)).sum()
}

/// Whether its entries can go into a manifest of this writer's.
pub(super) fn is_own(table: &Table, manifest: &ManifestFile) -> bool {
    manifest.content == ManifestContentType::Data
        && manifest.partition_spec_id == table.metadata().default_partition_spec_id()
}

pub(super) fn live_files(manifest: &ManifestFile) -> u32 {
    manifest.added_files_count.unwrap_or(0) + manifest.existing_files_count.unwrap_or(0)
}
