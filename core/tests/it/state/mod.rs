//! The bucket list: its order, its merge, and what entry changes must leave in it.

mod fold;
mod load;
mod merge;

use ledgerproof_core::{
    Limits,
    state::{ListKind, Merge, RecordError, Records},
};
use ledgerproof_fixtures::encode;
use stellar_xdr::{BucketEntry, LedgerEntry, LedgerEntryType};

/// A bucket in memory, which has whatever hash is wanted.
struct InMemory {
    rest: std::vec::IntoIter<Vec<u8>>,
    current: Option<Vec<u8>>,
}

impl InMemory {
    fn new(records: Vec<Vec<u8>>) -> Self {
        Self { rest: records.into_iter(), current: None }
    }

    fn of(records: &[BucketEntry]) -> Self {
        Self::new(records.iter().map(encode).collect())
    }
}

impl Records for InMemory {
    type Error = RecordError;

    fn next_record(&mut self) -> Result<Option<&[u8]>, RecordError> {
        self.current = self.rest.next();
        Ok(self.current.as_deref())
    }

    fn refuse(&self, fault: RecordError) -> RecordError {
        fault
    }
}

/// Each entry's XDR, and whether it is archived.
fn merged(
    buckets: impl IntoIterator<Item = (ListKind, InMemory)>,
) -> Result<Vec<(Vec<u8>, bool)>, RecordError> {
    let mut merge = Merge::new(buckets, &LedgerEntryType::VARIANTS, &Limits::default())?;
    let mut entries = Vec::new();
    while let Some(entry) = merge.next_entry()? {
        entries.push((entry.xdr.to_vec(), entry.archived));
    }
    Ok(entries)
}

fn live(entry: &LedgerEntry) -> BucketEntry {
    BucketEntry::Liveentry(entry.clone())
}

fn dead(entry: &LedgerEntry) -> BucketEntry {
    BucketEntry::Deadentry(entry.to_key())
}
