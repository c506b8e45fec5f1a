use std::sync::Arc;

use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Batching, encode, write_bucket};
use ledgerproof_ingest::bucket::{self, Bucket, BucketError, BucketOptions, Location, Object};
use stellar_xdr::LedgerCloseMeta;
use tempfile::TempDir;

use crate::support::{
    memory::{MemoryBucket, objects},
    story::{self, range},
};

/// In batches of three, without ledgers 123 to 125.
fn chain() -> Vec<LedgerCloseMeta> {
    [&story::LEDGERS[..3], &story::LEDGERS[6..]].concat()
}

async fn folder() -> (Arc<dyn Bucket>, Option<TempDir>) {
    let dir = TempDir::new().unwrap();
    let batching = Batching { ledgers_per_batch: 3, ..Batching::default() };
    write_bucket(dir.path(), &Network::generated(), batching, chain()).unwrap();
    let location = Location::Path(dir.path().into());
    (bucket::open(&location, &BucketOptions::default()).await.unwrap(), Some(dir))
}

super::on_both!(
    (Arc::new(MemoryBucket::holding(objects(&chain(), 3))), None), folder().await;
    lists_what_overlaps_and_fetches_what_is_there,
);

async fn lists_what_overlaps_and_fetches_what_is_there(
    (bucket, _folder): (Arc<dyn Bucket>, Option<TempDir>),
) {
    assert_eq!(bucket.network(), Some(Network::generated()));
    assert_eq!(bucket.bounds().await.unwrap(), Some(story::whole()));
    assert_eq!(bucket.newest().await.unwrap(), Some(LedgerSeq(131)));

    let listing = bucket.list(range(122, 126)).await.unwrap();
    let listed: Vec<_> = listing.objects.iter().map(|object| object.ledgers).collect();
    assert_eq!((listed, listing.through), (vec![range(120, 122), range(126, 128)], LedgerSeq(126)));
    assert_eq!(bucket.list(range(123, 125)).await.unwrap().objects, Vec::<Object>::new());

    let ledgers = bucket.fetch(&listing.objects[1]).await.unwrap().unpack().unwrap();
    assert_eq!(ledgers[2], (LedgerSeq(128), encode(&story::LEDGERS[8]).into()));
    let (absent, _) = objects(&story::LEDGERS, 3).remove(1);
    assert!(matches!(bucket.fetch(&absent).await, Err(BucketError::NotFound { .. })));
}
