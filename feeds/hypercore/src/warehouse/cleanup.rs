//! The periodic removal of old versions, and of metadata that no version names.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::{Warehouse, expiry::SnapshotRetention, location::file_name, snapshot::manifests_of};
use crate::{
    Table,
    error::{Error, Result},
};

/// A cleanup lists each table's metadata, so it runs only this often, or after this many commits.
const PERIOD: Duration = Duration::from_mins(10);
const PERIOD_COMMITS: u32 = 180;
/// A manifest is written before any snapshot names it. No commit takes this long.
const GRACE_MILLIS: i64 = 3_600_000;

/// When the last cleanup ran, and how many commits have followed.
#[derive(Default)]
pub(super) struct Schedule {
    last: Option<Instant>,
    pub(super) commits: u32,
}

impl Warehouse {
    /// A table whose cleanup fails only keeps its files for longer.
    pub(crate) async fn clean_up_if_due(&mut self, stop: &CancellationToken) -> Result<()> {
        let Schedule { last, commits } = self.cleanup;
        if commits < PERIOD_COMMITS && last.is_some_and(|last| last.elapsed() < PERIOD) {
            return Ok(());
        }
        self.cleanup = Schedule { last: Some(Instant::now()), commits: 0 };
        for table in Table::ALL.into_iter().take_while(|_| !stop.is_cancelled()) {
            match self.clean_up(table).await {
                Err(Error::Warehouse(why)) => {
                    tracing::warn!("old files of {table} are left: {why}");
                }
                other => other?,
            }
        }
        Ok(())
    }

    async fn clean_up(&mut self, table: Table) -> Result<()> {
        let Some(retention) = SnapshotRetention::of(self.stored(table)?.iceberg.metadata()) else {
            return Ok(());
        };
        self.expire(table, &retention).await?;
        let mut listed = self.place.list(&self.metadata_folder(table)).await?;
        listed.retain(|(_, written_at)| *written_at < retention.cutoff);
        listed.sort_by_key(|(_, written_at)| *written_at);
        self.catch_up().await?;
        let mut garbage = self.superseded_metadata(table, &listed)?;
        garbage.extend(self.unnamed_manifests(table, &listed, retention.cutoff).await?);
        for path in garbage {
            self.place.io.delete(path).await?;
        }
        Ok(())
    }

    /// `old` is sorted by time. Its last metadata file was superseded later, if at all.
    fn superseded_metadata<'a>(
        &self,
        table: Table,
        old: &'a [(String, i64)],
    ) -> Result<Vec<&'a str>> {
        let stored = self.stored(table)?;
        let logged = stored.iceberg.metadata().metadata_log().iter().map(|it| &it.metadata_file);
        let named: HashSet<_> = logged.chain([&stored.pointer]).map(|it| file_name(it)).collect();
        let mut files: Vec<_> = old.iter().map(|it| it.0.as_str()).collect();
        files.retain(|path| path.ends_with(".metadata.json"));
        files.pop();
        files.retain(|path| !named.contains(file_name(path)));
        Ok(files)
    }

    /// What crashes and lost races have left behind.
    async fn unnamed_manifests<'a>(
        &self,
        table: Table,
        old: &'a [(String, i64)],
        cutoff: i64,
    ) -> Result<Vec<&'a str>> {
        let iceberg = &self.stored(table)?.iceberg;
        let mut snapshots: Vec<_> = iceberg.metadata().snapshots().collect();
        snapshots.sort_by_key(|it| it.sequence_number());
        let lists: HashSet<_> = snapshots.iter().map(|it| file_name(it.manifest_list())).collect();
        // A manifest's name starts with the UUID that its own commit's list ends in. That spares
        // reading any list but the oldest, unless there is something to delete.
        let commits: HashSet<_> =
            lists.iter().filter_map(|it| it.splitn(4, '-').nth(3)?.strip_suffix(".avro")).collect();
        let is_suspect = |name: &str| {
            let commit = name.rsplit_once("-m").map(|(commit, _)| commit);
            name.strip_suffix(".avro").is_some()
                && !lists.contains(name)
                && !commit.is_some_and(|it| commits.contains(it))
        };
        let settled =
            old.iter().filter(|(_, written_at)| *written_at < cutoff.saturating_sub(GRACE_MILLIS));
        let by_name = settled.map(|(path, _)| (file_name(path), path.as_str()));
        let mut suspects: BTreeMap<_, _> = by_name.filter(|(name, _)| is_suspect(name)).collect();
        for snapshot in snapshots {
            if suspects.is_empty() {
                break;
            }
            for manifest in manifests_of(iceberg, snapshot).await? {
                suspects.remove(file_name(&manifest.manifest_path));
            }
        }
        Ok(suspects.into_values().collect())
    }
}
