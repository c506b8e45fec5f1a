//! A backup: a folder with a dump of Postgres, a file for each ClickHouse table, and a manifest.

pub(crate) mod clickhouse;
pub(crate) mod postgres;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use ledgerproof_core::Hash;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::exit::{Exit, ensure_usage};

/// Written last, so a folder without it holds an interrupted backup.
const MANIFEST: &str = "backup.json";
const FORMAT: u32 = 1;
const SERVED_FILE: &str = "served.dump";

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u32,
    /// The SHA-256 of each file.
    checksums: BTreeMap<String, Hash>,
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
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MirrorTable {
    database: String,
    create: String,
}

pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let mut entries = (fs::create_dir_all(path).and_then(|()| fs::read_dir(path)))
            .with_context(|| format!("cannot create {}", path.display()))?;
        ensure_usage!(
            entries.next().is_none(),
            "{} is not empty: name a new folder",
            path.display()
        );
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        Ok(Self(path.to_owned()))
    }

    /// Marks the backup as complete, and returns its size.
    pub(crate) fn finish(&self, tables: Vec<Table>) -> Result<u64> {
        let mut bytes = 0;
        let mut checksums = BTreeMap::new();
        for name in file_names(&tables) {
            let path = self.0.join(&name);
            bytes += fs::metadata(&path)?.len();
            checksums.insert(name, checksum(&path)?);
        }
        let manifest = Manifest { format: FORMAT, checksums, tables };
        let mut file = File::create_new(self.0.join(MANIFEST))?;
        file.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
        file.sync_all()?;
        File::open(&self.0)?.sync_all()?;
        Ok(bytes)
    }

    /// Reads the manifest, and checks that every file is there and unchanged.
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
        let damaged = |why: String| Exit::Failed.because(anyhow::anyhow!(why));
        if !file_names(&manifest.tables).iter().eq(manifest.checksums.keys()) {
            return Err(damaged(format!("the tables in {MANIFEST} are not those of its files")));
        }
        for (name, expected) in &manifest.checksums {
            let path = self.0.join(name);
            if !checksum(&path).is_ok_and(|found| found == *expected) {
                return Err(damaged(format!("{} is missing or has changed", path.display())));
            }
        }
        Ok(manifest)
    }

    fn served_file(&self) -> PathBuf {
        self.0.join(SERVED_FILE)
    }

    fn table_file(&self, number: usize) -> PathBuf {
        self.0.join(table_file_name(number))
    }
}

fn table_file_name(number: usize) -> String {
    format!("table-{number}.native.zst")
}

fn file_names(tables: &[Table]) -> BTreeSet<String> {
    tables.iter().map(|it| table_file_name(it.number)).chain([SERVED_FILE.to_owned()]).collect()
}

fn checksum(path: &Path) -> io::Result<Hash> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(Hash(hasher.finalize().into()))
}
