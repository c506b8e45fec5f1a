use std::{pin::pin, sync::Arc, time::Duration};

use ledgerproof_containers::testing::eventually_async;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, Timestamp,
    project::{LedgerInput, SourceSettings},
    registry::Announced,
    served::{Coverage, ServedRow, ServedTable},
    sources,
    table::Row,
};
use ledgerproof_ingest::served::{Lock, ServedFacts, ServedStore, SourceState};
use ledgerproof_services::StoreError;

use crate::support::{
    deployment::{Deployment, extracted},
    memory::MemoryServed,
    story::{self, range},
};

/// Two processes' connections to one store.
type Pair = [Arc<dyn ServedStore>; 2];

fn in_memory() -> Pair {
    let first = MemoryServed::default();
    [Arc::new(first.for_another_process()), Arc::new(first)]
}

fn on_postgres() -> Pair {
    let deployment = Deployment::without_lake();
    [0, 1].map(|_| deployment.connect().served)
}

super::on_both!(
    in_memory(), on_postgres();
    writes_show_at_commit_except_to_snapshots_and_never_after_a_drop,
    locks_and_leases_exclude_rivals_until_dropped,
    rows_are_keyed_ordered_deleted_and_pruned,
);

async fn writes_show_at_commit_except_to_snapshots_and_never_after_a_drop([one, other]: Pair) {
    let facts = ServedFacts {
        network: Some(Network::testnet()),
        floor: Some(LedgerSeq(7)),
        all_sources: false,
        followed: vec![range(3, 4), LedgerRange::starting_at(LedgerSeq(9))].into(),
    };
    let source = SourceState {
        enabled: true,
        version: 2,
        settings: Some(SourceSettings::default()),
        revision: 3,
        registry_revision: u32::MAX,
        rebuilding: Some(LedgerRange::ALL),
        added_over: Some(range(1, 2)),
    };
    let mut coverage = Coverage::default();
    coverage.stamp(range(5, 9), source.stamp());
    coverage.mark_stale(range(8, 20));

    let mut snapshot = other.snapshot().await.unwrap();
    let mut reader = other.begin().await.unwrap();
    let empty = snapshot.state().await.unwrap();
    let mut dropped = one.begin().await.unwrap();
    dropped.put_source("dropped", &source).await.unwrap();
    drop(dropped);
    let mut writer = one.begin().await.unwrap();
    writer.put_facts(&facts).await.unwrap();
    writer.put_source("a", &source).await.unwrap();
    let of_both = [("a".into(), coverage.clone()), ("b".into(), Coverage::default())];
    writer.put_coverage(&of_both.into()).await.unwrap();

    let written = writer.state().await.unwrap();
    assert_eq!(written.facts, facts);
    assert_eq!(written.sources, [("a".into(), source)].into());
    assert_eq!(written.coverage, [("a".into(), coverage)].into());
    assert_eq!(reader.state().await.unwrap(), empty);
    writer.commit().await.unwrap();
    assert_eq!(reader.state().await.unwrap(), written);
    assert_eq!(snapshot.state().await.unwrap(), empty);
    assert!(matches!(snapshot.put_facts(&facts).await, Err(StoreError::Refused { .. })));
}

async fn locks_and_leases_exclude_rivals_until_dropped([one, other]: Pair) {
    let mut holder = one.begin().await.unwrap();
    let mut rival = other.begin().await.unwrap();
    let source = [Lock::Source("a".into())];
    holder.lock(&source).await.unwrap();
    holder.lock(&source).await.unwrap();
    rival.lock(&[Lock::Settings, Lock::Source("b".into())]).await.unwrap();
    let mut waiting = pin!(rival.lock(&source));
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut waiting).await.is_err());
    drop(holder);
    waiting.await.unwrap();

    let lease = one.lease("work").await.unwrap().unwrap();
    assert!(one.lease("work").await.unwrap().is_some());
    assert!(other.lease("work").await.unwrap().is_none());
    assert!(other.lease("other work").await.unwrap().is_some());
    drop(lease);
    eventually_async("the lease is free", async || other.lease("work").await.unwrap().is_some())
        .await;
}

