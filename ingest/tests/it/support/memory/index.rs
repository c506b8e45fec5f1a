//! The memory lake's index.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::{LakeLedger, Roles},
};
use ledgerproof_ingest::lake::{IndexEntry, IndexSum, IndexTable, LakeKeep, MentionQuery, Order};

#[derive(Default)]
pub(super) struct MemoryIndex {
    entries: BTreeSet<(IndexTable, IndexEntry)>,
    /// By kind and first ledger.
    ranges: BTreeMap<(LakeKeep, LedgerSeq), LedgerRange>,
}

impl MemoryIndex {
    pub(super) fn insert(&mut self, table: IndexTable, ledger: &LakeLedger) {
        self.entries.extend(table.entries(ledger).into_iter().map(|entry| (table, entry)));
    }

    pub(super) fn delete(&mut self, table: IndexTable, goes: impl Fn(&IndexEntry) -> bool) {
        self.entries.retain(|(of, entry)| *of != table || !goes(entry));
    }

    pub(super) fn entries(&self, table: IndexTable) -> impl Iterator<Item = IndexEntry> {
        self.entries.iter().filter(move |(of, _)| *of == table).map(|(_, entry)| *entry)
    }

    pub(super) fn has_all(&self, table: IndexTable, entries: &[IndexEntry]) -> bool {
        entries.iter().all(|entry| self.entries.contains(&(table, *entry)))
    }

    pub(super) fn with_hash(&self, prefix: u64) -> Vec<LedgerSeq> {
        self.entries(IndexTable::Hashes)
            .filter(|it| it.prefix == prefix)
            .map(|it| it.ledger)
            .collect()
    }

    pub(super) fn mentioning(&self, query: &MentionQuery) -> Vec<LedgerSeq> {
        let is_wanted = |it: &IndexEntry| {
            it.prefix == query.address.prefix()
                && it.role & query.roles.bits() != 0
                && query.range.contains(it.ledger)
        };
        let entries = self.entries(IndexTable::Mentions).filter(is_wanted);
        let mut ledgers: Vec<_> = entries.map(|it| it.ledger).collect();
        ledgers.dedup();
        if query.order == Order::Descending {
            ledgers.reverse();
        }
        ledgers.truncate(query.limit as usize);
        ledgers
    }

    pub(super) fn with_emitters(&self, prefixes: &[u64]) -> RangeSet {
        let entries =
            self.entries(IndexTable::Mentions).filter(|it| it.role == Roles::EMITTER.bits());
        entries.filter(|it| prefixes.contains(&it.prefix)).map(|it| it.ledger).collect()
    }

    pub(super) fn sums(&self, table: IndexTable, within: &RangeSet) -> Vec<(LedgerSeq, IndexSum)> {
        let mut sums = BTreeMap::<_, IndexSum>::new();
        for entry in self.entries(table).filter(|it| within.contains(it.ledger)) {
            sums.entry(entry.ledger).or_default().add(entry.prefix, entry.role);
        }
        sums.into_iter().collect()
    }

    pub(super) fn ranges(&self) -> Vec<(LakeKeep, LedgerRange)> {
        self.ranges.iter().map(|((keep, _), range)| (*keep, *range)).collect()
    }

    pub(super) fn note_ranges(&mut self, keep: LakeKeep, ledgers: &RangeSet) {
        for range in ledgers.ranges() {
            let longest = self.ranges.entry((keep, range.first())).or_insert(range);
            *longest = longest.hull(range);
        }
    }

    pub(super) fn delete_ranges(&mut self, keep: LakeKeep, ranges: &[LedgerRange]) {
        self.ranges.retain(|(of, _), range| *of != keep || !ranges.contains(range));
    }
}
