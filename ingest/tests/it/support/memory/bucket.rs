use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network, layout::Layout};
use ledgerproof_fixtures::{LedgerParts, encode};
use ledgerproof_ingest::bucket::{Bucket, BucketError, Fetched, Listing, Object};
use stellar_xdr::LedgerCloseMeta;

/// Small, so that a short chain needs several listings.
const PAGE: usize = 5;

pub(crate) type StoredObject = (Object, Bytes);

/// Ledgers as galexie stores them. The first must begin a batch.
pub(crate) fn objects(ledgers: &[LedgerCloseMeta], per_batch: u32) -> Vec<StoredObject> {
    let layout = Layout::new(per_batch, 64_000).unwrap();
    let object = |batch: &[LedgerCloseMeta]| {
        let first = batch[0].header().header.ledger_seq;
        let count = batch.len();
        let count = u32::try_from(count).unwrap();
        let mut xdr = [first, first + count - 1, count].map(u32::to_be_bytes).concat();
        xdr.extend(batch.iter().flat_map(encode));
        let stored = zstd::bulk::compress(&xdr, 1).unwrap();
        let object = Object::galexie(layout.key(LedgerSeq(first)), stored.len() as u64);
        (object.unwrap(), stored.into())
    };
    ledgers.chunks(per_batch as usize).map(object).collect()
}

#[derive(Default)]
pub(crate) struct MemoryBucket {
    objects: Mutex<BTreeMap<LedgerSeq, StoredObject>>,
    listings: AtomicUsize,
}

impl MemoryBucket {
    pub(crate) fn holding(objects: impl IntoIterator<Item = StoredObject>) -> Self {
        let bucket = Self::default();
        objects.into_iter().for_each(|object| bucket.put(object));
        bucket
    }

    pub(crate) fn listings(&self) -> usize {
        self.listings.load(Ordering::Relaxed)
    }

    pub(crate) fn put(&self, stored: StoredObject) {
        self.objects.lock().unwrap().insert(stored.0.ledgers.first(), stored);
    }

    pub(crate) fn remove(&self, object: &Object) {
        self.objects.lock().unwrap().remove(&object.ledgers.first());
    }

    pub(crate) fn bytes(&self, object: &Object) -> Result<Bytes, BucketError> {
        let found =
            self.objects.lock().unwrap().get(&object.ledgers.first()).map(|it| it.1.clone());
        found.ok_or_else(|| BucketError::NotFound {
            name: object.name.clone(),
            cause: "gone".into(),
        })
    }
}

#[async_trait]
impl Bucket for MemoryBucket {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn network(&self) -> Option<Network> {
        Some(Network::generated())
    }

    async fn bounds(&self) -> Result<Option<LedgerRange>, BucketError> {
        Ok(self.objects.lock().unwrap().values().map(|it| it.0.ledgers).reduce(LedgerRange::hull))
    }

    async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        Ok(self.objects.lock().unwrap().values().next_back().map(|it| it.0.ledgers.last()))
    }

    async fn list(&self, range: LedgerRange) -> Result<Listing, BucketError> {
        self.listings.fetch_add(1, Ordering::Relaxed);
        let stored = self.objects.lock().unwrap();
        let overlapping = stored.values().filter(|it| it.0.ledgers.intersection(range).is_some());
        let objects: Vec<_> = overlapping.take(PAGE).map(|it| it.0.clone()).collect();
        let end = objects.get(PAGE - 1).map_or(range.last(), |last| last.ledgers.last());
        Ok(Listing { objects, through: end.min(range.last()) })
    }

    async fn fetch(&self, object: &Object) -> Result<Fetched, BucketError> {
        Ok(Fetched::galexie(object.clone(), self.bytes(object)?, Limits::default()))
    }
}
