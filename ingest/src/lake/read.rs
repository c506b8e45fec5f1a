//! Reading rows as they are stored. [`LedgerReader`](crate::reader::LedgerReader) checks them.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::{LakeLedger, LakeTable, LedgerRow},
};
use ledgerproof_services::{Store, StoreError};

use super::{Lake, Stored};

/// A read is repeated while a repair changes its ledgers under it.
const READ_ATTEMPTS: usize = 8;

/// The most ledgers in a window. Their `ledgers` rows, which size it, come to a few megabytes.
const MAX_WINDOW_LEDGERS: u32 = 5_000;

/// A stored row with a cell that no ledger could have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadableRow {
    pub ledger: LedgerSeq,
    pub table: LakeTable,
    pub why: String,
}

/// Rows that belong to no `ledgers` row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leftover {
    pub ledger: LedgerSeq,
    pub table: LakeTable,
    pub digest_prefix: u64,
    pub rows: u64,
}

/// Everything stored in a range, as found and not checked.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Each readable `ledgers` row with the readable rows that belong to it.
    pub ledgers: Vec<LakeLedger>,
    /// The readable `ledgers` rows whose bodies are not kept. They are not in `ledgers`.
    pub index_only: Vec<LedgerRow>,
    pub unreadable: Vec<UnreadableRow>,
    /// Harmless where the ledger has no `ledgers` row: a write is under way or has crashed.
    pub leftovers: Vec<Leftover>,
}

impl Lake {
    /// Cuts ledgers into windows of about `max_rows` rows, each within one range of the set. No
    /// window is skipped for being absent, so pass only ranges that matter.
    pub fn windows(
        &self,
        ledgers: &RangeSet,
        max_rows: u64,
    ) -> impl Stream<Item = Result<LedgerRange, StoreError>> + Send + use<> {
        let ranges: Vec<_> = ledgers.ranges().collect();
        let chunks = ranges.into_iter().flat_map(|range| range.chunks(MAX_WINDOW_LEDGERS));
        let lake = self.clone();
        let cut = move |chunk: LedgerRange| {
            let lake = lake.clone();
            async move {
                let heads = if chunk.len() > 1 { lake.store.heads(chunk).await? } else { vec![] };
                let windows = cut_by_rows(chunk, &heads, max_rows);
                Ok(stream::iter(windows.into_iter().map(Ok)))
            }
        };
        stream::iter(chunks).then(cut).try_flatten()
    }

    /// Reads every row in a range, damaged or not. Only for callers whose job is to find damage.
    pub async fn read_unchecked(&self, range: LedgerRange) -> Result<Contents, StoreError> {
        let store = self.store();
        let bodies = |expected: u64| async move {
            let tables = futures::try_join!(
                store.transactions(range),
                store.operations(range),
                store.events(range),
                store.changes(range),
            )?;
            let found = tables.0.len() + tables.1.len() + tables.2.len() + tables.3.len();
            // Asked only now, because a prune raises the floor before it deletes.
            let is_whole = found as u64 == expected;
            let index_only =
                if is_whole { RangeSet::new() } else { store.facts().await?.index_only() };
            Ok((tables, index_only))
        };
        let (heads, ((transactions, operations, events, changes), index_only)) =
            self.read_unchanged(range, bodies).await?;

        let mut sorter = Sorter::new(heads);
        let mut transactions = sorter.sort(LakeTable::Transactions, transactions);
        let mut operations = sorter.sort(LakeTable::Operations, operations);
        let mut events = sorter.sort(LakeTable::ContractEvents, events);
        let mut changes = sorter.sort(LakeTable::EntryChanges, changes);
        let thin = sorter.heads.extract_if(.., |ledger, _| index_only.contains(*ledger));
        let index_only = thin.map(|(_, head)| head).collect();
        let ledgers = sorter.heads.into_iter().map(|(ledger, head)| LakeLedger {
            head,
            transactions: transactions.remove(&ledger).unwrap_or_default(),
            operations: operations.remove(&ledger).unwrap_or_default(),
            events: events.remove(&ledger).unwrap_or_default(),
            changes: changes.remove(&ledger).unwrap_or_default(),
        });
        Ok(Contents {
            ledgers: ledgers.collect(),
            index_only,
            unreadable: sorter.unreadable,
            leftovers: sorter.leftovers,
        })
    }

