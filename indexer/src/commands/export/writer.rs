//! Cuts batches of rows into files.

use std::fs::{self, File};

use anyhow::{Context as _, Result};
use ledgerproof_core::{RangeSet, table::Record};

use super::{csv_file::CsvFile, folder::Folder, parquet_file::ParquetFile, plan::Plan};
use crate::tables::Batch;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Parquet,
    Csv,
}

impl Format {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
        }
    }
}

/// A file of one table, being written.
pub(super) trait TableFile: Send {
    fn push(&mut self, row: Record) -> Result<()>;

    /// Returns how many amounts did not fit their numeric column.
    fn finish(self: Box<Self>) -> Result<u64>;
}

/// What is in the files that were renamed into place.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) ledgers: RangeSet,
    pub(super) files: u64,
    pub(super) rows: u64,
    pub(super) oversized: u64,
}

pub(super) struct Writer {
    folder: Folder,
    plan: Plan,
    open: Option<OpenFile>,
    totals: Totals,
}

struct OpenFile {
    content: Box<dyn TableFile>,
    /// The same file, to sync it by.
    handle: File,
    ledgers: RangeSet,
    rows: u64,
}

impl Writer {
    pub(super) fn new(folder: Folder, plan: Plan, totals: Totals) -> Self {
        Self { folder, plan, open: None, totals }
    }

    pub(super) fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Batches come in ascending order, and none reaches across the start of a file.
    pub(super) fn push(&mut self, batch: Batch) -> Result<()> {
        self.write(batch).with_context(|| format!("cannot write to {}", self.folder))
    }

    pub(super) fn finish(mut self) -> Result<(Folder, Totals)> {
        self.close().with_context(|| format!("cannot write to {}", self.folder))?;
        Ok((self.folder, self.totals))
    }

    fn write(&mut self, Batch { ledgers, rows, learned }: Batch) -> Result<()> {
        let written = self.open.as_ref().and_then(|open| open.ledgers.span());
        if let Some((written, next)) = written.zip(ledgers.span())
            && self.plan.ends_file(written.last(), next.first())
        {
            self.close()?;
        }
        if let Some(learned) = learned {
            self.folder.learn(learned);
        }
        let open = match &mut self.open {
            Some(open) => open,
            none => none.insert(OpenFile::create(&self.folder)?),
        };
        open.ledgers.extend(ledgers.ranges());
        open.rows += rows.len() as u64;
        rows.into_iter().try_for_each(|row| open.content.push(row))
    }

    fn close(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        if !self.plan.accepts(&open.ledgers) {
            return Ok(fs::remove_file(self.folder.partial())?);
        }
        self.totals.oversized += open.content.finish()?;
        open.handle.sync_all()?;
        self.folder.commit(&open.ledgers)?;
        self.totals.ledgers.extend(open.ledgers.ranges());
        self.totals.files += 1;
        self.totals.rows += open.rows;
        Ok(())
    }
}

impl OpenFile {
    fn create(folder: &Folder) -> Result<Self> {
        let handle = File::create(folder.partial())?;
        let columns = folder.table().columns();
        let content: Box<dyn TableFile> = match folder.format() {
            Format::Parquet => Box::new(ParquetFile::new(handle.try_clone()?, columns)?),
            Format::Csv => Box::new(CsvFile::new(handle.try_clone()?, columns)?),
        };
        Ok(Self { content, handle, ledgers: RangeSet::new(), rows: 0 })
    }
}
