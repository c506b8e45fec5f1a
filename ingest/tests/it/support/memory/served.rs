use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use async_trait::async_trait;
use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, RangeSet, Timestamp,
    lake::Link,
    project::View,
    registry::ContractRow,
    served::{Annotations, Coverage, ServedRow, ServedTable},
    table::{Record, Row},
};
use ledgerproof_ingest::{
    Anchor,
    served::{Change, Lease, Lock, ServedFacts, ServedState, ServedStore, ServedTx, SourceState},
};
use ledgerproof_services::{Store, StoreError};
use tokio::sync::{Mutex as Held, OwnedMutexGuard};

use super::Tables;

type Result<T> = std::result::Result<T, StoreError>;
type Write = Box<dyn Fn(&mut Tables) -> std::result::Result<(), String> + Send + Sync>;

/// One process's connection. It keeps no views, assets, annotations, log or rollups: ingest
/// never reads them.
#[derive(Default)]
pub(crate) struct MemoryServed {
    server: Arc<Server>,
    /// Tells this process's leases from others'.
    identity: Arc<()>,
}

#[derive(Default)]
struct Server {
    committed: Mutex<Arc<Tables>>,
    locks: Mutex<BTreeMap<Lock, Arc<Held<()>>>>,
    leases: Mutex<BTreeMap<String, Weak<Arc<()>>>>,
}

impl MemoryServed {
    pub(crate) fn holding(tables: Arc<Tables>) -> Self {
        let server = Server { committed: tables.into(), ..Server::default() };
        Self { server: server.into(), identity: Arc::default() }
    }

    pub(crate) fn for_another_process(&self) -> Self {
        Self { server: self.server.clone(), identity: Arc::default() }
    }

    pub(crate) fn committed(&self) -> Arc<Tables> {
        self.server.committed.lock().unwrap().clone()
    }

    fn transaction(&self, is_snapshot: bool) -> Box<dyn ServedTx> {
        let (server, base, (writes, locks)) =
            (self.server.clone(), self.committed(), Default::default());
        Box::new(Tx { server, is_snapshot, view: base.clone(), base, writes, locks })
    }
}

#[async_trait]
impl ServedStore for MemoryServed {
    async fn begin(&self) -> Result<Box<dyn ServedTx>> {
        Ok(self.transaction(false))
    }

    async fn snapshot(&self) -> Result<Box<dyn ServedTx>> {
        Ok(self.transaction(true))
    }

    async fn prepare(&self, _: LedgerRange) -> Result<()> {
        Ok(())
    }

    async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        let mut leases = self.server.leases.lock().unwrap();
        let held = leases.get(name).and_then(Weak::upgrade);
        let lease = held.unwrap_or_else(|| Arc::new(self.identity.clone()));
        leases.insert(name.to_owned(), Arc::downgrade(&lease));
        Ok(Arc::ptr_eq(&*lease, &self.identity).then_some(lease as Lease))
    }

    async fn refresh_rollups(&self) -> Result<()> {
        Ok(())
    }

    async fn delete_pruned(&self, floor: LedgerSeq) -> Result<()> {
        Arc::make_mut(&mut self.server.committed.lock().unwrap()).delete_pruned(floor);
        Ok(())
    }
}

struct Tx {
    server: Arc<Server>,
    is_snapshot: bool,
    base: Arc<Tables>,
    writes: Vec<Write>,
    /// `base` after `writes`.
    view: Arc<Tables>,
    locks: BTreeMap<Lock, OwnedMutexGuard<()>>,
}

fn refused(why: String) -> StoreError {
    StoreError::refused(Store::Served, why)
}

impl Tx {
    /// What the next statement sees.
    fn view(&mut self) -> Result<&Tables> {
        let committed = self.server.committed.lock().unwrap().clone();
        if !self.is_snapshot && !Arc::ptr_eq(&committed, &self.base) {
            (self.view, self.base) = (committed.clone(), committed);
            for write in &self.writes {
                write(Arc::make_mut(&mut self.view)).map_err(refused)?;
            }
        }
        Ok(&self.view)
    }

    fn try_write(&mut self, write: Write) -> Result<()> {
        if self.is_snapshot {
            return Err(refused("the transaction is read-only".into()));
        }
        self.view()?;
        write(Arc::make_mut(&mut self.view)).map_err(refused)?;
        self.writes.push(write);
        Ok(())
    }

    fn write(&mut self, write: impl Fn(&mut Tables) + Send + Sync + 'static) -> Result<()> {
        self.try_write(Box::new(move |tables| {
            write(tables);
            Ok(())
        }))
    }
}

#[async_trait]
impl ServedTx for Tx {
    async fn lock(&mut self, locks: &[Lock]) -> Result<()> {
        for lock in locks {
            if !self.locks.contains_key(lock) {
                let held =
                    self.server.locks.lock().unwrap().entry(lock.clone()).or_default().clone();
                self.locks.insert(lock.clone(), held.lock_owned().await);
            }
        }
        Ok(())
    }

    async fn state(&mut self) -> Result<ServedState> {
        Ok(self.view()?.state())
    }

    async fn put_facts(&mut self, facts: &ServedFacts) -> Result<()> {
        let facts = facts.clone();
        self.write(move |tables| tables.facts.clone_from(&facts))
    }

    async fn put_source(&mut self, name: &str, state: &SourceState) -> Result<()> {
        let source = [(name.to_owned(), state.clone())];
        self.write(move |tables| Arc::make_mut(&mut tables.sources).extend(source.clone()))
    }

    async fn put_views(&mut self, _: &str, _: &[View]) -> Result<()> {
        Ok(())
    }

