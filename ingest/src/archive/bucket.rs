//! The files of the bucket list, which are named for their hashes and can take gigabytes.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use ledgerproof_core::{Hash, state};
use tempfile::TempPath;

use super::{
    Archive, ArchiveError,
    error::Result,
    records::{Bound, Records},
    source::{Source, Transport},
};

/// A bucket on this machine. Its records are authentic only once the last has been read.
#[derive(Clone, Debug)]
pub struct BucketFile {
    hash: Hash,
    archive: String,
    place: Place,
    stored_bytes: u64,
    bound: Bound,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    /// An empty bucket has no file.
    Nowhere,
    Archive(PathBuf),
    Cache(PathBuf),
    Temporary(Arc<TempPath>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    InCache,
    WhileUsed,
}

impl Place {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Nowhere => None,
            Self::Archive(path) | Self::Cache(path) => Some(path),
            Self::Temporary(path) => Some(path),
        }
    }
}

pub(super) fn file_name(hash: Hash) -> String {
    format!("bucket-{hash}.xdr.gz")
}

pub(super) fn path_of(hash: Hash) -> String {
    let [a, b, c, ..] = hash.0;
    format!("bucket/{a:02x}/{b:02x}/{c:02x}/{}", file_name(hash))
}

impl Archive {
    /// A folder's bucket is read in place. Any other is downloaded, unless the cache has it.
    pub async fn bucket(&self, hash: Hash) -> Result<BucketFile> {
        self.fetch_bucket(hash, Keep::InCache).await
    }

    /// As [`Self::bucket`], for one that is read once: a download goes when its file is dropped.
    pub async fn transient_bucket(&self, hash: Hash) -> Result<BucketFile> {
        self.fetch_bucket(hash, Keep::WhileUsed).await
    }

    async fn fetch_bucket(&self, hash: Hash, keep: Keep) -> Result<BucketFile> {
        if hash == Hash::default() {
            return Ok(self.bucket_file(hash, self.to_string(), Place::Nowhere, 0));
        }
        self.first_of(|source| self.bucket_from(source, hash, keep)).await
    }

    async fn bucket_from(&self, source: &Source, hash: Hash, keep: Keep) -> Result<BucketFile> {
        let (place, stored_bytes) = match &source.transport {
            Transport::Folder(root) => {
                let file = path_of(hash);
                let path = root.join(&file);
                let found = tokio::fs::metadata(&path).await;
                (Place::Archive(path), found.map_err(|it| source.local_error(&file, &it))?.len())
            }
            Transport::Remote(folder, retrier) => {
                self.cached_or_downloaded(source, folder, retrier, hash, keep).await?
            }
        };
        Ok(self.bucket_file(hash, source.name.clone(), place, stored_bytes))
    }

    fn bucket_file(&self, hash: Hash, archive: String, place: Place, bytes: u64) -> BucketFile {
        let bound = Bound::Bucket(self.0.limits.ledger_bytes);
        BucketFile { hash, archive, place, stored_bytes: bytes, bound }
    }
}

impl BucketFile {
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// Its size as gzip.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    /// Reads it from the start. Reading blocks.
    pub fn records(&self) -> Result<BucketRecords> {
        let stored = self.place.path().map(File::open).transpose();
        let stored = stored.map_err(|error| self.damaged(&error))?;
        let records = stored.map(|file| Records::new(file, self.bound));
        Ok(BucketRecords { file: self.clone(), records })
    }

    /// Reads it through, to see that it has its hash.
    pub fn check(&self) -> Result<()> {
        let mut records = self.records()?;
        while records.next_record()?.is_some() {}
        Ok(())
    }

    /// A cached file was whole when it came, so the fault is the disk's and a new copy will do.
    fn damaged(&self, why: &io::Error) -> ArchiveError {
        let removed = matches!(&self.place, Place::Cache(path) if fs::remove_file(path).is_ok());
        let advice =
            if removed { ". That was the cached copy, which is gone now: run again" } else { "" };
        ArchiveError::damaged(&self.archive, &path_of(self.hash), format_args!("{why}{advice}"))
    }
}

/// A bucket's records, in order.
pub struct BucketRecords {
    file: BucketFile,
    records: Option<Records<File>>,
}

impl BucketRecords {
    /// The XDR of the next record. `None` comes only once the bucket's hash has held.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        let Some(records) = &mut self.records else { return Ok(None) };
        let advanced = advance(records, self.file.hash).map_err(|why| self.file.damaged(&why))?;
        Ok(advanced.then(|| records.record()))
    }
}

impl state::Records for BucketRecords {
    type Error = ArchiveError;

    fn next_record(&mut self) -> Result<Option<&[u8]>> {
        Self::next_record(self)
    }

    fn refuse(&self, fault: state::RecordError) -> ArchiveError {
        self.file.damaged(&io::Error::other(fault))
    }
}

/// As [`Records::advance`], and at the end checks the hash.
pub(super) fn advance(records: &mut Records<impl Read>, hash: Hash) -> io::Result<bool> {
    if records.advance()? {
        return Ok(true);
    }
    match records.hash() {
        found if found == hash => Ok(false),
        found => Err(io::Error::other(format!("its content has the hash {found}"))),
    }
}
