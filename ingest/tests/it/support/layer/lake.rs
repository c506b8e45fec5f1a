use std::sync::Arc;

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet, Timestamp,
    lake::{
        EntryChangeRow, EventRow, LakeLedger, LakeTable, LedgerRow, OperationRow, TransactionRow,
    },
};
use ledgerproof_ingest::{
    Anchor,
    lake::{
        Count, Floor, IndexEntry, IndexSum, IndexTable, LakeFacts, LakeKeep, LakeStore,
        MentionQuery, Run, Stored, Target,
    },
};
use ledgerproof_services::Store;

use super::{Call, Layered, Result, around};

impl Layered<Arc<dyn LakeStore>> {
    async fn read<T>(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        around(&*self.layer, Call { store: Store::Lake, name, publishes: false }, work).await
    }

    async fn write(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        around(&*self.layer, Call { store: Store::Lake, name, publishes: true }, work).await
    }

    async fn rows<R>(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<Vec<R>>>,
    ) -> Result<Vec<R>> {
        let mut rows = self.read(name, work).await?;
        rows.truncate(self.layer.rows_read(rows.len()));
        Ok(rows)
    }
}

#[async_trait]
impl LakeStore for Layered<Arc<dyn LakeStore>> {
    async fn facts(&self) -> Result<LakeFacts> {
        self.read("facts", self.inner.facts()).await
    }

    async fn note_network(&self, network: &Network) -> Result<()> {
        self.write("note_network", self.inner.note_network(network)).await
    }

    async fn note_keep(&self, keep: LakeKeep) -> Result<()> {
        self.write("note_keep", self.inner.note_keep(keep)).await
    }

    async fn note_floor(&self, of: Floor, floor: LedgerSeq) -> Result<()> {
        self.write("note_floor", self.inner.note_floor(of, floor)).await
    }

    async fn note_requested(&self, ledgers: &RangeSet) -> Result<()> {
        self.write("note_requested", self.inner.note_requested(ledgers)).await
    }

    async fn requests(&self) -> Result<Vec<LedgerRange>> {
        self.read("requests", self.inner.requests()).await
    }

    async fn delete_requests(&self, requests: &[LedgerRange]) -> Result<()> {
        self.write("delete_requests", self.inner.delete_requests(requests)).await
    }

    async fn delete_floors_above(&self, of: Floor, floor: LedgerSeq) -> Result<()> {
        self.write("delete_floors_above", self.inner.delete_floors_above(of, floor)).await
    }

    async fn anchors(&self, range: LedgerRange) -> Result<Vec<Anchor>> {
        self.read("anchors", self.inner.anchors(range)).await
    }

    async fn note_anchor(&self, anchor: Anchor) -> Result<()> {
        self.write("note_anchor", self.inner.note_anchor(anchor)).await
    }

    async fn delete_anchors(&self, range: LedgerRange) -> Result<()> {
        self.write("delete_anchors", self.inner.delete_anchors(range)).await
    }

    async fn runs(&self, within: &RangeSet) -> Result<Vec<Run>> {
        let mut runs = self.read("runs", self.inner.runs(within)).await?;
        for run in &mut runs {
            run.extractor_version = self.layer.extractor_version(run.extractor_version);
        }
        Ok(runs)
    }

    async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        self.read("first_closed_since", self.inner.first_closed_since(time)).await
    }

    async fn without_classic_events(&self, range: LedgerRange) -> Result<RangeSet> {
        self.read("without_classic_events", self.inner.without_classic_events(range)).await
    }

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()> {
        self.write(target.name(), self.layer.insert(&*self.inner, target, ledgers)).await
    }

    async fn delete(&self, target: Target, ledgers: &RangeSet, except: &[u64]) -> Result<()> {
        self.write("delete", self.inner.delete(target, ledgers, except)).await
    }

    async fn heads(&self, range: LedgerRange) -> Result<Vec<Stored<LedgerRow>>> {
        let mut heads = self.read("heads", self.inner.heads(range)).await?;
        for head in heads.iter_mut().flat_map(|it| &mut it.row) {
            head.extractor_version = self.layer.extractor_version(head.extractor_version);
        }
        Ok(heads)
    }

    async fn transactions(&self, range: LedgerRange) -> Result<Vec<Stored<TransactionRow>>> {
        self.rows("read transactions", self.inner.transactions(range)).await
    }

    async fn operations(&self, range: LedgerRange) -> Result<Vec<Stored<OperationRow>>> {
        self.rows("read operations", self.inner.operations(range)).await
    }

    async fn events(&self, range: LedgerRange) -> Result<Vec<Stored<EventRow>>> {
        self.rows("read events", self.inner.events(range)).await
    }

    async fn changes(&self, range: LedgerRange) -> Result<Vec<Stored<EntryChangeRow>>> {
        self.rows("read changes", self.inner.changes(range)).await
    }

    async fn counts(&self, of: LakeTable, range: LedgerRange) -> Result<Vec<Count>> {
        self.read("counts", self.inner.counts(of, range)).await
    }

    async fn transaction_hashes(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>> {
        self.read("transaction_hashes", self.inner.transaction_hashes(range)).await
    }

    async fn bodies_with_hash(&self, prefix: u64, within: &RangeSet) -> Result<Vec<LedgerSeq>> {
        self.read("bodies_with_hash", self.inner.bodies_with_hash(prefix, within)).await
    }

    async fn ledgers_mentioning(&self, query: &MentionQuery) -> Result<Vec<LedgerSeq>> {
        self.read("ledgers_mentioning", self.inner.ledgers_mentioning(query)).await
    }

    async fn ledgers_with_emitters(
        &self,
        prefixes: &[u64],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        self.read("ledgers_with_emitters", self.inner.ledgers_with_emitters(prefixes, range)).await
    }

    async fn index_ranges(&self) -> Result<Vec<(LakeKeep, LedgerRange)>> {
        self.read("index_ranges", self.inner.index_ranges()).await
    }

    async fn note_index_ranges(&self, keep: LakeKeep, ledgers: &RangeSet) -> Result<()> {
        self.write("note_index_ranges", self.inner.note_index_ranges(keep, ledgers)).await
    }

    async fn delete_index_ranges(&self, keep: LakeKeep, ranges: &[LedgerRange]) -> Result<()> {
        self.write("delete_index_ranges", self.inner.delete_index_ranges(keep, ranges)).await
    }

    async fn index_sums(
        &self,
        of: IndexTable,
        within: &RangeSet,
    ) -> Result<Vec<(LedgerSeq, IndexSum)>> {
        self.read("index_sums", self.inner.index_sums(of, within)).await
    }

    async fn index_entries(&self, of: IndexTable, within: &RangeSet) -> Result<Vec<IndexEntry>> {
        self.read("index_entries", self.inner.index_entries(of, within)).await
    }

    async fn delete_entries(&self, of: IndexTable, entries: &[IndexEntry]) -> Result<()> {
        self.write("delete_entries", self.inner.delete_entries(of, entries)).await
    }

    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>> {
        self.read("ledgers_with_hash", self.inner.ledgers_with_hash(prefix)).await
    }
}
