use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, RangeSet, Timestamp,
    lake::Link,
    project::View,
    registry::ContractRow,
    served::{Annotations, Coverage, ServedRow, ServedTable},
    table::Record,
};
use ledgerproof_ingest::{
    Anchor,
    served::{
        Change, Lease, Lock, Rollups, ServedFacts, ServedState, ServedStore, ServedTx, SourceState,
    },
};
use ledgerproof_services::Store;

use super::{Call, Layered, Result, around};

/// A transaction as a layer sees it.
pub(crate) struct Tx {
    pub(crate) inner: Box<dyn ServedTx>,
    pub(crate) store: Arc<dyn ServedStore>,
    /// The first that it took. A snapshot takes none.
    pub(crate) first_lock: Option<Lock>,
}

fn call(name: &'static str) -> Call {
    Call { store: Store::Served, name, publishes: false }
}

impl Layered<Arc<dyn ServedStore>> {
    fn wrap(&self, inner: Box<dyn ServedTx>) -> Box<dyn ServedTx> {
        let inner = Tx { inner, store: self.inner.clone(), first_lock: None };
        Box::new(Layered { inner, layer: self.layer.clone() })
    }
}

#[async_trait]
impl ServedStore for Layered<Arc<dyn ServedStore>> {
    async fn begin(&self) -> Result<Box<dyn ServedTx>> {
        Ok(self.wrap(around(&*self.layer, call("begin"), self.inner.begin()).await?))
    }

    async fn snapshot(&self) -> Result<Box<dyn ServedTx>> {
        Ok(self.wrap(around(&*self.layer, call("snapshot"), self.inner.snapshot()).await?))
    }

    async fn prepare(&self, range: LedgerRange) -> Result<()> {
        around(&*self.layer, call("prepare"), self.inner.prepare(range)).await
    }

    async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        around(&*self.layer, call("lease"), self.layer.lease(&*self.inner, name)).await
    }

    async fn refresh_rollups(&self) -> Result<()> {
        around(&*self.layer, call("refresh_rollups"), self.inner.refresh_rollups()).await
    }

    async fn delete_pruned(&self, floor: LedgerSeq) -> Result<()> {
        let call = Call { publishes: true, ..call("delete_pruned") };
        around(&*self.layer, call, self.inner.delete_pruned(floor)).await
    }
}

#[async_trait]
impl ServedTx for Layered<Tx> {
    async fn lock(&mut self, locks: &[Lock]) -> Result<()> {
        self.inner.first_lock = self.inner.first_lock.take().or(locks.first().cloned());
        around(&*self.layer, call("lock"), self.inner.inner.lock(locks)).await
    }

    async fn state(&mut self) -> Result<ServedState> {
        around(&*self.layer, call("state"), self.layer.state(&mut self.inner)).await
    }

    async fn put_facts(&mut self, facts: &ServedFacts) -> Result<()> {
        around(&*self.layer, call("put_facts"), self.inner.inner.put_facts(facts)).await
    }

    async fn put_source(&mut self, name: &str, state: &SourceState) -> Result<()> {
        let work = self.layer.put_source(&mut self.inner, name, state);
        around(&*self.layer, call("put_source"), work).await
    }

    async fn put_views(&mut self, source: &str, views: &[View]) -> Result<()> {
        around(&*self.layer, call("put_views"), self.inner.inner.put_views(source, views)).await
    }

    async fn put_coverage(&mut self, coverage: &BTreeMap<String, Coverage>) -> Result<()> {
        let work = self.layer.put_coverage(&mut self.inner, coverage);
        around(&*self.layer, call("put_coverage"), work).await
    }

    async fn links(&mut self, range: LedgerRange) -> Result<Vec<Record>> {
        around(&*self.layer, call("links"), self.inner.inner.links(range)).await
    }

