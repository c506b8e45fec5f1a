//! One table's files in a folder. No ledger is ever in two of them, and none is ever half there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::{self, File, TryLockError},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow};
use ledgerproof_core::{LedgerRange, RangeSet, registry::Announced};

use super::{
    manifest::{Manifest, Settings},
    writer::Format,
};
use crate::{
    exit::{Exit, bail_usage, usage},
    tables::{Learned, Table},
};

/// Holds all but the finished files. Spark and pyarrow pass over a name that starts so.
const BOOKKEEPING: &str = "_ledgerproof";

pub(super) struct Folder {
    path: PathBuf,
    table: Table,
    format: Format,
    files: BTreeSet<LedgerRange>,
    manifest: Manifest,
    /// The ledgers whose files are out of date as soon as they are written.
    distrusted: RangeSet,
    /// Held until the process ends, however it does.
    lock: Option<File>,
}

impl Folder {
    /// Refuses a folder whose files were written under other settings.
    pub(super) fn open(
        path: &Path,
        table: Table,
        format: Format,
        settings: Settings,
    ) -> Result<Self> {
        let mut folder = Self {
            path: path.into(),
            table,
            format,
            files: BTreeSet::new(),
            manifest: Manifest { settings, ..Manifest::default() },
            distrusted: RangeSet::new(),
            lock: None,
        };
        folder.take_lock()?;
        folder.list().with_context(|| format!("cannot list {folder}"))?;
        if !folder.files.is_empty() {
            folder.load()?;
        }
        Ok(folder)
    }

    fn take_lock(&mut self) -> Result<()> {
        let lock = fs::create_dir_all(self.path.join(BOOKKEEPING))
            .and_then(|()| File::create(self.bookkeeping("lock")))
            .with_context(|| format!("cannot write to {self}"))?;
        match lock.try_lock() {
            Ok(()) => self.lock = Some(lock),
            Err(TryLockError::WouldBlock) => {
                let busy = anyhow!("another export is writing {} to {self}", self.table.name());
                return Err(Exit::Unreachable.because(busy));
            }
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {self}"));
            }
        }
        Ok(())
    }

    fn list(&mut self) -> Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let ledgers = entry?.file_name().to_str().and_then(|name| self.ledgers_of(name));
            self.files.extend(ledgers);
        }
        Ok(())
    }

    fn load(&mut self) -> Result<()> {
        let pattern = format!("{}-*.{}", self.table.name(), self.format.extension());
        let mend = format!("Use another folder, or delete {}", self.path.join(pattern).display());
        let mut pairs = self.files.iter().zip(self.files.iter().skip(1));
        if let Some((one, other)) = pairs.find(|(one, other)| one.last() >= other.first()) {
            let [one, other] = [one, other].map(|it| self.name(*it));
            bail_usage!("{one} and {other} in {self} have ledgers in common: delete one of them");
        }
        let path = self.bookkeeping("json");
        let stored: Manifest = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail_usage!(
                    "{} is lost, and only it tells how to add files. {mend}",
                    path.display()
                )
            }
            read => {
                let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
                serde_json::from_slice(&bytes)
                    .map_err(|why| usage(format!("{} is damaged: {why}. {mend}", path.display())))?
            }
        };
        if let Some(difference) = stored.difference(&self.manifest.settings) {
            bail_usage!("new files would not match those in {self}: {difference}. {mend}");
        }
        self.manifest = stored;
        Ok(())
    }

    /// Padded, so that names sort as ledgers do.
    fn name(&self, ledgers: LedgerRange) -> String {
        let (first, last) = (ledgers.first(), ledgers.last());
        format!("{}-{first:010}-{last:010}.{}", self.table.name(), self.format.extension())
    }

    fn ledgers_of(&self, name: &str) -> Option<LedgerRange> {
        let (_, ends) = name.split_once('.')?.0.split_once('-')?;
        let (first, last) = ends.split_once('-')?;
        LedgerRange::new(first.parse().ok()?, last.parse().ok()?)
            .filter(|it| self.name(*it) == name)
    }

    fn bookkeeping(&self, extension: &str) -> PathBuf {
        let name = format!("{}.{}.{extension}", self.table.name(), self.format.extension());
        self.path.join(BOOKKEEPING).join(name)
    }

    pub(super) fn table(&self) -> Table {
        self.table
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    pub(super) fn files(&self) -> impl Iterator<Item = LedgerRange> {
        self.files.iter().copied()
    }

    pub(super) fn held(&self) -> RangeSet {
        let named: RangeSet = self.files().collect();
        if self.table.is_summary() { named.intersection(&self.manifest.summed) } else { named }
    }

    pub(super) fn outdated(&self) -> RangeSet {
        self.manifest.outdated.intersection(&self.held())
    }

    pub(super) fn mark_outdated(&mut self, ledgers: &RangeSet) {
        self.manifest.outdated = self.manifest.outdated.union(&self.held().intersection(ledgers));
    }

    /// Their files are written, but saved as outdated, so that even after a kill the next run
    /// replaces them.
    pub(super) fn distrust(&mut self, ledgers: &RangeSet) {
        self.distrusted = ledgers.clone();
    }

    pub(super) fn log_position(&self) -> u64 {
        self.manifest.log_position
    }

    pub(super) fn set_log_position(&mut self, position: u64) {
        self.manifest.log_position = position;
    }

    pub(super) fn announced(&self) -> &BTreeMap<String, Announced> {
        &self.manifest.announced
    }

    pub(super) fn learn(&mut self, Learned { announced, outdated }: Learned) {
        // A summary reads all its ledgers every time.
        if !self.table.is_summary() {
            self.mark_outdated(&outdated);
            self.manifest.announced = announced;
        }
    }

    /// Where the next file is written. Whatever a killed run left there is overwritten.
    pub(super) fn partial(&self) -> PathBuf {
        self.bookkeeping("partial")
    }

    /// Renames [`Self::partial`] into place. A crash at any step leaves a folder that a rerun mends.
    pub(super) fn commit(&mut self, ledgers: &RangeSet) -> Result<()> {
        let Some(span) = ledgers.span() else { return Ok(()) };
        if self.table.is_summary() {
            for old in std::mem::take(&mut self.files) {
                fs::remove_file(self.path.join(self.name(old)))?;
            }
            self.manifest.summed = ledgers.clone();
        }
        self.save()?;
        fs::rename(self.partial(), self.path.join(self.name(span)))?;
        File::open(&self.path)?.sync_all()?;
        self.files.insert(span);
        self.manifest.outdated.remove(span);
        Ok(())
    }

    pub(super) fn save(&self) -> Result<()> {
        let path = self.bookkeeping("json");
        let outdated = self.manifest.outdated.union(&self.distrusted);
        let manifest = Manifest { outdated, ..self.manifest.clone() };
        let write = || {
            let draft = self.bookkeeping("json.partial");
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            File::open(self.path.join(BOOKKEEPING))?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
