//! A starting state's rows, a batch at a time: as a checkpoint gives them, and as they are stored.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Hash, LedgerSeq, Network,
    project::LoadedChildren,
    state::{LoadScope, LoadedRow, LoadedTable, Loader, StateEntry},
    table::Record,
};
use ledgerproof_services::StoreError;

use super::{Checkpoint, Entries, StateError, StateStore, spool::Spool};
use crate::{Error, TableDigest, TableHasher, Workers};

/// A batch ends at either of these. It is one transaction.
const BATCH_ROWS: usize = 20_000;
const BATCH_BYTES: usize = 8 << 20;

/// The rows of a checkpoint whose buckets have all been hashed.
pub struct CheckpointRows {
    ledger: LedgerSeq,
    workers: Workers,
    /// Away while a worker has it.
    maker: Option<Box<RowMaker>>,
}

struct RowMaker {
    entries: Entries,
    loader: Loader,
    hasher: StateHasher,
}

impl CheckpointRows {
    pub async fn read(
        checkpoint: &Checkpoint,
        scope: &LoadScope,
        network: &Network,
    ) -> Result<Self, Error> {
        let loader = Loader::new(scope, network, &checkpoint.limits)?;
        let select = |(loader, spool): &mut (Loader, Spool), entry: StateEntry| {
            if loader.selects(entry)? { spool.push(entry) } else { Ok(()) }
        };
        let selection = (loader, Spool::new()?);
        let (loader, spool) = checkpoint.scan(Loader::ENTRY_TYPES, selection, select).await?;
        let maker =
            RowMaker { entries: spool.into_entries()?, loader, hasher: StateHasher::default() };
        let workers = checkpoint.workers.clone();
        Ok(Self { ledger: checkpoint.ledger(), workers, maker: Some(maker.into()) })
    }

    /// Empty at the end.
    pub async fn next_batch(&mut self) -> Result<Vec<LoadedRow>, Error> {
        let mut maker = self.take_maker()?;
        let (rows, maker) = self.workers.run(move || (maker.next_batch(), maker)).await?;
        self.maker = Some(maker);
        Ok(rows?)
    }

    /// The digests of the rows that were given, and by source what its settings gain.
    pub fn finish(mut self) -> Result<(Vec<TableDigest>, BTreeMap<String, LoadedChildren>), Error> {
        let RowMaker { loader, hasher, .. } = *self.take_maker()?;
        Ok((hasher.finish(), loader.children(self.ledger)))
    }

    fn take_maker(&mut self) -> Result<Box<RowMaker>, Error> {
        self.maker.take().ok_or_else(|| Error::Worker("a batch of rows was abandoned".into()))
    }
}

impl RowMaker {
    fn next_batch(&mut self) -> Result<Vec<LoadedRow>, StateError> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while rows.len() < BATCH_ROWS && (bytes < BATCH_BYTES || rows.is_empty()) {
            if let Some(entry) = self.entries.next_entry()? {
                bytes += entry.xdr.len();
                self.loader.add(entry, &mut rows)?;
            } else if let Some(sum) = self.loader.next_sum() {
                rows.push(sum);
            } else {
                break;
            }
        }
        for row in &rows {
            self.hasher.add(row.table(), &row.record());
        }
        Ok(rows)
    }
}

/// One table of one load.
pub struct StoredRows<'a> {
    store: &'a dyn StateStore,
    load: i64,
    table: LoadedTable,
    page: std::vec::IntoIter<(i64, Record)>,
    after: i64,
}

impl<'a> StoredRows<'a> {
    pub fn new(store: &'a dyn StateStore, load: i64, table: LoadedTable) -> Self {
        Self { store, load, table, page: Vec::new().into_iter(), after: i64::MIN }
    }

    pub async fn next_row(&mut self) -> Result<Option<Record>, StoreError> {
        if self.page.len() == 0 {
            self.page = self.store.rows_after(self.load, self.table, self.after).await?.into_iter();
        }
        let Some((position, row)) = self.page.next() else { return Ok(None) };
        self.after = position;
        Ok(Some(row))
    }
}

/// Makes the digests of a starting state's tables.
pub struct StateHasher(BTreeMap<LoadedTable, TableHasher>);

impl Default for StateHasher {
    fn default() -> Self {
        Self(LoadedTable::ALL.iter().map(|&it| (it, TableHasher::new(it.name()))).collect())
    }
}

impl StateHasher {
    /// Computed from the rows as they are stored.
    pub async fn of_stored(
        store: &dyn StateStore,
        load: i64,
    ) -> Result<Vec<TableDigest>, StoreError> {
        let mut hasher = Self::default();
        for &table in LoadedTable::ALL {
            let mut rows = StoredRows::new(store, load, table);
            while let Some(row) = rows.next_row().await? {
                hasher.add(table, &row);
            }
        }
        Ok(hasher.finish())
    }

    fn add(&mut self, table: LoadedTable, row: &Record) {
        if let Some(hasher) = self.0.get_mut(&table) {
            hasher.add_records(std::slice::from_ref(row), |_| true);
        }
    }

    fn finish(self) -> Vec<TableDigest> {
        self.0.into_values().map(TableHasher::finish).collect()
    }
}

pub(super) fn by_table(digests: &[TableDigest]) -> BTreeMap<String, Hash> {
    digests.iter().map(|it| (it.table.to_owned(), it.digest)).collect()
}
