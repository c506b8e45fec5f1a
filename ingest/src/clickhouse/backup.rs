//! Which rows make a consistent copy of a lake that is being written.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, lake::LakeTable};
use ledgerproof_services::StoreError;

use super::{
    ClickHouseLake,
    index::range_values,
    store::{RANGES_PER_STATEMENT, any_of},
};
use crate::lake::{IndexTable, LakeKeep, LakeStore, Target};

impl ClickHouseLake {
    /// Each table, with the queries that read its part of the ledgers up to `newest`. Tables are
    /// listed in the order in which to read them and to restore them.
    pub async fn backup_queries(
        &self,
        newest: LedgerSeq,
    ) -> Result<Vec<(&'static str, Vec<String>)>, StoreError> {
        // A ledger that has its `ledgers` row is stored. One that gets it later is left out.
        let wanted = LedgerRange::single(LedgerSeq(0)).hull(LedgerRange::single(newest));
        let runs = self.find_runs(&wanted.into()).await?;
        let held: RangeSet = runs.iter().map(|run| run.ledgers).collect();
        // Likewise, a body or an entry that is added from now on is left out.
        let facts = self.facts().await?;
        let indexed = held.intersection(&facts.indexed);
        let whole = held.difference(&facts.index_only());
        let rows_of = |target: Target, ledgers: &RangeSet| {
            let table = target.name();
            let select =
                |ranges: &[LedgerRange]| format!("SELECT * FROM {table} WHERE {}", any_of(ranges));
            (table, Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT).map(select).collect())
        };
        let mut tables: Vec<(_, Vec<String>)> =
            Target::bodies().map(|target| rows_of(target, &whole)).collect();
        tables.extend(IndexTable::ALL.map(|table| rows_of(Target::Index(table), &indexed)));
        let mut index_ranges = Vec::new();
        for (keep, ledgers) in [
            (LakeKeep::All, indexed.intersection(&whole)),
            (LakeKeep::Index, indexed.difference(&whole)),
        ] {
            let select = |ranges: &[LedgerRange]| {
                format!("SELECT '{keep}' AS keep, * FROM {}", range_values(ranges))
            };
            index_ranges.extend(Vec::from(ledgers).chunks(RANGES_PER_STATEMENT).map(select));
        }
        tables.push(("index_ranges", index_ranges));
        tables.push(rows_of(Target::Rows(LakeTable::Ledgers), &held));
        let requested = format!(
            "SELECT first_ledger, toUInt32(least(last_ledger, {newest})) AS last_ledger \
             FROM requested_ranges WHERE first_ledger <= {newest}"
        );
        tables.push(("requested_ranges", vec![requested]));
        // Last, because retention raises the floor before it deletes.
        tables.push(("facts", vec!["SELECT * FROM facts".to_owned()]));
        Ok(tables)
    }
}
