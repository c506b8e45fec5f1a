use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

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
use ledgerproof_services::StoreError;

use super::index::MemoryIndex;

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Default)]
pub(crate) struct MemoryLake(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    network: Option<Network>,
    keep: LakeKeep,
    floors: BTreeSet<(Floor, LedgerSeq)>,
    anchors: BTreeSet<Anchor>,
    /// By first ledger.
    requests: BTreeMap<LedgerSeq, LedgerRange>,
    /// Each with the number of the write that stored it.
    heads: BTreeMap<LedgerSeq, (LedgerRow, u64)>,
    writes: u64,
    transactions: Children<TransactionRow>,
    operations: Children<OperationRow>,
    events: Children<EventRow>,
    changes: Children<EntryChangeRow>,
    hashes: BTreeSet<(LedgerSeq, u64)>,
    index: MemoryIndex,
}

impl Tables {
    fn facts(&self) -> LakeFacts {
        let index_floors = self.floors.iter().filter(|(of, _)| *of == Floor::Index);
        let ranges = self.index.ranges();
        LakeFacts {
            network: self.network.clone(),
            keep: self.keep,
            floor: self.floors.iter().map(|it| it.1).max(),
            index_floor: index_floors.map(|it| it.1).max(),
            requested: self.requests.values().copied().collect(),
            indexed: ranges.iter().map(|it| it.1).collect(),
            with_bodies: ranges.iter().filter(|it| it.0 == LakeKeep::All).map(|it| it.1).collect(),
        }
    }
}

/// By ledger and digest prefix, and then by the table's key.
struct Children<R>(BTreeMap<(LedgerSeq, u64), BTreeMap<(u32, u32), R>>);

impl<R> Default for Children<R> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<R: Clone> Children<R> {
    fn insert(&mut self, head: &LedgerRow, rows: &[R], key: fn(&R) -> (u32, u32)) {
        for row in rows {
            let own = self.0.entry((head.ledger, head.digest.prefix())).or_default();
            own.insert(key(row), row.clone());
        }
    }

    fn delete(&mut self, ledgers: &RangeSet, except: &[u64]) {
        self.0.retain(|(ledger, prefix), _| !ledgers.contains(*ledger) || except.contains(prefix));
    }

    fn select(&self, range: LedgerRange) -> Vec<Stored<R>> {
        let groups = self.0.range((range.first(), 0)..=(range.last(), u64::MAX));
        let rows = groups.flat_map(|(key, rows)| rows.values().map(move |row| (*key, row)));
        rows.map(|((ledger, mark), row)| Stored { ledger, mark, row: Ok(row.clone()) }).collect()
    }

    fn counts(&self, range: LedgerRange) -> Vec<Count> {
        let groups = self.0.range((range.first(), 0)..=(range.last(), u64::MAX));
        groups
            .map(|(&(ledger, digest_prefix), rows)| Count {
                ledger,
                digest_prefix,
                rows: rows.len() as u64,
            })
            .collect()
    }

    fn under(&self, head: &LedgerRow) -> u64 {
        self.0.get(&(head.ledger, head.digest.prefix())).map_or(0, BTreeMap::len) as u64
    }
}

impl MemoryLake {
    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap()
    }

    /// Those of these ledgers, if they are said to have bodies, whose `ledgers` row counts rows that are absent.
    pub(crate) fn hollow(&self, ledgers: impl Iterator<Item = LedgerSeq>) -> Vec<LedgerSeq> {
        let tables = self.tables();
        let is_hollow = |ledger: &LedgerSeq| {
            let Some((head, _)) = tables.heads.get(ledger) else { return false };
            let found = [
                tables.transactions.under(head),
                tables.operations.under(head),
                tables.events.under(head),
                tables.changes.under(head),
            ];
            let indexed = tables.hashes.range((*ledger, 0)..=(*ledger, u64::MAX)).count() as u64;
            found != LakeTable::CHILDREN.map(|table| head.row_count(table)) || indexed < found[0]
        };
        let index_only = tables.facts().index_only();
        ledgers.filter(|it| !index_only.contains(*it)).filter(is_hollow).collect()
    }

    /// The first of these ledgers that is stored and not indexed, or is said to be and lacks entries.
    pub(crate) fn misindexed(
        &self,
        due: &[(LedgerSeq, IndexTable, Vec<IndexEntry>)],
    ) -> Option<LedgerSeq> {
        let tables = self.tables();
        let indexed = tables.facts().indexed;
        let wrong = due.iter().find(|(ledger, table, entries)| {
            if indexed.contains(*ledger) {
                !tables.index.has_all(*table, entries)
            } else {
                tables.heads.contains_key(ledger)
            }
        });
        wrong.map(|it| it.0)
    }

    pub(crate) fn unrequested(&self) -> Option<LedgerSeq> {
        let tables = self.tables();
        let requested = tables.facts().requested;
        tables.heads.keys().copied().find(|it| !requested.contains(*it))
    }
}