async fn rows_are_keyed_ordered_deleted_and_pruned([store, _]: Pair) {
    let settings = SourceSettings::default();
    let network = Network::generated();
    let projector =
        sources::projector("soroswap", &settings, &network, &Limits::default()).unwrap();
    let ledgers = extracted(&story::LEDGERS);
    let inputs: Vec<_> = ledgers.iter().map(|it| LedgerInput::of(it, projector.needs())).collect();
    let mut rows = projector.project(&inputs, &Announced::default()).rows;
    let mut announced = Announced::default();
    announced.learn(&rows);
    let of = |rows: &[ServedRow], table, range: LedgerRange| {
        let is_asked = |it: &&ServedRow| it.table() == table && range.contains(it.origin.ledger);
        rows.iter().filter(is_asked).map(ServedRow::record).collect::<Vec<_>>()
    };
    let earliest = of(&rows, ServedTable::Announcements, story::whole());
    // Read on its own, ledger 129 announces its pair a second time.
    let again = projector.project(&inputs[9..10], &Announced::default()).rows;
    rows.extend(again.into_iter().filter(|row| row.table() == ServedTable::Announcements));

    store.prepare(story::whole()).await.unwrap();
    let mut tx = store.begin().await.unwrap();
    for &table in ServedTable::ALL {
        let backwards: Vec<_> = rows.iter().rev().filter(|row| row.table() == table).collect();
        tx.insert_rows(table, &backwards).await.unwrap();
        let read = tx.rows(table, range(121, 129)).await.unwrap();
        assert_eq!(read, of(&rows, table, range(121, 129)));
    }
    let by_contract = |mut records: Vec<ledgerproof_core::table::Record>| {
        records.sort_by_key(|record| record.get("contract").to_string());
        records
    };
    assert_eq!(tx.announcements("soroswap", None).await.unwrap(), by_contract(earliest.clone()));
    let first = [earliest[0].text("contract").unwrap().parse().unwrap()];
    assert_eq!(tx.announcements("soroswap", Some(&first)).await.unwrap(), earliest[..1]);

    let mut contracts = projector.contract_rows(&announced);
    tx.put_contracts("soroswap", None, &contracts).await.unwrap();
    tx.put_contracts("soroswap", Some(&first), &[]).await.unwrap();
    contracts.retain(|row| row.contract != first[0]);
    let expected = by_contract(contracts.iter().map(Row::record).collect());
    assert_eq!(tx.contracts("soroswap").await.unwrap(), expected);

    let links: Vec<_> = ledgers.iter().map(|it| it.head.link()).collect();
    tx.put_links(story::whole(), &links).await.unwrap();
    tx.put_links(range(124, 125), &links[5..6]).await.unwrap();
    assert_eq!(tx.links(range(123, 125)).await.unwrap(), [links[3].record(), links[5].record()]);
    let midnight = Timestamp::from_seconds(story::MIDNIGHT);
    assert_eq!(tx.first_closed_since(midnight).await.unwrap(), Some(LedgerSeq(125)));

    let sdex = ["sdex".to_owned()];
    tx.delete_rows(&sdex, story::whole(), None).await.unwrap();
    assert!(!tx.has_rows(&sdex, story::whole()).await.unwrap());
    assert!(tx.has_rows(&["soroswap".into()], story::whole()).await.unwrap());
    tx.delete_rows(&["soroswap".into()], range(130, 131), None).await.unwrap();
    tx.put_facts(&ServedFacts { floor: Some(LedgerSeq(125)), ..Default::default() }).await.unwrap();
    tx.commit().await.unwrap();
    store.delete_pruned(LedgerSeq(130)).await.unwrap();

    let mut tx = store.begin().await.unwrap();
    for (table, first) in [(ServedTable::Trades, 125), (ServedTable::Announcements, 120)] {
        let left = tx.rows(table, story::whole()).await.unwrap();
        assert_eq!(left, of(&rows, table, range(first, 129)));
    }
    let doubled = tx.insert_rows(rows[0].table(), &[&rows[0], &rows[0]]).await;
    assert!(matches!(doubled, Err(StoreError::Refused { .. })));
}
