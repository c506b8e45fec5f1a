//! Which rows make a consistent copy of a lake that is being written.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, lake::LakeTable};
use ledgerproof_services::StoreError;

use super::{
    ClickHouseLake,
    store::{RANGES_PER_STATEMENT, any_of},
};
use crate::lake::Target;

impl ClickHouseLake {
    /// Each table, with the queries that read its part of the ledgers up to `newest`. Tables are
    /// listed in the order in which to read them and to restore them.
    pub async fn backup_queries(
        &self,
        newest: LedgerSeq,
    ) -> Result<Vec<(&'static str, Vec<String>)>, StoreError> {
        // A ledger that has its `ledgers` row is whole. One that gets it later is left out.
        let wanted = LedgerRange::single(LedgerSeq(0)).hull(LedgerRange::single(newest));
        let runs = self.find_runs(&wanted.into()).await?;
        let held = Vec::from(runs.iter().map(|run| run.ledgers).collect::<RangeSet>());
        let of_held_ledgers = |target: Target| {
            let table = target.name();
            let select = |ranges| format!("SELECT * FROM {table} WHERE {}", any_of(ranges));
            (table, held.chunks(RANGES_PER_STATEMENT).map(select).collect())
        };
        let targets = Target::children().chain([Target::Rows(LakeTable::Ledgers)]);
        let mut tables: Vec<_> = targets.map(of_held_ledgers).collect();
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
