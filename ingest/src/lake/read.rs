use std::{collections::BTreeMap, fmt};

use futures::{Stream, StreamExt, TryStreamExt, future::try_join_all, stream};
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, RangeSet,
    lake::{LakeLedger, LakeTable, LedgerRow},
    project::{LedgerInput, Needs, Scope},
};

use super::{Count, Lake, Stored};
use crate::{Store, StoreError};

/// A read is repeated while a repair changes its ledgers under it.
const READ_ATTEMPTS: usize = 8;

/// The most ledgers in a window. Their `ledgers` rows, which size it, come to a few megabytes.
const MAX_WINDOW_LEDGERS: u32 = 5_000;

/// Stored rows that do not agree with their `ledgers` row, or that no ledger could have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub ledger: LedgerSeq,
    pub table: LakeTable,
    pub why: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ledger {}: the lake's {}: {}", self.ledger, self.table, self.why)
    }
}

/// Rows that belong to no `ledgers` row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leftover {
    pub ledger: LedgerSeq,
    pub table: LakeTable,
    pub digest_prefix: u64,
    pub rows: u64,
}

/// Everything stored in a range, as found and not yet held to anything.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Each readable `ledgers` row with the readable rows that belong to it.
    pub ledgers: Vec<LakeLedger>,
    pub unreadable: Vec<Damage>,
    /// Harmless where the ledger has no `ledgers` row: a write is under way or has crashed.
    pub leftovers: Vec<Leftover>,
}

/// The lake path's input to sources.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// The ledgers whose tables have as many rows as their `ledgers` row says.
    pub ledgers: Vec<LedgerInput>,
    pub damaged: Vec<Damage>,
}

impl Lake {
    /// Cuts ledgers into windows of about `max_rows` rows, each within one range of the set. No
    /// window is skipped for being absent, so pass only ranges that matter.
    pub fn windows(
        &self,
        ledgers: &RangeSet,
        max_rows: u64,
    ) -> impl Stream<Item = Result<LedgerRange, StoreError>> + Send + use<> {
        let all = Needs { operations: Scope::All, events: Scope::All, changes: Scope::All };
        self.windows_for(all, ledgers, max_rows)
    }

