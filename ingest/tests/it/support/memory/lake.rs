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
    lake::{Count, LakeFacts, LakeStore, Run, Stored, Target, indexed_hashes},
};
use ledgerproof_services::StoreError;

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Default)]
pub(crate) struct MemoryLake(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    network: Option<Network>,
    floors: BTreeSet<LedgerSeq>,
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
}

impl Tables {
    fn facts(&self) -> LakeFacts {
        let requested = self.requests.values().copied().collect();
        LakeFacts { network: self.network.clone(), floor: self.floors.last().copied(), requested }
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

    /// Those of these ledgers, pruned ones aside, whose `ledgers` row counts rows that are absent.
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
        let kept = tables.facts().kept();
        ledgers.filter(|it| kept.contains(*it)).filter(is_hollow).collect()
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

    async fn note_floor(&self, floor: LedgerSeq) -> Result<()> {
        self.tables().floors.insert(floor);
        Ok(())
    }

    async fn delete_floors_above(&self, floor: LedgerSeq) -> Result<()> {
        self.tables().floors.retain(|noted| *noted <= floor);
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

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()> {
        let tables = &mut *self.tables();
        tables.writes += 1;
        for ledger in ledgers {
            let LakeLedger { head, transactions, operations, events, changes } = &**ledger;
            let Target::Rows(table) = target else {
                tables.hashes.extend(indexed_hashes(ledger).map(|prefix| (head.ledger, prefix)));
                continue;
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
            Target::HashIndex => tables.hashes.retain(|(ledger, _)| !ledgers.contains(*ledger)),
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

    async fn hash_index(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>> {
        Ok(self.tables().hashes.iter().filter(|it| range.contains(it.0)).copied().collect())
    }

    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>> {
        Ok(self.tables().hashes.iter().filter(|it| it.1 == prefix).map(|it| it.0).collect())
    }
}
