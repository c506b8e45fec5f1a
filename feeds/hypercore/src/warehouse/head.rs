//! The warehouse's own copy of its catalog, written after each commit. A lost or outdated catalog
//! is rebuilt from it, and readers with no catalog follow the version hints written beside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    COMMIT_ATTEMPTS, NAMESPACE, Warehouse, catalog::Swap, contention_error, location::file_name,
};
use crate::{
    Table,
    error::{Error, Result},
};

const HEAD_FILE: &str = "catalog.json";
/// In a warehouse with no head, this file says that some catalog has its tables.
const MARKER_FILE: &str = "catalogued";
const HINT_FILE: &str = "version-hint.text";

/// The name of each table's metadata file, by table.
pub(super) type Versions = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub(super) struct CatalogCopy {
    /// Where the catalog was, for people.
    catalog: String,
    /// The default catalog is the same one wherever the command is run.
    is_default_catalog: bool,
    /// As they stood together in that catalog.
    pub(super) tables: Versions,
}

/// A metadata file's name starts with its number.
pub(super) fn version_of(path: &str) -> Option<u64> {
    file_name(path).split_once('-')?.0.parse().ok()
}

impl Warehouse {
    /// Brings the catalog up to date with the head if it is behind.
    ///
    /// It precedes every commit and cleanup. Otherwise writers with two catalogs would drift apart, and
    /// each would in time delete the other's manifests, which none of its own snapshots names.
    pub(crate) async fn catch_up(&mut self) -> Result<()> {
        for _ in 0..COMMIT_ATTEMPTS {
            // The head is read first, so that a catalog that is in use never seems to be behind.
            let head = self.head().await?;
            let pointers = self.pointers().await?;
            if pointers.is_empty() {
                self.ensure_no_other_catalog(head.as_ref()).await?;
            }
            let tables = head.map(|head| head.tables).unwrap_or_default();
            let is_behind = tables.iter().any(|(table, name)| {
                let has = pointers.get(table).map(|it| file_name(it));
                has != Some(name) && has.and_then(version_of) <= version_of(name)
            });
            if is_behind && !self.point_at(&tables, &pointers).await? {
                continue;
            }
            if is_behind {
                self.was_behind = true;
                let catalog = self.place.catalog.name();
                tracing::warn!(
                    "{catalog} was lost or out of date, and is rebuilt from the warehouse"
                );
            }
            return self.publish().await;
        }
        Err(contention_error())
    }

    /// Whether the catalog has had to catch up since this was last asked. Commits that only the
    /// catalog had are then dropped.
    pub(crate) fn take_was_behind(&mut self) -> bool {
        std::mem::take(&mut self.was_behind)
    }

    /// Two catalogs would each show their readers only some of the commits.
    async fn ensure_no_other_catalog(&self, head: Option<&CatalogCopy>) -> Result<()> {
        let own = self.place.catalog.name();
        let other = match head {
            Some(head) if head.catalog == own => return Ok(()),
            Some(head) if head.is_default_catalog && self.place.is_default_catalog => return Ok(()),
            Some(head) => head.catalog.as_str(),
            None if self.place.io.exists(self.top_file(MARKER_FILE)).await? => "another catalog",
            None => return Ok(()),
        };
        Err(Error::Usage(format!(
            "the tables of {} are in {other}, not {own}. If that is lost, run `ledgerproof \
             hypercore recover`; otherwise name it with --catalog",
            self.place.root
        )))
    }

    /// Returns false if the catalog no longer has `pointers`.
    pub(super) async fn point_at(
        &self,
        tables: &Versions,
        pointers: &BTreeMap<String, String>,
    ) -> Result<bool> {
        let swap = |table: Table| {
            let to =
                format!("{}/{}", self.metadata_folder(table), file_name(tables.get(table.name())?));
            Some(Swap { table, from: pointers.get(table.name()).cloned(), to })
        };
        let swaps: Vec<_> = Table::ALL.into_iter().filter_map(swap).collect();
        for Swap { table, to, .. } in &swaps {
            self.load_table(*table, to.clone()).await?;
        }
        self.place.catalog.swap(&swaps).await
    }

    pub(super) async fn head(&self) -> Result<Option<CatalogCopy>> {
        let path = self.top_file(HEAD_FILE);
        if !self.place.io.exists(&path).await? {
            return Ok(None);
        }
        let json = self.place.io.new_input(&path)?.read().await?;
        serde_json::from_slice(&json).map(Some).map_err(|error| {
            Error::Warehouse(format!("{path} is damaged, and can be deleted: {error}"))
        })
    }

    /// Writes the head and the hints. It looks at the catalog again afterwards, in case it has just
    /// overwritten another writer's later ones.
    pub(super) async fn publish(&mut self) -> Result<()> {
        for _ in 0..COMMIT_ATTEMPTS {
            self.refresh().await?;
            let name_of = |(table, it): (&Table, &super::StoredTable)| {
                (table.name().to_owned(), file_name(&it.pointer).to_owned())
            };
            let tables: Versions = self.tables.iter().map(name_of).collect();
            if tables == self.published {
                break;
            }
            let catalog = self.place.catalog.name();
            let head =
                CatalogCopy { catalog, is_default_catalog: self.place.is_default_catalog, tables };
            let json = serde_json::to_vec_pretty(&head).map_err(Error::warehouse)?;
            self.place.replace(&self.top_file(HEAD_FILE), json).await?;
            for table in Table::ALL {
                let name = head.tables.get(table.name());
                if let Some(name) = name.filter(|it| self.published.get(table.name()) != Some(it)) {
                    let hint = name.trim_end_matches(".metadata.json");
                    let path = format!("{}/{HINT_FILE}", self.metadata_folder(table));
                    self.place.replace(&path, hint.into()).await?;
                }
            }
            self.published = head.tables;
        }
        Ok(())
    }

    fn top_file(&self, name: &str) -> String {
        format!("{}/{NAMESPACE}/{name}", self.place.root)
    }
}
