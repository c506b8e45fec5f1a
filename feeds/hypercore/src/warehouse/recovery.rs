//! Fills a catalog from the warehouse alone.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Warehouse, WarehouseOptions, contention_error,
    head::{Versions, version_of},
    location::file_name,
    snapshot,
    stored::StoredTable,
};
use crate::{
    Table,
    error::{Error, Result},
};

/// How many metadata files of each table are tried. Crashes leave files that no commit named,
/// at most one version ahead.
const CANDIDATES: usize = 6;

struct Candidate {
    stored: StoredTable,
    rows: u64,
    /// Only of `block_info`.
    files: BTreeSet<String>,
}

impl Warehouse {
    /// Makes the catalog in `options` the warehouse's own, and points it at the last commit.
    pub async fn recover(options: &WarehouseOptions) -> Result<Self> {
        let mut warehouse = Self::at(options.reach(false).await?);
        let tables = match warehouse.head().await? {
            Some(head) => head.tables,
            None => warehouse.newest_commit().await?,
        };
        warehouse.place.catalog.create().await?;
        let pointers = warehouse.pointers().await?;
        let mut is_level = true;
        for (table, name) in &tables {
            // Another engine may have committed since the head was written.
            is_level &= match pointers.get(table) {
                Some(it) if version_of(it) > version_of(name) => {
                    warehouse.place.io.exists(it).await?
                }
                pointer => pointer.is_some_and(|it| file_name(it) == name),
            };
        }
        if !is_level && !warehouse.point_at(&tables, &pointers).await? {
            return Err(contention_error());
        }
        warehouse.publish().await?;
        Ok(warehouse)
    }

    /// The newest metadata files that belong together: a crash may have staged only some of a commit's.
    async fn newest_commit(&self) -> Result<Versions> {
        let mut sets = vec![Vec::new()];
        let mut candidates = BTreeMap::new();
        for table in Table::ALL {
            candidates.insert(table, self.candidates(table).await?);
        }
        for (table, own) in &candidates {
            let extended = sets.iter().flat_map(|set| {
                own.iter().map(move |it| [set.as_slice(), &[(*table, it)]].concat())
            });
            sets = extended.collect();
        }
        let age = |set: &Vec<(Table, &Candidate)>| {
            set.iter().filter_map(|it| version_of(&it.1.stored.pointer)).sum::<u64>()
        };
        let newest =
            sets.into_iter().filter(|set| agrees(set)).max_by_key(age).ok_or_else(|| {
                Error::Warehouse(
                    "the newest versions of its tables do not agree with their checkpoints".into(),
                )
            })?;
        let name = |(table, it): (Table, &Candidate)| {
            (table.name().to_owned(), file_name(&it.stored.pointer).to_owned())
        };
        Ok(newest.into_iter().map(name).collect())
    }

    async fn candidates(&self, table: Table) -> Result<Vec<Candidate>> {
        let mut listed = self.place.list(&self.metadata_folder(table)).await?;
        listed.retain(|(path, _)| path.ends_with(".metadata.json"));
        listed.sort_by_key(|(path, written_at)| Reverse((version_of(path), *written_at)));
        let mut candidates = Vec::new();
        for (path, _) in listed.into_iter().take(CANDIDATES) {
            match self.candidate(table, path).await {
                Err(Error::Warehouse(why)) => tracing::warn!("passed over: {why}"),
                candidate => candidates.push(candidate?),
            }
        }
        if candidates.is_empty() {
            return Err(Error::Usage(format!("{} has no table {table}", self.place.root)));
        }
        Ok(candidates)
    }

    async fn candidate(&self, table: Table, path: String) -> Result<Candidate> {
        let stored = self.load_table(table, path).await?;
        let manifests = snapshot::manifests(&stored.iceberg).await?;
        let mut files = BTreeSet::new();
        if table == Table::BlockInfo {
            for manifest in &manifests {
                let listed = stored.iceberg.manifest_reader().read(manifest).await?;
                let live = listed.entries().iter().filter(|it| it.is_alive());
                files.extend(live.map(|it| it.file_path().to_owned()));
            }
        }
        Ok(Candidate { stored, rows: snapshot::rows(&manifests), files })
    }
}

/// Whether each table has the rows that the event tables' checkpoints count.
fn agrees(set: &[(Table, &Candidate)]) -> bool {
    let checkpoints =
        || set.iter().flat_map(|(of, it)| it.stored.checkpoints.values().map(|it| (*of, it)));
    let mut open_files = checkpoints().filter_map(|(_, it)| it.open_block_file.as_ref());
    set.iter().all(|(table, it)| {
        it.rows == checkpoints().map(|(of, it)| it.rows_in(*table, of)).sum::<u64>()
    }) && open_files.all(|path| set.iter().any(|(_, it)| it.files.contains(path)))
}
