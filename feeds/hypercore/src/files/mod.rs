//! A node's files on disk.

mod find;
mod lines;
mod plain;
mod reader;

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub(crate) use self::{lines::Position, reader::FileReader};
use crate::{
    Mode, Stream,
    error::{Error, Result},
    normalise::{Micros, Tip},
};

/// The longest line, unless [`NodeFiles::with_max_line_bytes`] says otherwise. A busy block's
/// statuses are a few MB.
pub const DEFAULT_MAX_LINE_BYTES: usize = 64 << 20;

/// The node output at a path.
#[derive(Debug)]
pub struct NodeFiles {
    pub(crate) root: PathBuf,
    pub(crate) files: Vec<NodeFile>,
    /// Each other file, with the reason.
    pub(crate) passed_over: Vec<String>,
    /// Paths that may be or hold node output, and why they could not be read.
    unreadable: Vec<(PathBuf, String)>,
    max_line_bytes: usize,
}

impl NodeFiles {
    /// Finds the output in a folder, or takes one file. Finding none is an error.
    pub fn find(path: &Path) -> Result<Self> {
        let found = Self::find_any(path)?;
        if found.files.is_empty() {
            let first = found.failures().next();
            return Err(first.map_or_else(|| find::nothing_in(path, &found.passed_over), |it| it.1));
        }
        Ok(found)
    }

    /// As [`Self::find`], for a folder that a node may not have written to yet.
    pub fn find_any(path: &Path) -> Result<Self> {
        find::under(path)
    }

    /// Sets the length beyond which a line is a dead letter.
    pub fn with_max_line_bytes(mut self, max_line_bytes: usize) -> Self {
        self.files.iter_mut().for_each(|file| file.max_line_bytes = max_line_bytes);
        Self { max_line_bytes, ..self }
    }

    pub(crate) fn find_again(&self) -> Result<Self> {
        Ok(Self::find_any(&self.root)?.with_max_line_bytes(self.max_line_bytes))
    }

    /// The paths that could not be looked into.
    pub(crate) fn failures(&self) -> impl Iterator<Item = (&Path, Error)> {
        let failure = |path, why: &str| (path, Error::unreadable(path)(io::Error::other(why)));
        self.unreadable.iter().map(move |(path, why)| failure(path, why))
    }

    /// A line on what was passed over, if anything was.
    pub(crate) fn passed_over_note(&self) -> Option<String> {
        let count = self.passed_over.len();
        let first = self.passed_over.first()?;
        Some(format!("other files passed over: {count}, such as {first}"))
    }
}

#[derive(Debug)]
pub(crate) struct NodeFile {
    pub(crate) path: PathBuf,
    /// The same wherever the node's folder is mounted, and whether or not it is compressed.
    pub(crate) name: String,
    pub(crate) stream: Stream,
    mode: Mode,
    /// It will not grow.
    pub(crate) is_sealed: bool,
    /// The folder of the hours that it is one of.
    series: Option<PathBuf>,
    pub(crate) max_line_bytes: usize,
}

impl NodeFile {
    /// Changes whenever the file does: not even `touch -r` can set the change time.
    pub(crate) fn stamp(&self) -> Result<String> {
        let file = self.metadata()?;
        Ok(format!("{}/{}/{}.{}", file.len(), file.ino(), file.ctime(), file.ctime_nsec()))
    }

    pub(crate) fn modified(&self) -> Result<Micros> {
        Ok(self.metadata()?.mtime().saturating_mul(1_000_000))
    }

    pub(crate) fn stored_bytes(&self) -> Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn metadata(&self) -> Result<fs::Metadata> {
        fs::metadata(&self.path).map_err(Error::unreadable(&self.path))
    }
}

/// Carries a stream's last block from one hour's file to the next, since a block may span both.
#[derive(Default)]
pub(crate) struct LastBlock(Option<(PathBuf, Tip)>);

impl LastBlock {
    pub(crate) fn tip_before(&self, file: &NodeFile) -> Option<Tip> {
        let (series, tip) = self.0.as_ref()?;
        (file.series.as_ref() == Some(series)).then_some(*tip)
    }

    pub(crate) fn set(&mut self, file: &NodeFile, tip: Option<Tip>) {
        self.0 = file.series.clone().zip(tip);
    }
}
