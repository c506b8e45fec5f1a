//! A bucket's ledgers as found, for a caller that checks them with a decoder of its own.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_services::locked;
use tokio::sync::OnceCell;

use super::{bucket::fetch, jobs};
use crate::{
    Error, Workers,
    bucket::{Bucket, Object, ObjectError},
};

type Result<T> = std::result::Result<T, Error>;

/// Enough to hide the round trips to S3.
const FETCHES: usize = 16;
/// A batch can span many windows, and neighbouring windows are read at the same time.
const BATCHES_KEPT: usize = 2;
/// How many stored bytes make a window. They decompress to about eight times as many.
const WINDOW_STORED_BYTES: u64 = 3 << 20;

/// A `LedgerCloseMeta`, or what is wrong with its object.
pub type UncheckedMeta = std::result::Result<Bytes, ObjectError>;
type Unpacked = Vec<(LedgerSeq, UncheckedMeta)>;

/// Reads windows of a bucket, which may be asked for side by side.
pub struct UncheckedReader {
    bucket: Arc<dyn Bucket>,
    workers: Workers,
    batches: Mutex<VecDeque<(Object, Arc<OnceCell<Unpacked>>)>>,
}

impl UncheckedReader {
    pub fn new(bucket: Arc<dyn Bucket>, workers: Workers) -> Self {
        Self { bucket, workers, batches: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        self.bucket.name()
    }

    /// The ledgers of a window that the bucket has.
    pub async fn read(&self, window: LedgerRange) -> Result<BTreeMap<LedgerSeq, UncheckedMeta>> {
        let objects = stream::iter(self.list(window).await?);
        let unpacked = objects.map(|object| self.unpack_once(object)).buffered(FETCHES);
        let ledgers = unpacked.try_concat().await?.into_iter();
        Ok(ledgers.filter(|(ledger, _)| window.contains(*ledger)).collect())
    }

    /// Cuts a bounded range into windows by the size of its objects.
    pub async fn windows(&self, range: LedgerRange) -> Result<Vec<LedgerRange>> {
        let mut windows = Vec::new();
        let mut rest = Some(range);
        let mut bytes = 0;
        for object in self.list(range).await? {
            bytes += object.size;
            let last = object.ledgers.last().min(range.last());
            if bytes >= WINDOW_STORED_BYTES {
                windows.extend(rest.and_then(|rest| LedgerRange::new(rest.first(), last)));
                rest = range.after(last);
                bytes = 0;
            }
        }
        windows.extend(rest);
        Ok(windows)
    }

    async fn list(&self, range: LedgerRange) -> Result<Vec<Object>> {
        jobs(self.bucket.clone(), &range.into()).map_ok(|job| job.object).try_collect().await
    }

    async fn unpack_once(&self, object: Object) -> Result<Unpacked> {
        if object.ledgers.len() == 1 {
            return self.unpack(&object).await;
        }
        self.slot(&object).get_or_try_init(|| self.unpack(&object)).await.cloned()
    }

    fn slot(&self, object: &Object) -> Arc<OnceCell<Unpacked>> {
        let mut batches = locked(&self.batches);
        if let Some((_, slot)) = batches.iter().find(|(kept, _)| kept == object) {
            return Arc::clone(slot);
        }
        let slot = Arc::default();
        batches.truncate(BATCHES_KEPT - 1);
        batches.push_front((object.clone(), Arc::clone(&slot)));
        slot
    }

    async fn unpack(&self, object: &Object) -> Result<Unpacked> {
        let Some(fetched) = fetch(&*self.bucket, object).await? else { return Ok(Vec::new()) };
        let unpacked = self.workers.run(move || fetched?.unpack()).await?;
        Ok(match unpacked {
            Ok(ledgers) => ledgers.into_iter().map(|(ledger, xdr)| (ledger, Ok(xdr))).collect(),
            Err(damage) => object.ledgers.ledgers().map(|it| (it, Err(damage.clone()))).collect(),
        })
    }
}