    /// Reads only the `ledgers` rows, for a range whose bodies are not kept.
    pub async fn read_headers(&self, range: LedgerRange) -> Result<Contents, StoreError> {
        let Sorter { heads, unreadable, .. } = Sorter::new(self.store.heads(range).await?);
        Ok(Contents {
            index_only: heads.into_values().collect(),
            unreadable,
            ..Contents::default()
        })
    }

    /// A repair deletes a `ledgers` row first and writes it last, and whoever adds a body writes
    /// that row again. So if it is the same before and after a read, the rows that were read were
    /// not touched. `read` is told how many rows to expect.
    async fn read_unchanged<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        range: LedgerRange,
        read: impl Fn(u64) -> F,
    ) -> Result<(Vec<Stored<LedgerRow>>, T), StoreError> {
        let mut before = self.store.heads(range).await?;
        for _ in 0..READ_ATTEMPTS {
            let rows = read(before.iter().flat_map(|head| &head.row).map(body_rows).sum()).await?;
            let after = self.store.heads(range).await?;
            let is_unchanged = |head: &Stored<_>| {
                let found = after.binary_search_by_key(&head.ledger, |it| it.ledger);
                found.is_ok_and(|index| after.get(index) == Some(head))
            };
            if before.iter().all(is_unchanged) {
                return Ok((before, rows));
            }
            before = after;
        }
        Err(StoreError::refused(Store::Lake, format!("ledgers {range} keep being rewritten")))
    }
}

fn body_rows(head: &LedgerRow) -> u64 {
    LakeTable::CHILDREN.iter().map(|table| head.row_count(*table)).sum()
}

fn cut_by_rows(chunk: LedgerRange, heads: &[Stored<LedgerRow>], max_rows: u64) -> Vec<LedgerRange> {
    let mut windows = Vec::new();
    let mut rest = Some(chunk);
    let mut rows = 0;
    for head in heads.iter().filter_map(|head| head.row.as_ref().ok()) {
        rows += body_rows(head);
        if rows >= max_rows {
            windows.extend(rest.and_then(|rest| LedgerRange::new(rest.first(), head.ledger)));
            rest = chunk.after(head.ledger);
            rows = 0;
        }
    }
    windows.extend(rest);
    windows
}

/// Sorts rows under the `ledgers` rows that they belong to.
struct Sorter {
    heads: BTreeMap<LedgerSeq, LedgerRow>,
    unreadable: Vec<UnreadableRow>,
    leftovers: Vec<Leftover>,
}

impl Sorter {
    fn new(stored: Vec<Stored<LedgerRow>>) -> Self {
        let mut heads = BTreeMap::new();
        let mut unreadable = Vec::new();
        for Stored { ledger, row, .. } in stored {
            match row {
                Ok(head) => drop(heads.insert(ledger, head)),
                Err(bad) => {
                    unreadable.push(UnreadableRow {
                        ledger,
                        table: LakeTable::Ledgers,
                        why: bad.to_string(),
                    });
                }
            }
        }
        Self { heads, unreadable, leftovers: Vec::new() }
    }

    fn sort<R>(&mut self, table: LakeTable, rows: Vec<Stored<R>>) -> BTreeMap<LedgerSeq, Vec<R>> {
        let mut sorted = BTreeMap::new();
        let mut rows = rows.into_iter().peekable();
        while let Some(&Stored { ledger, mark: digest_prefix, .. }) = rows.peek() {
            let is_same = |next: &Stored<R>| (next.ledger, next.mark) == (ledger, digest_prefix);
            let run = std::iter::from_fn(|| rows.next_if(is_same));
            if self.heads.get(&ledger).is_none_or(|head| head.digest.prefix() != digest_prefix) {
                let rows = run.count() as u64;
                self.leftovers.push(Leftover { ledger, table, digest_prefix, rows });
                continue;
            }
            let own: &mut Vec<R> = sorted.entry(ledger).or_default();
            for stored in run {
                match stored.row {
                    Ok(row) => own.push(row),
                    Err(bad) => {
                        self.unreadable.push(UnreadableRow { ledger, table, why: bad.to_string() });
                    }
                }
            }
        }
        sorted
    }
}
