//! Prepares one table's next snapshot.
//!
//! The library's transactions commit one table at a time, cannot remove a file, and after a
//! conflict append again without a look at the checkpoint. So this builds on its manifest writers.

use std::collections::{BTreeSet, HashMap};

use iceberg::{
    spec::{
        DataFile, MAIN_BRANCH, ManifestContentType, ManifestFile, ManifestListWriter,
        ManifestWriterBuilder, Operation, Snapshot, SnapshotSummaryCollector, Summary,
        TableMetadataBuilder,
    },
    table::Table,
};
use jiff::Timestamp;
use uuid::Uuid;

use super::Stored;
use crate::error::Result;

/// Each snapshot is a line of the metadata, which every commit writes whole.
const KEPT_SNAPSHOTS: usize = 100;
/// Each commit adds a manifest. Once this many are small, they are merged.
const MERGED_MANIFESTS: usize = 16;
const SMALL_MANIFEST_FILES: u32 = 500;

/// What one commit does to one table.
#[derive(Default)]
pub(super) struct Change<'a> {
    pub(super) added: &'a [DataFile],
    pub(super) removed: Option<&'a str>,
    /// For the snapshot's summary.
    pub(super) notes: HashMap<String, String>,
}

impl Change<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_none()
    }
}

/// Writes the snapshot's manifests, and adds it to the metadata.
pub(super) async fn add(
    builder: TableMetadataBuilder,
    stored: &Stored,
    change: Change<'_>,
) -> Result<TableMetadataBuilder> {
    let (table, metadata) = (&stored.iceberg, stored.iceberg.metadata());
    let (schema, spec) = (metadata.current_schema(), metadata.default_partition_spec());
    let (name, sequence) = (Uuid::new_v4(), metadata.next_sequence_number());
    let id = (name.as_u64_pair().0 >> 1).cast_signed();
    let folder = metadata.metadata_location()?;

    let output = table.file_io().new_output(format!("{folder}/{name}-m0.avro"))?;
    let mut manifest =
        ManifestWriterBuilder::new(output, Some(id), schema.clone(), (**spec).clone())
            .build_v2_data();
    let mut summary = SnapshotSummaryCollector::default();
    let mut operation = Operation::Append;
    let (rewritten, mut manifests) = part(table, change.removed).await?;
    for old in &rewritten {
        for entry in
            table.manifest_reader().read(old).await?.entries().iter().filter(|it| it.is_alive())
        {
            let (file, file_sequence) = (entry.data_file().clone(), entry.file_sequence_number);
            let data_sequence = entry.sequence_number().unwrap_or(old.sequence_number);
            if change.removed == Some(entry.file_path()) {
                operation = Operation::Overwrite;
                summary.remove_file(&file, schema.clone(), spec.clone());
                manifest.add_delete_file(file, data_sequence, file_sequence)?;
            } else {
                let added_by = entry.snapshot_id().unwrap_or(old.added_snapshot_id);
                manifest.add_existing_file(file, added_by, data_sequence, file_sequence)?;
            }
        }
    }
    for file in change.added {
        summary.add_file(file, schema.clone(), spec.clone());
        manifest.add_file(file.clone(), sequence)?;
    }
    manifests.insert(0, manifest.write_manifest_file().await?);

    let mut notes = change.notes;
    notes.extend(summary.build());
    notes.insert("total-records".into(), rows(&manifests).to_string());
    let list_path = format!("{folder}/snap-{id}-0-{name}.avro");
    let (output, parent) =
        (table.file_io().new_output(&list_path)?, metadata.current_snapshot_id());
    let mut list = ManifestListWriter::v2(output.writer().await?, id, parent, sequence);
    list.add_manifests(manifests.into_iter())?;
    list.close().await?;

    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(parent)
        .with_sequence_number(sequence)
        .with_timestamp_ms(Timestamp::now().as_millisecond())
        .with_manifest_list(list_path)
        .with_summary(Summary { operation, additional_properties: notes })
        .with_schema_id(metadata.current_schema_id())
        .build();
    Ok(builder.set_branch_snapshot(snapshot, MAIN_BRANCH)?.remove_snapshots(&expired(stored)))
}

/// The current snapshot's manifests, newest first.
pub(super) async fn manifests(table: &Table) -> Result<Vec<ManifestFile>> {
    let Some(snapshot) = table.metadata().current_snapshot() else { return Ok(Vec::new()) };
    Ok(table.manifest_list_reader(snapshot).load().await?.consume_entries().into_iter().collect())
}

pub(super) fn rows(manifests: &[ManifestFile]) -> u64 {
    let data = manifests.iter().filter(|it| it.content == ManifestContentType::Data);
    data.flat_map(|it| it.added_rows_count.into_iter().chain(it.existing_rows_count)).sum()
}

/// Parts the manifests into those to fold into the new one, and those that stay.
async fn part(
    table: &Table,
    removed: Option<&str>,
) -> Result<(Vec<ManifestFile>, Vec<ManifestFile>)> {
    let manifests = manifests(table).await?;
    let is_own = |it: &&ManifestFile| {
        it.content == ManifestContentType::Data
            && it.partition_spec_id == table.metadata().default_partition_spec_id()
    };
    let files = |it: &ManifestFile| {
        it.added_files_count.unwrap_or(0) + it.existing_files_count.unwrap_or(0)
    };
    let small = manifests.iter().filter(is_own).filter(|it| files(it) < SMALL_MANIFEST_FILES);
    let mut folded: BTreeSet<_> = small.map(|it| it.manifest_path.clone()).collect();
    if folded.len() < MERGED_MANIFESTS {
        folded.clear();
    }
    if let Some(path) = removed {
        for manifest in manifests.iter().filter(is_own) {
            let listed = table.manifest_reader().read(manifest).await?;
            if listed.entries().iter().any(|entry| entry.file_path() == path) {
                folded.insert(manifest.manifest_path.clone());
                break;
            }
        }
    }
    Ok(manifests.into_iter().partition(|it| folded.contains(&it.manifest_path)))
}

/// The oldest snapshots, but for those that a tag or a branch names.
fn expired(stored: &Stored) -> Vec<i64> {
    let mut snapshots: Vec<_> = stored.iceberg.metadata().snapshots().collect();
    snapshots.sort_by_key(|snapshot| -snapshot.sequence_number());
    let old = snapshots.iter().skip(KEPT_SNAPSHOTS - 1).map(|snapshot| snapshot.snapshot_id());
    old.filter(|id| !stored.named_snapshots.contains(id)).collect()
}