#[async_trait]
impl LakeStore for MemoryLake {
    async fn facts(&self) -> Result<LakeFacts> {
        Ok(self.tables().facts())
    }

    async fn note_network(&self, network: &Network) -> Result<()> {
        self.tables().network.get_or_insert_with(|| network.clone());
        Ok(())
    }

    async fn note_keep(&self, keep: LakeKeep) -> Result<()> {
        self.tables().keep = keep;
        Ok(())
    }

    async fn note_floor(&self, of: Floor, floor: LedgerSeq) -> Result<()> {
        self.tables().floors.insert((of, floor));
        Ok(())
    }

    async fn delete_floors_above(&self, of: Floor, floor: LedgerSeq) -> Result<()> {
        self.tables().floors.retain(|noted| noted.0 != of || noted.1 <= floor);
        Ok(())
    }

    async fn anchors(&self, range: LedgerRange) -> Result<Vec<Anchor>> {
        Ok(self.tables().anchors.iter().filter(|it| range.contains(it.ledger)).copied().collect())
    }

    async fn note_anchor(&self, anchor: Anchor) -> Result<()> {
        self.tables().anchors.insert(anchor);
        Ok(())
    }

    async fn delete_anchors(&self, range: LedgerRange) -> Result<()> {
        self.tables().anchors.retain(|anchor| !range.contains(anchor.ledger));
        Ok(())
    }

    async fn note_requested(&self, ledgers: &RangeSet) -> Result<()> {
        let mut tables = self.tables();
        for range in ledgers.ranges() {
            let longest = tables.requests.entry(range.first()).or_insert(range);
            *longest = longest.hull(range);
        }
        Ok(())
    }

    async fn requests(&self) -> Result<Vec<LedgerRange>> {
        Ok(self.tables().requests.values().copied().collect())
    }

    async fn delete_requests(&self, requests: &[LedgerRange]) -> Result<()> {
        self.tables().requests.retain(|_, request| !requests.contains(request));
        Ok(())
    }

    async fn runs(&self, within: &RangeSet) -> Result<Vec<Run>> {
        let tables = self.tables();
        let mut runs = Vec::<Run>::new();
        let mut before = None::<&LedgerRow>;
        for (head, _) in tables.heads.values().filter(|it| within.contains(it.0.ledger)) {
            let before = before.replace(head).filter(|it| it.ledger.next() == Some(head.ledger));
            let ledgers = LedgerRange::single(head.ledger);
            let extractor_version = head.extractor_version;
            let follows_broken_link = before.is_some_and(|it| it.hash != head.previous_hash);
            let goes_on = before.is_some_and(|it| it.extractor_version == extractor_version);
            match runs.last_mut() {
                Some(run) if goes_on && !follows_broken_link => {
                    run.ledgers = run.ledgers.hull(ledgers);
                }
                _ => runs.push(Run { ledgers, extractor_version, follows_broken_link }),
            }
        }
        Ok(runs)
    }

