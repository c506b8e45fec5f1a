use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq,
    lake::Link,
    registry::ContractRow,
    served::{Coverage, Fact, ServedRow, ServedTable},
};
use ledgerproof_ingest::Anchor;
use ledgerproof_ingest::served::{ServedFacts, ServedState, SourceState};

/// One source's rows by ledger, in the order of `(table, id)`.
pub(crate) type Rows = BTreeMap<LedgerSeq, Arc<Vec<ServedRow>>>;

/// The served tier at one moment. A copy shares whatever it does not change.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub(crate) facts: ServedFacts,
    pub(crate) sources: Arc<BTreeMap<String, SourceState>>,
    pub(crate) coverage: BTreeMap<String, Arc<Coverage>>,
    pub(crate) links: Arc<BTreeMap<LedgerSeq, Link>>,
    pub(super) anchors: Vec<Anchor>,
    pub(crate) rows: BTreeMap<String, Arc<Rows>>,
    pub(super) contracts: Arc<BTreeMap<(String, String), ContractRow>>,
}

impl Tables {
    pub(super) fn state(&self) -> ServedState {
        let coverage = self.coverage.iter().map(|(name, it)| (name.clone(), Coverage::clone(it)));
        let facts = self.facts.clone();
        let sources = BTreeMap::clone(&self.sources);
        ServedState { facts, sources, coverage: coverage.collect() }
    }

    pub(super) fn select(&self, table: ServedTable, range: LedgerRange) -> Vec<&ServedRow> {
        let ledgers = self.rows.values().flat_map(|rows| rows.range(range.first()..=range.last()));
        let mut rows: Vec<_> =
            ledgers.flat_map(|(_, rows)| rows.iter()).filter(|it| it.table() == table).collect();
        rows.sort_by_key(|it| (it.origin.ledger, &it.origin.id, &it.origin.source));
        rows
    }

    /// Each contract's earliest announcement.
    pub(crate) fn announcements(&self, source: &str) -> BTreeMap<ContractId, &ServedRow> {
        let ledgers = self.rows.get(source).into_iter().flat_map(|rows| rows.values());
        let mut earliest = BTreeMap::new();
        for row in ledgers.flat_map(|rows| rows.iter()) {
            if let Fact::Announcement(announcement) = &row.fact {
                earliest.entry(announcement.contract).or_insert(row);
            }
        }
        earliest
    }

    pub(super) fn rows_of(&mut self, source: &str) -> &mut Rows {
        Arc::make_mut(self.rows.entry(source.to_owned()).or_default())
    }

    /// Fails on a key that is taken.
    pub(super) fn insert(&mut self, row: &ServedRow) -> Result<(), String> {
        let rows = self.rows_of(&row.origin.source).entry(row.origin.ledger).or_default();
        let key = (row.table(), &row.origin.id);
        let Err(index) = rows.binary_search_by_key(&key, |it| (it.table(), &it.origin.id)) else {
            return Err(format!("duplicate key {key:?}"));
        };
        Arc::make_mut(rows).insert(index, row.clone());
        Ok(())
    }

    pub(super) fn delete_pruned(&mut self, floor: LedgerSeq) {
        let facts = ServedFacts { floor: self.facts.floor.min(Some(floor)), ..self.facts.clone() };
        let is_kept = |row: &ServedRow| facts.kept(row.table()).contains(row.origin.ledger);
        for rows in self.rows.values_mut().flat_map(|rows| Arc::make_mut(rows).values_mut()) {
            if !rows.iter().all(is_kept) {
                Arc::make_mut(rows).retain(is_kept);
            }
        }
    }
}
