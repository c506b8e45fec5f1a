//! A backup: a folder with a dump of Postgres, a file for each ClickHouse table, and a manifest.

pub(crate) mod clickhouse;
pub(crate) mod postgres;

use std::{
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use crate::exit::{Exit, ensure_usage};

/// Written last, so a folder without it holds an interrupted backup.
const MANIFEST: &str = "backup.json";
const FORMAT: u32 = 1;
const SERVED_FILE: &str = "served.dump";

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u32,
    served_bytes: u64,
    /// In the order in which to restore them.
    pub(crate) tables: Vec<Table>,
}

/// A table or view of ClickHouse.
#[derive(Serialize, Deserialize)]
pub(crate) struct Table {
    /// `None` for a table of the lake, which the migrations create.
    pub(crate) mirror: Option<MirrorTable>,
    name: String,
    /// Names its file.
    number: usize,
    bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MirrorTable {
    database: String,
    create: String,
}

pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        let mut entries = (created.and_then(|()| fs::read_dir(path)))
            .with_context(|| format!("cannot create {}", path.display()))?;
        ensure_usage!(
            entries.next().is_none(),
            "{} is not empty: name a new folder",
            path.display()
        );
        Ok(Self(path.to_owned()))
    }

    /// Marks the backup as complete, and returns its size.
    pub(crate) fn finish(&self, tables: Vec<Table>) -> Result<u64> {
        let served_bytes = fs::metadata(self.served_file())?.len();
        let bytes = served_bytes + tables.iter().map(|table| table.bytes).sum::<u64>();
        let manifest = Manifest { format: FORMAT, served_bytes, tables };
        let mut file = File::create_new(self.0.join(MANIFEST))?;
        file.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
        file.sync_all()?;
        File::open(&self.0)?.sync_all()?;
        Ok(bytes)
    }

    /// Reads the manifest, and checks that every file is there at its full size.
    pub(crate) fn manifest(&self) -> Result<Manifest> {
        let path = self.0.join(MANIFEST);
        let not_a_backup = || format!("{} is not a finished backup", self.0.display());
        let bytes = fs::read(path).with_context(not_a_backup)?;
        let manifest: Manifest = serde_json::from_slice(&bytes)
            .map_err(|error| Exit::Usage.because(error))
            .with_context(not_a_backup)?;
        ensure_usage!(
            manifest.format == FORMAT,
            "a later release made this backup: upgrade ledgerproof"
        );
        let tables = manifest.tables.iter().map(|it| (self.table_file(it.number), it.bytes));
        for (path, bytes) in tables.chain([(self.served_file(), manifest.served_bytes)]) {
            if !fs::metadata(&path).is_ok_and(|file| file.len() == bytes) {
                let error = anyhow::anyhow!("{} is missing or has changed size", path.display());
                return Err(Exit::Failed.because(error));
            }
        }
        Ok(manifest)
    }

    fn served_file(&self) -> PathBuf {
        self.0.join(SERVED_FILE)
    }

    fn table_file(&self, number: usize) -> PathBuf {
        self.0.join(format!("table-{number}.native.zst"))
    }
}