    async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        Ok(self.tables().heads.values().find(|it| it.0.closed_at >= time).map(|it| it.0.ledger))
    }

    async fn without_classic_events(&self, range: LedgerRange) -> Result<RangeSet> {
        let tables = self.tables();
        let heads = tables.heads.values().filter(|it| !it.0.has_classic_events);
        Ok(heads.map(|it| it.0.ledger).filter(|ledger| range.contains(*ledger)).collect())
    }

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()> {
        let tables = &mut *self.tables();
        tables.writes += 1;
        for ledger in ledgers {
            let LakeLedger { head, transactions, operations, events, changes } = &**ledger;
            let table = match target {
                Target::Rows(table) => table,
                Target::TransactionHashes => {
                    let entries = IndexTable::Hashes.entries(ledger);
                    tables.hashes.extend(entries.iter().map(|it| (it.ledger, it.prefix)));
                    continue;
                }
                Target::Index(table) => {
                    tables.index.insert(table, ledger);
                    continue;
                }
            };
            match table {
                LakeTable::Ledgers => {
                    let held = tables.heads.get(&head.ledger);
                    if held.is_none_or(|it| it.0.extractor_version <= head.extractor_version) {
                        tables.heads.insert(head.ledger, (head.clone(), tables.writes));
                    }
                }
                LakeTable::Transactions => {
                    tables.transactions.insert(head, transactions, |it| (it.tx_index, 0));
                }
                LakeTable::Operations | LakeTable::OperationResults => {
                    tables.operations.insert(head, operations, |it| (it.tx_index, it.op_index));
                }
                LakeTable::ContractEvents => {
                    tables.events.insert(head, events, |it| (it.position, 0));
                }
                LakeTable::EntryChanges => {
                    tables.changes.insert(head, changes, |it| (it.position, 0));
                }
            }
        }
        Ok(())
    }

    async fn delete(&self, target: Target, ledgers: &RangeSet, except: &[u64]) -> Result<()> {
        let mut tables = self.tables();
        match target {
            Target::Index(table) => tables.index.delete(table, |it| ledgers.contains(it.ledger)),
            Target::TransactionHashes => {
                tables.hashes.retain(|(ledger, _)| !ledgers.contains(*ledger));
            }
            Target::Rows(LakeTable::Ledgers) => tables.heads.retain(|it, _| !ledgers.contains(*it)),
            Target::Rows(LakeTable::Transactions) => tables.transactions.delete(ledgers, except),
            Target::Rows(LakeTable::ContractEvents) => tables.events.delete(ledgers, except),
            Target::Rows(LakeTable::EntryChanges) => tables.changes.delete(ledgers, except),
            Target::Rows(_) => tables.operations.delete(ledgers, except),
        }
        Ok(())
    }

    async fn heads(&self, range: LedgerRange) -> Result<Vec<Stored<LedgerRow>>> {
        let tables = self.tables();
        let heads = tables.heads.range(range.first()..=range.last());
        Ok(heads
            .map(|(&ledger, it)| Stored { ledger, mark: it.1, row: Ok(it.0.clone()) })
            .collect())
    }

    async fn transactions(&self, range: LedgerRange) -> Result<Vec<Stored<TransactionRow>>> {
        Ok(self.tables().transactions.select(range))
    }

    async fn operations(&self, range: LedgerRange) -> Result<Vec<Stored<OperationRow>>> {
        Ok(self.tables().operations.select(range))
    }

    async fn events(&self, range: LedgerRange) -> Result<Vec<Stored<EventRow>>> {
        Ok(self.tables().events.select(range))
    }

    async fn changes(&self, range: LedgerRange) -> Result<Vec<Stored<EntryChangeRow>>> {
        Ok(self.tables().changes.select(range))
    }

    async fn counts(&self, of: LakeTable, range: LedgerRange) -> Result<Vec<Count>> {
        let tables = self.tables();
        Ok(match of {
            LakeTable::Transactions => tables.transactions.counts(range),
            LakeTable::ContractEvents => tables.events.counts(range),
            LakeTable::EntryChanges => tables.changes.counts(range),
            _ => tables.operations.counts(range),
        })
    }

    async fn transaction_hashes(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>> {
        Ok(self.tables().hashes.iter().filter(|it| range.contains(it.0)).copied().collect())
    }

    async fn bodies_with_hash(&self, prefix: u64, within: &RangeSet) -> Result<Vec<LedgerSeq>> {
        let is_wanted = |it: &&(LedgerSeq, u64)| it.1 == prefix && within.contains(it.0);
        Ok(self.tables().hashes.iter().filter(is_wanted).map(|it| it.0).collect())
    }

    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>> {
        Ok(self.tables().index.with_hash(prefix))
    }

    async fn ledgers_mentioning(&self, query: &MentionQuery) -> Result<Vec<LedgerSeq>> {
        Ok(self.tables().index.mentioning(query))
    }

    async fn ledgers_with_emitters(
        &self,
        prefixes: &[u64],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        Ok(self.tables().index.with_emitters(prefixes).within(range))
    }

    async fn index_ranges(&self) -> Result<Vec<(LakeKeep, LedgerRange)>> {
        Ok(self.tables().index.ranges())
    }

    async fn note_index_ranges(&self, keep: LakeKeep, ledgers: &RangeSet) -> Result<()> {
        self.tables().index.note_ranges(keep, ledgers);
        Ok(())
    }

    async fn delete_index_ranges(&self, keep: LakeKeep, ranges: &[LedgerRange]) -> Result<()> {
        self.tables().index.delete_ranges(keep, ranges);
        Ok(())
    }

    async fn index_sums(
        &self,
        of: IndexTable,
        within: &RangeSet,
    ) -> Result<Vec<(LedgerSeq, IndexSum)>> {
        Ok(self.tables().index.sums(of, within))
    }

    async fn index_entries(&self, of: IndexTable, within: &RangeSet) -> Result<Vec<IndexEntry>> {
        Ok(self.tables().index.entries(of).filter(|it| within.contains(it.ledger)).collect())
    }

    async fn delete_entries(&self, of: IndexTable, entries: &[IndexEntry]) -> Result<()> {
        self.tables().index.delete(of, |it| entries.contains(it));
        Ok(())
    }
}