    /// As [`Self::windows`], counting only the tables that [`Self::inputs`] reads for `needs`.
    pub(crate) fn windows_for(
        &self,
        needs: Needs,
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
                let windows = cut_by_rows(chunk, &heads, &needed_tables(needs), max_rows);
                Ok(stream::iter(windows.into_iter().map(Ok)))
            }
        };
        stream::iter(chunks).then(cut).try_flatten()
    }

    /// Reads every row in a range.
    pub async fn read(&self, range: LedgerRange) -> Result<Contents, StoreError> {
        let store = self.store();
        let children = || async {
            futures::try_join!(
                store.transactions(range),
                store.operations(range, None),
                store.events(range, None),
                store.changes(range, None),
            )
        };
        let (heads, (transactions, operations, events, changes)) =
            self.read_unchanged(range, children).await?;

        let mut sorter = Sorter::new(heads);
        let mut transactions = sorter.sort(LakeTable::Transactions, transactions);
        let mut operations = sorter.sort(LakeTable::Operations, operations);
        let mut events = sorter.sort(LakeTable::ContractEvents, events);
        let mut changes = sorter.sort(LakeTable::EntryChanges, changes);
        let ledgers = sorter.heads.into_iter().map(|(ledger, head)| LakeLedger {
            head,
            transactions: transactions.remove(&ledger).unwrap_or_default(),
            operations: operations.remove(&ledger).unwrap_or_default(),
            events: events.remove(&ledger).unwrap_or_default(),
            changes: changes.remove(&ledger).unwrap_or_default(),
        });
        Ok(Contents {
            ledgers: ledgers.collect(),
            unreadable: sorter.damaged,
            leftovers: sorter.leftovers,
        })
    }

    /// Reads what sources need of a range, and holds it to the counts in the `ledgers` rows.
    pub async fn inputs(&self, range: LedgerRange, needs: Needs) -> Result<Inputs, StoreError> {
        let store = self.store();
        let tables = needed_tables(needs);
        let children = || async {
            let rows = futures::try_join!(
                store.successful_hashes(range),
                if_needed(needs.operations, store.operations(range, Some(needs))),
                if_needed(needs.events, store.events(range, Some(needs))),
                if_needed(needs.changes, store.changes(range, Some(needs))),
            )?;
            let counts = tables.iter().map(|table| store.counts(*table, range, needs));
            Ok((rows, try_join_all(counts).await?))
        };
        let (heads, ((hashes, operations, events, changes), counts)) =
            self.read_unchanged(range, children).await?;

        let mut sorter = Sorter::new(heads);
        sorter.counts = tables.into_iter().zip(counts).collect();
        let mut hashes = sorter.sort(LakeTable::Transactions, hashes);
        let mut operations = sorter.sort(LakeTable::Operations, operations);
        let mut events = sorter.sort(LakeTable::ContractEvents, events);
        let mut changes = sorter.sort(LakeTable::EntryChanges, changes);
        let damaged: RangeSet = sorter.damaged.iter().map(|damage| damage.ledger).collect();
        let whole = sorter.heads.into_iter().filter(|(ledger, _)| !damaged.contains(*ledger));
        let ledgers = whole.map(|(ledger, head)| {
            LedgerInput::new(
                head.link(),
                &hashes.remove(&ledger).unwrap_or_default(),
                operations.remove(&ledger).unwrap_or_default(),
                events.remove(&ledger).unwrap_or_default(),
                changes.remove(&ledger).unwrap_or_default(),
            )
        });
        Ok(Inputs { ledgers: ledgers.collect(), damaged: sorter.damaged })
    }

    /// The ledger that holds a transaction, by its outer or inner hash. Of several fee bumps of
    /// one transaction, the one that succeeded.
    pub async fn ledger_of(&self, tx_hash: Hash) -> Result<Option<LakeLedger>, StoreError> {
        let mut failed = None;
        for candidate in self.store.ledgers_with_hash(tx_hash.prefix()).await? {
            for ledger in self.read(LedgerRange::single(candidate)).await?.ledgers {
                match ledger.transaction(tx_hash).map(|tx| tx.successful) {
                    Some(true) => return Ok(Some(ledger)),
                    Some(false) => failed = failed.or(Some(ledger)),
                    None => {}
                }
            }
        }
        Ok(failed)
    }

    /// A repair deletes a `ledgers` row first and writes it last, so rows read between two equal
    /// sightings of it were not touched.
    async fn read_unchanged<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        range: LedgerRange,
        read: impl Fn() -> F,
    ) -> Result<(Vec<Stored<LedgerRow>>, T), StoreError> {
        let mut before = self.store.heads(range).await?;
        for _ in 0..READ_ATTEMPTS {
            let rows = read().await?;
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

fn cut_by_rows(
    chunk: LedgerRange,
    heads: &[Stored<LedgerRow>],
    tables: &[LakeTable],
    max_rows: u64,
) -> Vec<LedgerRange> {
    let (mut windows, mut rest, mut rows) = (Vec::new(), Some(chunk), 0);
    for head in heads.iter().filter_map(|head| head.row.as_ref().ok()) {
        rows += tables.iter().map(|table| head.row_count(*table)).sum::<u64>();
        if rows >= max_rows {
            windows.extend(rest.and_then(|rest| LedgerRange::new(rest.first(), head.ledger)));
            (rest, rows) = (chunk.after(head.ledger), 0);
        }
    }
    windows.extend(rest);
    windows
}

fn needed_tables(needs: Needs) -> Vec<LakeTable> {
    let scopes = [Scope::All, needs.operations, needs.events, needs.changes];
    let tables = LakeTable::CHILDREN.into_iter().zip(scopes);
    tables.filter(|(_, scope)| *scope != Scope::Nothing).map(|(table, _)| table).collect()
}

async fn if_needed<R>(
    scope: Scope,
    read: impl Future<Output = Result<Vec<R>, StoreError>>,
) -> Result<Vec<R>, StoreError> {
    if scope == Scope::Nothing { Ok(Vec::new()) } else { read.await }
}

/// Sorts rows under the `ledgers` rows that they belong to.
struct Sorter {
    heads: BTreeMap<LedgerSeq, LedgerRow>,
    /// For the tables whose rows are to be held to counts.
    counts: BTreeMap<LakeTable, Vec<Count>>,
    damaged: Vec<Damage>,
    leftovers: Vec<Leftover>,
}

impl Sorter {
    fn new(stored: Vec<Stored<LedgerRow>>) -> Self {
        let (mut heads, mut damaged) = (BTreeMap::new(), Vec::new());
        for Stored { ledger, row, .. } in stored {
            match row {
                Ok(head) => drop(heads.insert(ledger, head)),
                Err(bad) => {
                    damaged.push(Damage {
                        ledger,
                        table: LakeTable::Ledgers,
                        why: bad.to_string(),
                    });
                }
            }
        }
        Self { heads, counts: BTreeMap::new(), damaged, leftovers: Vec::new() }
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
                    Err(bad) => self.damaged.push(Damage { ledger, table, why: bad.to_string() }),
                }
            }
        }
        self.hold_to_counts(table, |ledger| sorted.get(&ledger).map_or(0, Vec::len) as u64);
        sorted
    }

    fn hold_to_counts(&mut self, table: LakeTable, read: impl Fn(LedgerSeq) -> u64) {
        let Some(counts) = self.counts.remove(&table) else { return };
        let counts: BTreeMap<_, _> =
            counts.iter().map(|it| ((it.ledger, it.digest_prefix), (it.all, it.needed))).collect();
        for (&ledger, head) in &self.heads {
            let (all, needed) =
                counts.get(&(ledger, head.digest.prefix())).copied().unwrap_or((0, 0));
            let expected = head.row_count(table);
            let why = if all != expected {
                format!("{all} rows where there should be {expected}")
            } else if read(ledger) != needed {
                format!("{} rows could be read of {needed}", read(ledger))
            } else {
                continue;
            };
            self.damaged.push(Damage { ledger, table, why });
        }
    }
}
