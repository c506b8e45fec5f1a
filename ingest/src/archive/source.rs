//! The bytes of one archive's files.

use std::{
    io,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_services::Retrier;
use serde::Deserialize;
use tokio::{fs::File, io::AsyncReadExt};

use super::{
    ArchiveError, ArchiveLocation,
    error::{Result, optional},
};
use crate::bucket::{BucketError, BucketOptions, RemoteFolder};

const STATE_FILE: &str = ".well-known/stellar-history.json";
/// A state file takes about 10 KB.
pub(super) const MAX_JSON_BYTES: usize = 1 << 20;
const FORBIDDEN: &str = "access is forbidden, or the path is wrong";

pub(super) struct Source {
    pub(super) name: String,
    pub(super) transport: Transport,
    /// `None` for a partial copy that has no state file.
    newest: Option<Newest>,
}

pub(super) enum Transport {
    Folder(PathBuf),
    Remote(Box<RemoteFolder>, Retrier),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Newest {
    current_ledger: LedgerSeq,
    #[serde(default, deserialize_with = "super::state::passphrase")]
    network_passphrase: Option<Network>,
}

impl Source {
    pub(super) async fn open(location: &ArchiveLocation, options: &BucketOptions) -> Result<Self> {
        let remote = |folder| Transport::Remote(Box::new(folder), Retrier::new(options.retry));
        let transport = match location {
            ArchiveLocation::Folder(root) => Transport::Folder(root.clone()),
            ArchiveLocation::Http(root) => remote(RemoteFolder::on_http(root, options)?),
            ArchiveLocation::S3 { bucket, prefix } => {
                remote(RemoteFolder::on_s3(bucket, prefix, options).await?)
            }
        };
        let mut source = Self { name: location.to_string(), transport, newest: None };
        if let Some(json) = optional(source.read(STATE_FILE, MAX_JSON_BYTES).await)? {
            source.newest = Some(serde_json::from_slice(&json).map_err(|_| {
                source.unusable(format!("{STATE_FILE}: it is not JSON with a currentLedger"))
            })?);
        } else if let Transport::Folder(root) = &source.transport
            && !["ledger", "history", "bucket", "scp"].iter().any(|it| root.join(it).is_dir())
        {
            return Err(source.unusable(format!("{STATE_FILE}: there is no such file")));
        }
        Ok(source)
    }

    pub(super) fn tip(&self) -> Option<LedgerSeq> {
        self.newest.as_ref().map(|newest| newest.current_ledger)
    }

    pub(super) fn network(&self) -> Option<&Network> {
        self.newest.as_ref()?.network_passphrase.as_ref()
    }

    /// A file as it is stored, which may take no more than `cap` bytes.
    pub(super) async fn read(&self, file: &str, cap: usize) -> Result<Bytes> {
        let stored = match &self.transport {
            Transport::Folder(root) => {
                let read = read_file(&root.join(file), cap).await;
                read.map_err(|error| self.local_error(file, &error))?
            }
            Transport::Remote(folder, retrier) => {
                let read = retrier.run(|| async { folder.body(file).await?.read(cap).await }).await;
                read.map_err(|error| self.remote_error(file, error))?
            }
        };
        let too_large = || format!("it is larger than {cap} bytes, or has no end");
        stored.ok_or_else(|| ArchiveError::damaged(&self.name, file, too_large()))
    }

    pub(super) fn local_error(&self, file: &str, error: &io::Error) -> ArchiveError {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => self.missing(file),
            _ => self.unusable(format!("{file}: {error}")),
        }
    }

    pub(super) fn remote_error(&self, file: &str, error: BucketError) -> ArchiveError {
        let inaccessible = |file: &str, why| ArchiveError::Inaccessible {
            archive: self.name.clone(),
            file: file.to_owned(),
            why,
        };
        match (&error, &self.newest) {
            (BucketError::NotFound { .. }, Some(_)) => self.missing(file),
            (BucketError::NotFound { .. }, None) => {
                inaccessible(file, "there is no such file, nor a .well-known/stellar-history.json")
            }
            (BucketError::Denied { .. }, _) => inaccessible(file, FORBIDDEN),
            (BucketError::Usage { cause, .. }, _) => self.unusable(format!("{file}: {cause}")),
            _ => error.into(),
        }
    }

    fn missing(&self, file: &str) -> ArchiveError {
        ArchiveError::Missing { archive: self.name.clone(), file: file.to_owned() }
    }

    pub(super) fn unusable(&self, problem: String) -> ArchiveError {
        ArchiveError::Unusable { archive: self.name.clone(), problem }
    }
}

async fn read_file(path: &Path, cap: usize) -> io::Result<Option<Bytes>> {
    let mut stored = Vec::new();
    File::open(path).await?.take((cap as u64).saturating_add(1)).read_to_end(&mut stored).await?;
    Ok((stored.len() <= cap).then(|| stored.into()))
}
