//! Digests of the stored rows, equal on any two honest deployments of one export.

mod rollups;

use std::pin::pin;

use futures::TryStreamExt;
use ledgerproof_core::{
    Hash, LedgerRange, RangeSet,
    lake::{LakeLedger, LedgerRow},
    served::ServedTable,
    table::Record,
};
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use self::rollups::digest_rollups;
use crate::{
    Error, Workers,
    lake::{IndexSum, Lake, SUMMED_LEDGERS},
    served::{Served, ServedState},
    state::StateHasher,
};

/// About 50 busy ledgers.
const LAKE_WINDOW_ROWS: u64 = 200_000;
/// A few megabytes of `ledgers` rows.
const HEADER_WINDOW_LEDGERS: u32 = 5_000;
const SERVED_WINDOW_LEDGERS: u32 = 250;

/// Bookkeeping, the dictionary of assets and disabled sources' rows are outside it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Digest {
    /// Over every cell of each whole ledger's rows; its `rows` counts ledgers. `None` without a lake.
    pub lake: Option<TableDigest>,
    /// Over each ledger's `ledgers` row and its entries, and so the same whatever the lake keeps.
    pub index: Option<TableDigest>,
    pub served: Vec<TableDigest>,
}

impl Digest {
    pub fn tables(&self) -> impl Iterator<Item = &TableDigest> {
        self.lake.iter().chain(&self.index).chain(&self.served)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableDigest {
    pub table: &'static str,
    pub rows: u64,
    pub digest: Hash,
}

/// Makes one table's digest from its rows, in the order of their key.
pub struct TableHasher {
    table: &'static str,
    rows: u64,
    hasher: Sha256,
}

impl TableHasher {
    pub(crate) fn new(table: &'static str) -> Self {
        Self { table, rows: 0, hasher: Sha256::new() }
    }

    pub fn lake() -> Self {
        Self::new("lake")
    }

    pub fn index() -> Self {
        Self::new("index")
    }

    fn add(&mut self, row: impl AsRef<[u8]>) {
        self.rows += 1;
        self.hasher.update(row);
    }

    /// A lake ledger counts as the digest of its rows, and the digest that is stored with them.
    pub fn add_ledger(&mut self, computed: Hash, stored: Hash) {
        self.add([computed.0, stored.0].as_flattened());
    }

    pub fn add_indexed(&mut self, head: LedgerRow, sums: [IndexSum; 2]) {
        let mut row = [head.digest.0, LakeLedger::new(head).digest().0].concat();
        row.extend(
            sums.iter().flat_map(|sum| [sum.entries, sum.checksum]).flat_map(u64::to_be_bytes),
        );
        self.add(row);
    }

    pub(crate) fn add_records(
        &mut self,
        records: &[Record],
        is_included: impl Fn(&Record) -> bool,
    ) {
        for record in records.iter().filter(|record| is_included(record)) {
            let values = record.fields().map(|(_, value)| value.to_string() + "\n");
            self.add(values.collect::<String>());
        }
    }

    pub fn finish(self) -> TableDigest {
        TableDigest {
            table: self.table,
            rows: self.rows,
            digest: Hash(self.hasher.finalize().into()),
        }
    }
}

/// Makes the digests of the served tables that are written by window. Add windows in order.
pub struct WindowHasher {
    links: TableHasher,
    tables: Vec<(ServedTable, TableHasher)>,
}

impl Default for WindowHasher {
    fn default() -> Self {
        let tables = ServedTable::ALL.iter().map(|&table| (table, TableHasher::new(table.name())));
        Self { links: TableHasher::new("ledgers"), tables: tables.collect() }
    }
}

impl WindowHasher {
    pub fn add_links(&mut self, links: &[Record]) {
        self.links.add_records(links, |_| true);
    }

    pub fn add_rows(&mut self, table: ServedTable, rows: &[Record], state: &ServedState) {
        if let Some((_, hasher)) = self.tables.iter_mut().find(|(it, _)| *it == table) {
            hasher.add_records(rows, |row| is_enabled(state, row));
        }
    }

    pub fn finish(self) -> Vec<TableDigest> {
        let tables = self.tables.into_iter().map(|(_, hasher)| hasher);
        [self.links].into_iter().chain(tables).map(TableHasher::finish).collect()
    }
}

fn is_enabled(state: &ServedState, row: &Record) -> bool {
    row.text("source").and_then(|source| state.sources.get(source)).is_none_or(|it| it.enabled)
}

pub(super) async fn compute(
    lake: Option<&Lake>,
    served: &Served,
    workers: &Workers,
    range: LedgerRange,
) -> Result<Digest, Error> {
    let lake = async {
        match lake {
            Some(lake) => {
                futures::try_join!(lake_digest(lake, workers, range), index_digest(lake, range))
                    .map(Some)
            }
            None => Ok(None),
        }
    };
    let (lake, mut tables) = futures::try_join!(lake, served_digest(served, range))?;
    tables.extend(state_digest(served, range).await?);
    let (lake, index) = lake.unzip();
    Ok(Digest { lake, index, served: tables })
}

/// Of the starting state, if its checkpoint is in the range or just before it.
async fn state_digest(served: &Served, range: LedgerRange) -> Result<Vec<TableDigest>, Error> {
    let Some(store) = served.store().starting_state() else { return Ok(Vec::new()) };
    while let Some(loaded) = store.loaded().await?.filter(|it| it.starts(range)) {
        let digests = StateHasher::of_stored(store, loaded.id).await?;
        // A newer load deletes the rows of this one.
        if store.loaded().await? == Some(loaded) {
            return Ok(digests);
        }
    }
    Ok(Vec::new())
}

async fn lake_digest(
    lake: &Lake,
    workers: &Workers,
    range: LedgerRange,
) -> Result<TableDigest, Error> {
    let windows = lake.windows(&lake.coverage(&range.into()).await?.held, LAKE_WINDOW_ROWS);
    let digests = windows.err_into::<Error>().map_ok(|window| async move {
        let ledgers = lake.read_unchecked(window).await?.ledgers;
        let digests = move || ledgers.iter().map(|it| (it.digest(), it.head.digest)).collect();
        Ok::<Vec<_>, Error>(workers.run(digests).await?)
    });
    let mut digests = pin!(digests.try_buffered(2));
    let mut hasher = TableHasher::lake();
    while let Some(window) = digests.try_next().await? {
        for (computed, stored) in window {
            hasher.add_ledger(computed, stored);
        }
    }
    Ok(hasher.finish())
}

async fn index_digest(lake: &Lake, range: LedgerRange) -> Result<TableDigest, Error> {
    let stored = lake.coverage(&range.into()).await?.headers();
    let mut hasher = TableHasher::index();
    for stretch in stored.span().into_iter().flat_map(|span| span.chunks(SUMMED_LEDGERS)) {
        let ledgers = stored.within(stretch);
        if ledgers.is_empty() {
            continue;
        }
        let sums = lake.index_sums(&ledgers).await?;
        for window in Vec::from(ledgers).into_iter().flat_map(|it| it.chunks(HEADER_WINDOW_LEDGERS))
        {
            for head in lake.read_headers(window).await?.index_only {
                let sums = sums.of(head.ledger);
                hasher.add_indexed(head, sums);
            }
        }
    }
    Ok(hasher.finish())
}

async fn served_digest(served: &Served, range: LedgerRange) -> Result<Vec<TableDigest>, Error> {
    let mut snapshot = served.store().snapshot().await?;
    let state = snapshot.state().await?;
    let mut windowed = WindowHasher::default();
    for window in windows(&state, range) {
        windowed.add_links(&snapshot.links(window).await?);
        for &table in ServedTable::ALL {
            if let Some(window) = window.intersection(state.facts.kept(table)) {
                windowed.add_rows(table, &snapshot.rows(table, window).await?, &state);
            }
        }
    }
    let mut contracts = TableHasher::new("contracts");
    for (source, _) in state.enabled() {
        let is_in_range = |record: &Record| record.ledger().is_none_or(|it| range.contains(it));
        contracts.add_records(&snapshot.contracts(source).await?, is_in_range);
    }
    let is_enabled = |row: &Record| is_enabled(&state, row);
    let rollups = digest_rollups(snapshot.as_mut(), &state, range, &is_enabled).await?;
    let others = [contracts].into_iter().chain(rollups).map(TableHasher::finish);
    Ok(windowed.finish().into_iter().chain(others).collect())
}

/// Covers all of `range`, ascending. What no source covers should be empty, and is read in one go.
fn windows(state: &ServedState, range: LedgerRange) -> Vec<LedgerRange> {
    let covered = state.covered_by_any().within(range);
    let mut windows = Vec::from(RangeSet::from(range).difference(&covered));
    windows.extend(covered.ranges().flat_map(|range| range.chunks(SERVED_WINDOW_LEDGERS)));
    windows.sort();
    windows
}
