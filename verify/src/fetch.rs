//! Reads ranges of ledgers from the bucket.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_ingest::{
    Workers,
    bucket::{Bucket, BucketError, Object, ObjectError},
};
use tokio::sync::OnceCell;

use crate::error::Result;

/// Enough to hide the round trips to S3.
const FETCHES: usize = 16;
/// A batch can span many windows, and neighbouring windows are read at the same time.
const BATCHES_KEPT: usize = 2;
/// How many stored bytes make a window. They decompress to about eight times as many.
const WINDOW_STORED_BYTES: u64 = 3 << 20;

/// A `LedgerCloseMeta`, or what is wrong with its object.
pub(crate) type Meta = std::result::Result<Bytes, ObjectError>;
type Unpacked = Vec<(LedgerSeq, Meta)>;

pub(crate) struct Fetcher {
    bucket: Arc<dyn Bucket>,
    workers: Workers,
    batches: Mutex<VecDeque<(Object, Arc<OnceCell<Unpacked>>)>>,
}

impl Fetcher {
    pub(crate) fn new(bucket: Arc<dyn Bucket>, workers: Workers) -> Self {
        Self { bucket, workers, batches: Mutex::default() }
    }

    pub(crate) fn name(&self) -> &str {
        self.bucket.name()
    }

    /// The ledgers of a window that the bucket has.
    pub(crate) async fn read(&self, window: LedgerRange) -> Result<BTreeMap<LedgerSeq, Meta>> {
        let objects = stream::iter(self.list(window).await?);
        let unpacked = objects.map(|object| self.unpack_once(object)).buffered(FETCHES);
        let ledgers = unpacked.try_concat().await?.into_iter();
        Ok(ledgers.filter(|(ledger, _)| window.contains(*ledger)).collect())
    }

    /// Cuts a bounded range into windows by the size of its objects.
    pub(crate) async fn windows(&self, range: LedgerRange) -> Result<Vec<LedgerRange>> {
        let (mut windows, mut rest, mut bytes) = (Vec::new(), Some(range), 0);
        for object in self.list(range).await? {
            bytes += object.size;
            let last = object.ledgers.last().min(range.last());
            if bytes >= WINDOW_STORED_BYTES {
                windows.extend(rest.and_then(|rest| LedgerRange::new(rest.first(), last)));
                (rest, bytes) = (range.after(last), 0);
            }
        }
        windows.extend(rest);
        Ok(windows)
    }

    async fn list(&self, range: LedgerRange) -> Result<Vec<Object>> {
        let (mut objects, mut rest) = (Vec::new(), Some(range));
        while let Some(range) = rest {
            let page = self.bucket.list(range).await?;
            objects.extend(page.objects);
            rest = range.after(page.through);
        }
        Ok(objects)
    }

    async fn unpack_once(&self, object: Object) -> Result<Unpacked> {
        if object.ledgers.len() == 1 {
            return self.unpack(&object).await;
        }
        self.slot(&object).get_or_try_init(|| self.unpack(&object)).await.cloned()
    }

    fn slot(&self, object: &Object) -> Arc<OnceCell<Unpacked>> {
        let mut batches = self.batches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, slot)) = batches.iter().find(|(kept, _)| kept == object) {
            return Arc::clone(slot);
        }
        let slot = Arc::default();
        batches.truncate(BATCHES_KEPT - 1);
        batches.push_front((object.clone(), Arc::clone(&slot)));
        slot
    }

    async fn unpack(&self, object: &Object) -> Result<Unpacked> {
        let unpacked = match self.bucket.fetch(object).await {
            Ok(fetched) => self.workers.run(move || fetched.unpack()).await?,
            Err(BucketError::Damaged(damage)) => Err(damage),
            // A live bucket trims its oldest objects.
            Err(BucketError::NotFound { .. }) => Ok(Vec::new()),
            Err(error) => return Err(error.into()),
        };
        Ok(match unpacked {
            Ok(ledgers) => ledgers.into_iter().map(|(ledger, xdr)| (ledger, Ok(xdr))).collect(),
            Err(damage) => object.ledgers.ledgers().map(|it| (it, Err(damage.clone()))).collect(),
        })
    }
}
