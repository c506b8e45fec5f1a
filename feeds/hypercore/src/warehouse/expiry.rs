//! Expires snapshots by age, and deletes the files that only they named.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    iter,
};

use iceberg::spec::{ManifestStatus, SnapshotRef, TableMetadata};
use jiff::Timestamp;

use super::{
    Warehouse,
    snapshot::manifests_of,
    stored::{RefKind, Staged, StoredTable},
};
use crate::{Table, error::Result};

const MAX_AGE: &str = "history.expire.max-snapshot-age-ms";
const MIN_SNAPSHOTS: &str = "history.expire.min-snapshots-to-keep";
/// Every commit writes all the snapshots again, and each such file is kept this long too. So
/// metadata grows with the square of this, and Iceberg's own default of five days would take terabytes.
const DEFAULT_MAX_AGE_MILLIS: i64 = 2 * 3_600_000;
/// As many as that age covers at the default commit interval.
/// A table that changes less often keeps more history.
const DEFAULT_MIN_SNAPSHOTS: usize = 720;

/// How long a table keeps its old versions.
pub(super) struct SnapshotRetention {
    /// What was superseded before this time may go, in milliseconds.
    pub(super) cutoff: i64,
    min_snapshots: usize,
}

impl SnapshotRetention {
    pub(super) fn default_properties() -> HashMap<String, String> {
        let age = (MAX_AGE.to_owned(), DEFAULT_MAX_AGE_MILLIS.to_string());
        [age, (MIN_SNAPSHOTS.to_owned(), DEFAULT_MIN_SNAPSHOTS.to_string())].into()
    }

    /// `None` if the table forbids deleting files, or its properties cannot be read.
    pub(super) fn of(metadata: &TableMetadata) -> Option<Self> {
        let properties = metadata.properties();
        if properties.get("gc.enabled").is_some_and(|it| it.eq_ignore_ascii_case("false")) {
            return None;
        }
        let max_age: u64 = properties.get(MAX_AGE)?.parse().ok()?;
        let cutoff = Timestamp::now().as_millisecond().saturating_sub_unsigned(max_age);
        Some(Self { cutoff, min_snapshots: properties.get(MIN_SNAPSHOTS)?.parse().ok()? })
    }

    /// A snapshot's age counts from when the next superseded it, since a reader may pin it until then.
    fn kept(&self, stored: &StoredTable) -> HashSet<i64> {
        let metadata = stored.iceberg.metadata();
        let young = metadata.snapshots().filter(|it| it.timestamp_ms() >= self.cutoff);
        let young =
            young.flat_map(|it| iter::once(it.snapshot_id()).chain(it.parent_snapshot_id()));
        let branches = stored.refs.iter().filter(|it| it.kind == RefKind::Branch);
        let heads = branches.map(|it| it.snapshot_id).chain(metadata.current_snapshot_id());
        let newest =
            heads.flat_map(|head| ancestry(metadata, head).take(self.min_snapshots.max(1)));
        let named = stored.refs.iter().map(|it| it.snapshot_id);
        young.chain(newest.map(|it| it.snapshot_id())).chain(named).collect()
    }
}

/// A snapshot and those that it descends from, as far as the table has them.
fn ancestry(metadata: &TableMetadata, id: i64) -> impl Iterator<Item = &SnapshotRef> {
    let parent = |it: &&SnapshotRef| metadata.snapshot_by_id(it.parent_snapshot_id()?);
    iter::successors(metadata.snapshot_by_id(id), parent).take(metadata.snapshots().len())
}

impl Warehouse {
    pub(super) async fn expire(
        &mut self,
        table: Table,
        retention: &SnapshotRetention,
    ) -> Result<()> {
        let stored = self.stored(table)?;
        let kept = retention.kept(stored);
        let ids = stored.iceberg.metadata().snapshots().map(|it| it.snapshot_id());
        let expired: Vec<_> = ids.filter(|id| !kept.contains(id)).collect();
        if expired.is_empty() {
            return Ok(());
        }
        let before = stored.iceberg.clone();
        let mut staged = Staged::default();
        let builder = stored.next_metadata().remove_snapshots(&expired);
        staged.add(table, &self.place.io, Some(stored), builder).await?;
        if self.swap(staged).await? {
            for path in unreachable_files(&before, &kept).await? {
                self.place.io.delete(path).await?;
            }
        }
        Ok(())
    }
}

/// The files that the table's snapshots name, and the `kept` ones do not.
async fn unreachable_files(
    table: &iceberg::table::Table,
    kept: &HashSet<i64>,
) -> Result<BTreeSet<String>> {
    let metadata = table.metadata();
    let is_kept = |it: &SnapshotRef| kept.contains(&it.snapshot_id());
    let current = metadata.current_snapshot_id();
    let main: Vec<_> = current.into_iter().flat_map(|id| ancestry(metadata, id)).collect();
    let unbroken = main.iter().take_while(|it| is_kept(it)).count();
    let ids = |snapshots: &[&SnapshotRef]| -> HashSet<_> {
        snapshots.iter().map(|it| it.snapshot_id()).collect()
    };
    let unbroken_ids = ids(&main[..unbroken]);
    let earlier_ids = ids(&main[unbroken..]);
    let (staying, expired): (Vec<_>, Vec<_>) = metadata.snapshots().partition(|it| is_kept(it));
    let mut apart = staying.clone();
    apart.retain(|it| !unbroken_ids.contains(&it.snapshot_id()));

    let mut files = BTreeSet::new();
    for snapshot in &expired {
        files.insert(snapshot.manifest_list().to_owned());
        files.extend(manifests_of(table, snapshot).await?.into_iter().map(|it| it.manifest_path));
    }
    // A manifest passes from parent to child. So if only ancestors expire, the oldest snapshot of
    // the main branch's unbroken end names all that the newer ones share with them.
    let holders = if expired.iter().all(|it| earlier_ids.contains(&it.snapshot_id())) {
        apart.iter().chain(main[..unbroken].last()).copied().collect()
    } else {
        staying
    };
    for snapshot in holders {
        for manifest in manifests_of(table, snapshot).await? {
            files.remove(&manifest.manifest_path);
        }
    }

    // A tag or a branch may hold any file that is as old as itself.
    let held_up_to = apart.iter().map(|it| it.sequence_number()).max();
    // What a snapshot removed was last named by its parent.
    for snapshot in main.iter().skip(unbroken.saturating_sub(1)) {
        for manifest in manifests_of(table, snapshot).await? {
            if manifest.added_snapshot_id == snapshot.snapshot_id() && manifest.has_deleted_files()
            {
                let listed = table.manifest_reader().read(&manifest).await?;
                let removed = listed.entries().iter().filter(|it| {
                    it.status() == ManifestStatus::Deleted && it.file_sequence_number > held_up_to
                });
                let own = removed
                    .map(|it| it.file_path())
                    .filter(|it| it.starts_with(metadata.location()));
                files.extend(own.map(str::to_owned));
            }
        }
    }
    Ok(files)
}