    async fn put_coverage(&mut self, coverage: &BTreeMap<String, Coverage>) -> Result<()> {
        let coverage: Vec<_> =
            coverage.iter().map(|(name, it)| (name.clone(), Arc::new(it.clone()))).collect();
        self.write(move |tables| {
            tables.coverage.extend(coverage.iter().cloned());
            tables.coverage.retain(|_, it| it.ranges().next().is_some());
        })
    }

    async fn links(&mut self, range: LedgerRange) -> Result<Vec<Record>> {
        Ok(self.view()?.links.range(range.first()..=range.last()).map(|it| it.1.record()).collect())
    }

    async fn put_links(&mut self, range: LedgerRange, links: &[Link]) -> Result<()> {
        let links = links.to_vec();
        self.write(move |tables| {
            let stored = Arc::make_mut(&mut tables.links);
            stored.retain(|ledger, _| !range.contains(*ledger));
            stored.extend(links.iter().map(|link| (link.ledger, *link)));
        })
    }

    async fn anchors(&mut self, range: LedgerRange) -> Result<Vec<Anchor>> {
        Ok(self.view()?.anchors.iter().filter(|it| range.contains(it.ledger)).copied().collect())
    }

    async fn put_anchors(&mut self, range: LedgerRange, anchors: &[Anchor]) -> Result<()> {
        let anchors = anchors.to_vec();
        self.write(move |tables| {
            tables.anchors.retain(|anchor| !range.contains(anchor.ledger));
            tables.anchors.extend(&anchors);
            tables.anchors.sort();
        })
    }

    async fn first_closed_since(&mut self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        Ok(self.view()?.links.values().find(|it| it.closed_at >= time).map(|it| it.ledger))
    }

    async fn rows(&mut self, table: ServedTable, range: LedgerRange) -> Result<Vec<Record>> {
        Ok(self.view()?.select(table, range).into_iter().map(ServedRow::record).collect())
    }

    async fn has_rows(&mut self, sources: &[String], range: LedgerRange) -> Result<bool> {
        let tables = self.view()?;
        let by_source = sources.iter().filter_map(|source| tables.rows.get(source));
        let mut ledgers = by_source.flat_map(|rows| rows.range(range.first()..=range.last()));
        Ok(ledgers.any(|(_, rows)| !rows.is_empty()))
    }

    async fn ledgers_with_rows(
        &mut self,
        source: &str,
        of: &[ServedTable],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        let tables = self.view()?;
        let rows = of.iter().flat_map(|table| tables.select(*table, range));
        Ok(rows.filter(|row| *row.origin.source == *source).map(|row| row.origin.ledger).collect())
    }

    async fn note_annotated(&mut self, _: &[String], _: LedgerRange) -> Result<()> {
        Ok(())
    }

    async fn delete_rows(
        &mut self,
        sources: &[String],
        range: LedgerRange,
        floor: Option<LedgerSeq>,
    ) -> Result<()> {
        let sources = sources.to_vec();
        let facts = ServedFacts { floor, ..ServedFacts::default() };
        self.write(move |tables| {
            for source in &sources {
                for (ledger, rows) in tables.rows_of(source).range_mut(range.first()..=range.last())
                {
                    let spared = rows.iter().filter(|it| !facts.kept(it.table()).contains(*ledger));
                    *rows = Arc::new(spared.cloned().collect());
                }
            }
        })
    }

    async fn insert_rows(&mut self, _: ServedTable, rows: &[&ServedRow]) -> Result<()> {
        let rows: Vec<_> = rows.iter().copied().cloned().collect();
        self.try_write(Box::new(move |tables| rows.iter().try_for_each(|row| tables.insert(row))))
    }

    async fn insert_annotations(&mut self, _: &[&Annotations]) -> Result<()> {
        Ok(())
    }

    async fn announcements(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
    ) -> Result<Vec<Record>> {
        let earliest = self.view()?.announcements(source).into_iter();
        let asked = earliest.filter(|(contract, _)| of.is_none_or(|of| of.contains(contract)));
        let mut records: Vec<_> = asked.map(|(_, row)| row.record()).collect();
        records.sort_by(|a, b| a.text("contract").cmp(&b.text("contract")));
        Ok(records)
    }

    async fn contracts(&mut self, source: &str) -> Result<Vec<Record>> {
        let own = self.view()?.contracts.iter().filter(|((of, _), _)| of == source);
        Ok(own.map(|(_, row)| row.record()).collect())
    }

    async fn put_contracts(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
        rows: &[ContractRow],
    ) -> Result<()> {
        let source = source.to_owned();
        let of = of.map(<[_]>::to_vec);
        let rows = rows.to_vec();
        self.write(move |tables| {
            let is_asked =
                |row: &ContractRow| of.as_ref().is_none_or(|it| it.contains(&row.contract));
            let keyed =
                |row: &ContractRow| ((source.clone(), row.contract.to_string()), row.clone());
            let stored = Arc::make_mut(&mut tables.contracts);
            stored.retain(|key, row| key.0 != source || !is_asked(row));
            stored.extend(rows.iter().map(keyed));
        })
    }

    async fn add_assets(&mut self, _: &BTreeMap<ContractId, ClassicAsset>) -> Result<()> {
        Ok(())
    }

    async fn log_change(&mut self, _: &Change) -> Result<()> {
        Ok(())
    }

    async fn log_prune(&mut self, _: LedgerRange) -> Result<()> {
        Ok(())
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        if !self.writes.is_empty() {
            self.view()?;
            *self.server.committed.lock().unwrap() = self.view.clone();
        }
        Ok(())
    }
}
