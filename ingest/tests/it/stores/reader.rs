//! The reader accounts for every ledger that it is asked for.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Format};
use ledgerproof_ingest::{
    Pipeline,
    bucket::Bucket,
    reader::{BucketFault, CheckedAgainst, LakeFault, Ledgers, Origin},
};
use stellar_xdr::LedgerCloseMeta;

use crate::support::{
    deployment::{Deployment, extracted},
    memory::{MemoryBucket, objects},
    story::{self, range},
};

/// Reads ledgers 120 to 126, of which the lake has 121 to 124, and has damaged 121.
async fn read(pipeline: &Pipeline, bucket: Option<&[LedgerCloseMeta]>) -> Ledgers {
    let bucket =
        bucket.map(|it| Arc::new(MemoryBucket::holding(objects(it, 1))) as Arc<dyn Bucket>);
    let reader = pipeline.reader_with(bucket.as_ref(), &Network::generated());
    let mut windows = reader.stream(&range(120, 126).into()).await.unwrap();
    let mut all = Ledgers::default();
    while let Some(window) = windows.try_next().await.unwrap() {
        all.checked.extend(window.checked);
        all.unavailable.extend(window.unavailable);
    }
    all
}

fn problems(ledgers: &Ledgers) -> Vec<String> {
    ledgers.unavailable.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn each_ledger_comes_with_its_provenance_or_is_named_with_a_reason() {
    let stores = Deployment::lake_alone();
    stores.ingest(range(121, 124)).await;
    stores.lake_sql("ALTER TABLE contract_events UPDATE topic = 'x' WHERE ledger = 121").await;
    let pipeline = stores.pipeline();

    let alone = read(&pipeline, None).await;
    let expected = [
        "ledger 120: not in the lake",
        "ledger 121: the lake's copy fails its digest",
        "ledgers 125-126: not in the lake",
    ];
    assert_eq!(problems(&alone), expected);
    assert_eq!(alone.checked.len(), 3);

    let both = read(&pipeline, Some(&story::LEDGERS[..6])).await;
    assert_eq!(problems(&both), ["ledger 126: not in the lake; not in the bucket"]);
    assert!(both.checked.iter().map(|it| &it.rows).eq(&extracted(&story::LEDGERS[..6])));
    let damaged = LakeFault::Damaged("fails its digest".into());
    let expected = [
        (Origin::Bucket { because: LakeFault::Absent }, CheckedAgainst::OwnHeader),
        (Origin::Bucket { because: damaged }, CheckedAgainst::StoredHeader),
        (Origin::Lake, CheckedAgainst::StoredDigest),
    ];
    let provenance = both.checked.into_iter().map(|it| (it.origin, it.checked_against));
    assert_eq!(provenance.take(3).collect::<Vec<_>>(), expected);

    let fork = [Chain::new(&Network::generated(), LedgerSeq(121)).close([])];
    let poorer = story::exported_as(Format { classic_events: false, ..Format::default() });
    for (bucket, fault) in
        [(&fork[..], BucketFault::OtherHash), (&poorer[..], BucketFault::PoorerExport)]
    {
        let refused = read(&pipeline, Some(bucket)).await.unavailable;
        let damaged = refused.into_iter().find(|it| it.ledgers == range(121, 121));
        assert_eq!(damaged.unwrap().bucket, fault);
    }
}
