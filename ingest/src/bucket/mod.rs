//! Where ledgers come from: a galexie (SEP-54) store on S3, Google Cloud Storage, a web server or
//! a disk, or one file.
//!
//! Reading has three steps, so that a caller can overlap them: [`Bucket::list`] names objects,
//! [`Bucket::fetch`] does the I/O, and [`Fetched::unpack`] does the CPU work.

mod batch;
mod error;
mod file;
mod galexie;
mod http;
mod inflate;
mod location;
mod manifest;
mod object;
mod remote;
mod remote_folder;
mod rpc;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network};
use ledgerproof_services::{Retry, s3::S3Options};

pub use self::{
    error::{BucketError, Damage, ObjectError},
    location::{HttpUrl, Location, LocationError},
    object::{Fetched, Object},
    rpc::{RpcError, RpcReply},
};
use self::{file::LedgerFile, galexie::Galexie, http::HttpBucket};
pub(crate) use self::{remote::Attempt, remote_folder::RemoteFolder};

/// The genesis ledger has no meta, so no bucket has it.
pub const FIRST_EXPORTED: LedgerSeq = LedgerSeq(2);
/// About how many objects one [`Listing`] holds, and the most that S3 lists in one request.
const PAGE: usize = 1_000;

/// A source of ledgers. It may have gaps, and may grow while it is read.
#[async_trait]
pub trait Bucket: Send + Sync {
    /// What to call it in messages. Holds no secret.
    fn name(&self) -> &str;

    /// The network that its manifest or its alias names.
    fn network(&self) -> Option<Network>;

    /// Says that the ends of `ledgers` are likely to be here. A bucket that cannot list looks there
    /// when it next searches for its bounds.
    fn hint(&self, _ledgers: LedgerRange) {}

    /// From the oldest ledger to the newest, going by the objects' names. `None` if it is empty.
    ///
    /// A bucket that cannot list may have more beyond a long gap. Only [`Self::list`] shows that a
    /// ledger is absent.
    async fn bounds(&self) -> Result<Option<LedgerRange>, BucketError>;

    /// The end of [`Self::bounds`].
    async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError>;

    /// As [`Self::newest`], but cheap enough to call several times a second. It may take two minutes
    /// to see ledgers beyond a hole.
    async fn poll_newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        self.newest().await
    }

    /// The first page of the objects that overlap `range`. Go on with `range.after(through)`.
    async fn list(&self, range: LedgerRange) -> Result<Listing, BucketError>;

    /// Reads an object that this bucket listed.
    async fn fetch(&self, object: &Object) -> Result<Fetched, BucketError>;
}

/// One page of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Ascending, with no ledger in two of them. The first and last may reach beyond the range.
    pub objects: Vec<Object>,
    /// Within the range, and everything up to it is listed. An empty page is not the end.
    pub through: LedgerSeq,
}

/// How to reach a bucket and read it.
#[derive(Clone, Debug)]
pub struct BucketOptions {
    /// Its `anonymous` applies to Google Cloud Storage too.
    pub s3: S3Options,
    /// Stands in for Google's server. The default is `STORAGE_EMULATOR_HOST`, if that is set.
    pub gcs_endpoint: Option<String>,
    pub limits: Limits,
    pub retry: Retry,
    /// The longest wait for a reply to begin, or for its body to advance.
    pub timeout: Duration,
}

impl Default for BucketOptions {
    fn default() -> Self {
        Self {
            s3: S3Options::default(),
            gcs_endpoint: None,
            limits: Limits::default(),
            retry: Retry::default(),
            timeout: Duration::from_secs(8),
        }
    }
}

/// Opens a bucket, and refuses one that lists neither a ledger nor a manifest. A file is read
/// through.
pub async fn open(
    location: &Location,
    options: &BucketOptions,
) -> Result<Arc<dyn Bucket>, BucketError> {
    let name = location.to_string();
    Ok(match location {
        Location::S3 { bucket, prefix } => {
            Arc::new(Galexie::on_s3(name, bucket, prefix, options).await?)
        }
        Location::Gcs { bucket, prefix } => {
            Arc::new(Galexie::on_gcs(name, bucket, prefix, options).await?)
        }
        Location::Http(root) => Arc::new(HttpBucket::open(root, options).await?),
        Location::Pubnet => Arc::new(Galexie::pubnet(name, options).await?),
        Location::Testnet => Arc::new(Galexie::testnet(name, options).await?),
        Location::Path(path) => {
            let metadata = tokio::fs::metadata(path).await;
            if metadata.map_err(|cause| BucketError::from_io(&name, cause))?.is_dir() {
                Arc::new(Galexie::in_folder(name, path, options.limits).await?)
            } else {
                Arc::new(LedgerFile::open(name, path, options.limits).await?)
            }
        }
    })
}

/// The part of `range` that can be held.
fn exported(range: LedgerRange) -> Option<LedgerRange> {
    range.intersection(LedgerRange::starting_at(FIRST_EXPORTED))
}

/// Runs file I/O off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
