//! Merges small manifests, and the small data files in them. It reads only those manifests, so its
//! cost does not grow with the table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::{
    scan::FileScanTask,
    spec::{DataFile, Literal, ManifestContentType, ManifestFile, Operation, PrimitiveLiteral},
};

use super::{
    Warehouse,
    snapshot::{self, Change},
    stored::Staged,
};
use crate::{
    Table,
    error::{Error, Result},
};

/// Each commit adds a manifest. Once this many are small, they are merged.
const MERGED_MANIFESTS: usize = 16;
const SMALL_MANIFEST_FILES: u32 = 500;
const SMALL_FILE_BYTES: u64 = 4 << 20;
/// Files merge with this many of their own size, so a row is rewritten only a few times.
const MERGED_FILES: usize = 8;
/// The most that one compaction reads, since ingest waits for it.
const MOST_BYTES: u64 = 64 << 20;

impl Warehouse {
    pub(super) async fn compact_if_due(&mut self, table: Table) -> Result<()> {
        let iceberg = self.stored(table)?.iceberg.clone();
        let (small, others) = split(&iceberg, snapshot::manifests(&iceberg).await?);
        if small.len() < MERGED_MANIFESTS {
            return Ok(());
        }
        let mut files = live_files(&iceberg, &small).await?;
        let open: BTreeSet<_> =
            self.sources().filter_map(|it| it.2.open_block_file.as_deref()).collect();
        files.retain(|file| !open.contains(file.file_path()));
        let mut inputs = if has_deletes(&others) { Vec::new() } else { choose(files) };
        let merged = match self.rewrite(table, &inputs).await {
            Err(Error::Warehouse(why)) => {
                tracing::warn!("small files of {table} are left as they are: {why}");
                inputs.clear();
                Vec::new()
            }
            merged => merged?,
        };
        if !self.replace(table, &inputs, &merged).await? {
            self.discard(&merged).await;
        }
        Ok(())
    }

    async fn rewrite(&self, table: Table, files: &[DataFile]) -> Result<Vec<DataFile>> {
        let iceberg = &self.stored(table)?.iceberg;
        let schema = iceberg.current_schema_ref();
        let task = |file: &DataFile| {
            FileScanTask::builder()
                .with_data_file_path(file.file_path().to_owned())
                .with_data_file_format(file.file_format())
                .with_file_size_in_bytes(file.file_size_in_bytes())
                .with_start(0)
                .with_length(file.file_size_in_bytes())
                .with_project_field_ids(
                    schema.as_struct().fields().iter().map(|it| it.id).collect(),
                )
                .with_schema(schema.clone())
                .with_case_sensitive(true)
                .build()
        };
        let tasks = stream::iter(files.iter().map(task).collect::<Vec<_>>()).boxed();
        let reader = iceberg.reader_builder().with_data_file_concurrency_limit(1).build();
        let mut batches = reader.read(tasks)?.stream();
        let mut writer = self.writer(table)?;
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch).await?;
        }
        let merged = writer.finish().await?;
        let [read, written] =
            [files, &merged].map(|it| it.iter().map(DataFile::record_count).sum::<u64>());
        if read != written {
            return Err(Error::Warehouse(format!("files of {read} rows gave {written}")));
        }
        Ok(merged)
    }

    /// Returns false if another writer got in first. The next commit then tries again.
    async fn replace(
        &mut self,
        table: Table,
        inputs: &[DataFile],
        merged: &[DataFile],
    ) -> Result<bool> {
        let read_at = self.stored(table)?.pointer.clone();
        self.refresh().await?;
        let stored = self.stored(table)?;
        let (folded, kept) = split(&stored.iceberg, snapshot::manifests(&stored.iceberg).await?);
        let removed: BTreeSet<_> = inputs.iter().map(DataFile::file_path).collect();
        if stored.pointer != read_at {
            let live = live_files(&stored.iceberg, &folded).await?;
            let still_live = live.iter().filter(|file| removed.contains(file.file_path()));
            if still_live.count() != removed.len() || has_deletes(&kept) {
                return Ok(false);
            }
        }
        let change = Change {
            operation: Operation::Replace,
            added: merged,
            transient: None,
            removed,
            folded,
            kept,
            notes: HashMap::new(),
        };
        let builder = change.write(&stored.iceberg, stored.next_metadata()).await?;
        let mut staged = Staged::default();
        staged.add(table, &self.place.io, Some(stored), builder).await?;
        self.swap(staged).await
    }
}

/// The small manifests, and the others.
fn split(
    table: &iceberg::table::Table,
    manifests: Vec<ManifestFile>,
) -> (Vec<ManifestFile>, Vec<ManifestFile>) {
    let is_small =
        |it: &_| snapshot::is_own(table, it) && snapshot::live_files(it) < SMALL_MANIFEST_FILES;
    manifests.into_iter().partition(is_small)
}

/// Another engine's row-level deletes name data files, which must then stay.
fn has_deletes(manifests: &[ManifestFile]) -> bool {
    manifests.iter().any(|it| it.content == ManifestContentType::Deletes)
}

/// Oldest first.
async fn live_files(
    table: &iceberg::table::Table,
    manifests: &[ManifestFile],
) -> Result<Vec<DataFile>> {
    let mut files = Vec::new();
    for manifest in manifests {
        let listed = table.manifest_reader().read(manifest).await?;
        let live = listed.entries().iter().filter(|it| it.is_alive());
        files.extend(live.map(|it| (it.sequence_number(), it.data_file().clone())));
    }
    files.sort_by_key(|(sequence, _)| *sequence);
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

/// Small files that have enough peers. A partition that is past gets no more, so all its small
/// files are peers.
fn choose(files: Vec<DataFile>) -> Vec<DataFile> {
    let partition = |file: &DataFile| match file.partition().iter().next().flatten() {
        Some(Literal::Primitive(PrimitiveLiteral::Int(period))) => Some(*period),
        _ => None,
    };
    let newest = files.iter().filter_map(partition).max();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in files.into_iter().filter(|file| file.file_size_in_bytes() < SMALL_FILE_BYTES) {
        let tier = file.record_count().max(1).ilog(MERGED_FILES as u64);
        let is_current = partition(&file) == newest;
        groups.entry((partition(&file), is_current.then_some(tier))).or_default().push(file);
    }
    groups.retain(|(_, tier), peers| peers.len() >= if tier.is_some() { MERGED_FILES } else { 2 });
    let mut bytes = 0;
    let fits = |file: &DataFile| {
        bytes += file.file_size_in_bytes();
        bytes <= MOST_BYTES
    };
    groups.into_values().flatten().take_while(fits).collect()
}