    async fn put_links(&mut self, range: LedgerRange, links: &[Link]) -> Result<()> {
        around(&*self.layer, call("put_links"), self.inner.inner.put_links(range, links)).await
    }

    async fn anchors(&mut self, range: LedgerRange) -> Result<Vec<Anchor>> {
        around(&*self.layer, call("anchors"), self.inner.inner.anchors(range)).await
    }

    async fn put_anchors(&mut self, range: LedgerRange, anchors: &[Anchor]) -> Result<()> {
        around(&*self.layer, call("put_anchors"), self.inner.inner.put_anchors(range, anchors))
            .await
    }

    async fn first_closed_since(&mut self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        let work = self.inner.inner.first_closed_since(time);
        around(&*self.layer, call("first_closed_since"), work).await
    }

    async fn rows(&mut self, table: ServedTable, range: LedgerRange) -> Result<Vec<Record>> {
        around(&*self.layer, call("rows"), self.inner.inner.rows(table, range)).await
    }

    async fn has_rows(&mut self, sources: &[String], range: LedgerRange) -> Result<bool> {
        around(&*self.layer, call("has_rows"), self.inner.inner.has_rows(sources, range)).await
    }

    async fn ledgers_with_rows(
        &mut self,
        source: &str,
        tables: &[ServedTable],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        let found = self.inner.inner.ledgers_with_rows(source, tables, range);
        around(&*self.layer, call("ledgers_with_rows"), found).await
    }

    async fn note_annotated(&mut self, sources: &[String], range: LedgerRange) -> Result<()> {
        let noted = self.inner.inner.note_annotated(sources, range);
        around(&*self.layer, call("note_annotated"), noted).await
    }

    async fn delete_rows(
        &mut self,
        sources: &[String],
        range: LedgerRange,
        floor: Option<LedgerSeq>,
    ) -> Result<()> {
        let work = self.inner.inner.delete_rows(sources, range, floor);
        around(&*self.layer, call("delete_rows"), work).await
    }

    async fn insert_rows(&mut self, table: ServedTable, rows: &[&ServedRow]) -> Result<()> {
        let work = self.layer.insert_rows(&mut self.inner, table, rows);
        around(&*self.layer, call("insert_rows"), work).await
    }

    async fn insert_annotations(&mut self, annotations: &[&Annotations]) -> Result<()> {
        let work = self.inner.inner.insert_annotations(annotations);
        around(&*self.layer, call("insert_annotations"), work).await
    }

    async fn announcements(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
    ) -> Result<Vec<Record>> {
        let work = self.inner.inner.announcements(source, of);
        around(&*self.layer, call("announcements"), work).await
    }

    async fn contracts(&mut self, source: &str) -> Result<Vec<Record>> {
        around(&*self.layer, call("contracts"), self.inner.inner.contracts(source)).await
    }

    async fn put_contracts(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
        rows: &[ContractRow],
    ) -> Result<()> {
        let work = self.inner.inner.put_contracts(source, of, rows);
        around(&*self.layer, call("put_contracts"), work).await
    }

    async fn add_assets(&mut self, assets: &BTreeMap<ContractId, ClassicAsset>) -> Result<()> {
        around(&*self.layer, call("add_assets"), self.inner.inner.add_assets(assets)).await
    }

    async fn log_change(&mut self, change: &Change) -> Result<()> {
        around(&*self.layer, call("log_change"), self.inner.inner.log_change(change)).await
    }

    async fn log_prune(&mut self, ledgers: LedgerRange) -> Result<()> {
        around(&*self.layer, call("log_prune"), self.inner.inner.log_prune(ledgers)).await
    }

    fn rollups(&mut self) -> Option<&mut dyn Rollups> {
        self.inner.inner.rollups()
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let call = match self.inner.first_lock {
            Some(_) => Call { publishes: true, ..call("commit") },
            None => call("end snapshot"),
        };
        around(&*self.layer, call, self.inner.inner.commit()).await
    }
}
