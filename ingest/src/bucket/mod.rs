//! Where ledgers come from: a galexie (SEP-54) store on S3 or in a folder, or one file.
//!
//! Reading has three steps, so that a caller can overlap them: [`Bucket::list`] names objects,
//! [`Bucket::fetch`] does the I/O, and [`Fetched::unpack`] does the CPU work.

mod batch;
mod error;
mod file;
mod galexie;
mod inflate;
mod location;
mod manifest;
mod object;
mod rpc;

use std::sync::Arc;

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network};
use ledgerproof_services::s3::S3Options;

pub use self::{
    error::{BucketError, Damage, ObjectError},
    location::{Location, LocationError},
    object::{Fetched, Object},
    rpc::{RpcError, RpcReply},
};
use self::{file::LedgerFile, galexie::Galexie};

/// The genesis ledger has no meta.
const FIRST_EXPORTED: LedgerSeq = LedgerSeq(2);
/// About how many objects one [`Listing`] holds, and the most that S3 lists in one request.
const PAGE: usize = 1_000;

/// A source of ledgers. It may have gaps, and may grow while it is read.
#[async_trait]
pub trait Bucket: Send + Sync {
    /// What to call it in messages. Holds no secret.
    fn name(&self) -> &str;

    /// The network that its manifest or its alias names.
    fn network(&self) -> Option<Network>;

    /// From the oldest ledger to the newest, going by the objects' names. `None` if it is empty.
    async fn bounds(&self) -> Result<Option<LedgerRange>, BucketError>;

    /// The end of [`Self::bounds`], cheaply enough to poll.
    async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError>;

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
#[derive(Clone, Debug, Default)]
pub struct BucketOptions {
    pub s3: S3Options,
    pub limits: Limits,
}

/// Opens a bucket, and refuses one with neither a ledger nor a manifest. A file is read through.
pub async fn open(
    location: &Location,
    options: &BucketOptions,
) -> Result<Arc<dyn Bucket>, BucketError> {
    let name = location.to_string();
    Ok(match location {
        Location::S3 { bucket, prefix } => {
            Arc::new(Galexie::on_s3(name, bucket, prefix, options).await?)
        }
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
