use std::sync::Arc;

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet, Timestamp,
    lake::{LakeLedger, LakeTable},
};
use ledgerproof_ingest::lake::{Floor, IndexTable, Lake, LakeFacts, LakeKeep, LakeStore, Target};

use crate::support::{
    deployment::{Deployment, extracted},
    memory::MemoryLake,
    story::{self, range},
};

const HEADS: Target = Target::Rows(LakeTable::Ledgers);

super::on_both!(
    Arc::new(MemoryLake::default()), Deployment::lake_alone().connect().lake.unwrap();
    first_network_and_highest_floor_stay,
    rows_come_back_once_in_key_order,
    newest_extractor_wins_and_runs_part_at_holes_versions_and_broken_links,
);

async fn put(store: &dyn LakeStore, ledgers: &[Arc<LakeLedger>]) {
    for target in Target::bodies().chain(IndexTable::ALL.map(Target::Index)).chain([HEADS]) {
        store.insert(target, ledgers).await.unwrap();
    }
}

async fn first_network_and_highest_floor_stay(store: Arc<dyn LakeStore>) {
    assert_eq!(store.facts().await.unwrap(), LakeFacts::default());
    for (network, floor, asked) in
        [(Network::testnet(), 9, range(5, 20)), (Network::pubnet(), 7, range(5, 10))]
    {
        store.note_network(&network).await.unwrap();
        store.note_floor(Floor::Bodies, LedgerSeq(floor)).await.unwrap();
        store.note_requested(&asked.into()).await.unwrap();
    }
    store.note_requested(&range(30, 40).into()).await.unwrap();
    store.delete_requests(&[range(5, 10), range(30, 40)]).await.unwrap();
    assert_eq!(store.requests().await.unwrap(), [range(5, 20)]);
    let network = Some(Network::testnet());
    let floor = Some(LedgerSeq(9));
    let requested = range(5, 20).into();
    assert_eq!(
        store.facts().await.unwrap(),
        LakeFacts { network, floor, requested, ..LakeFacts::default() }
    );

    store.delete_floors_above(Floor::Bodies, LedgerSeq(7)).await.unwrap();
    assert_eq!(store.facts().await.unwrap().floor, Some(LedgerSeq(7)));

    store.note_floor(Floor::Index, LedgerSeq(8)).await.unwrap();
    for keep in [LakeKeep::Index, LakeKeep::All, LakeKeep::Index] {
        store.note_keep(keep).await.unwrap();
    }
    let LakeFacts { keep, floor, index_floor, .. } = store.facts().await.unwrap();
    assert_eq!(
        (keep, floor, index_floor),
        (LakeKeep::Index, Some(LedgerSeq(8)), Some(LedgerSeq(8)))
    );
}

async fn rows_come_back_once_in_key_order(store: Arc<dyn LakeStore>) {
    let ledgers = extracted(&story::LEDGERS);
    put(&*store, &ledgers[4..]).await;
    let marked = store.heads(range(124, 124)).await.unwrap()[0].mark;
    put(&*store, &ledgers[..8]).await;
    assert_ne!(store.heads(range(124, 124)).await.unwrap()[0].mark, marked);

    let lake = Lake::new(store.clone());
    let contents = lake.read_unchecked(story::whole()).await.unwrap();
    assert!(contents.ledgers.iter().eq(ledgers.iter().map(|it| &**it)));

    let mut prefixes: Vec<_> =
        IndexTable::Hashes.entries(&ledgers[4]).iter().map(|it| (it.ledger, it.prefix)).collect();
    prefixes.sort_unstable();
    assert_eq!(store.transaction_hashes(range(123, 124)).await.unwrap(), prefixes);
    assert_eq!(store.ledgers_with_hash(prefixes[0].1).await.unwrap(), [LedgerSeq(124)]);
    for (seconds, first) in [(0, Some(124)), (1, Some(125)), (36, None)] {
        let time = Timestamp::from_seconds(story::MIDNIGHT + seconds);
        assert_eq!(store.first_closed_since(time).await.unwrap(), first.map(LedgerSeq));
    }

    lake.remove(&range(120, 129).into()).await.unwrap();
    let contents = lake.read_unchecked(story::whole()).await.unwrap();
    assert_eq!((contents.ledgers.len(), contents.leftovers), (2, vec![]));
    assert_eq!(store.transaction_hashes(range(120, 129)).await.unwrap(), []);
}

async fn newest_extractor_wins_and_runs_part_at_holes_versions_and_broken_links(
    store: Arc<dyn LakeStore>,
) {
    let ledgers = extracted(&story::LEDGERS);
    let altered = |index: usize, alter: fn(&mut LakeLedger)| {
        let mut ledger = LakeLedger::clone(&ledgers[index]);
        alter(&mut ledger);
        ledger.head.digest = ledger.digest();
        Arc::new(ledger)
    };
    let older = |index| altered(index, |it| it.head.extractor_version -= 1);
    let forked = altered(6, |it| it.head.previous_hash.0[0] ^= 1);
    put(&*store, &[&ledgers[..2], &ledgers[4..6], &[forked], &ledgers[7..8]].concat()).await;
    put(&*store, &[older(1), older(2)]).await;

    let runs = store.runs(&LedgerRange::ALL.into()).await.unwrap();
    let current = ledgers[0].head.extractor_version;
    let shown = runs.iter().map(|it| (it.ledgers, it.extractor_version, it.follows_broken_link));
    let expected = [
        (range(120, 121), current, false),
        (range(122, 122), current - 1, false),
        (range(124, 125), current, false),
        (range(126, 127), current, true),
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    assert!(!store.runs(&range(126, 127).into()).await.unwrap()[0].follows_broken_link);

    let ledger = range(121, 121);
    let own = ledgers[1].head.digest.prefix();
    let prefixes = async || {
        let counts = store.counts(LakeTable::Transactions, ledger).await.unwrap();
        counts.iter().map(|count| count.digest_prefix).collect::<Vec<_>>()
    };
    assert_eq!(prefixes().await.len(), 2);
    let transactions = Target::Rows(LakeTable::Transactions);
    store.delete(transactions, &RangeSet::from(ledger), &[own]).await.unwrap();
    assert_eq!(prefixes().await, [own]);
}
