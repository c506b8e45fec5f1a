//! Finds the events and entry changes that tell which code a contract ran.

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq,
    lake::{EntryChangeRow, EventRow, LakeTable},
    table::Row,
};
use ledgerproof_services::{Store, StoreError};

use super::{ClickHouseLake, row_binary};
use crate::lake::CodeLog;

type Result<T> = std::result::Result<T, StoreError>;

const IS_INSTANCE: &str = "hex(substring(key_xdr, 41, 4)) = '00000014'";
/// The expression of the index `by_new_code`, which is used only if it is repeated exactly.
const GIVEN_NEW_CODE: &str = "if(hex(substring(key_xdr, 41, 4)) = '00000014' \
    AND ifNull(substring(before_xdr, 61, 36), '') != ifNull(substring(after_xdr, 61, 36), ''), \
    ifNull(contract, ''), '')";
/// Likewise, that of `by_upgrade`.
const UPGRADED: &str = "if(topic = 'executable_update', ifNull(contract, ''), '')";

#[async_trait]
impl CodeLog for ClickHouseLake {
    async fn upgrades(&self, of: &[ContractId], range: LedgerRange) -> Result<Vec<EntryChangeRow>> {
        let filter = format!("{GIVEN_NEW_CODE} IN {}", list(of));
        self.rows_where(LakeTable::EntryChanges, range, &filter).await
    }

    async fn upgrade_events(&self, of: &[ContractId], range: LedgerRange) -> Result<Vec<EventRow>> {
        let filter = format!("{UPGRADED} IN {}", list(of));
        self.rows_where(LakeTable::ContractEvents, range, &filter).await
    }

    async fn instances(
        &self,
        of: &[ContractId],
        range: LedgerRange,
    ) -> Result<Vec<EntryChangeRow>> {
        let of = list(of);
        let any = "after_xdr IS NOT NULL LIMIT 1 BY contract";
        let filter = format!("contract IN {of} AND {IS_INSTANCE} AND {any}");
        self.rows_where(LakeTable::EntryChanges, range, &filter).await
    }

    async fn activity(
        &self,
        of: &[ContractId],
        range: LedgerRange,
    ) -> Result<Vec<(ContractId, LedgerRange)>> {
        let filter = format!("{} AND contract IN {}", between(range), list(of));
        let sql = format!(
            "SELECT assumeNotNull(contract), min(ledger), max(ledger) FROM ( \
                SELECT contract, ledger FROM contract_events WHERE {filter} UNION ALL \
                SELECT contract, ledger FROM ledger_entry_changes \
                WHERE {filter} AND stage = 'operation') \
             GROUP BY contract ORDER BY contract"
        );
        let read = |(contract, first, last): (String, u32, u32)| {
            contract.parse().ok().zip(LedgerRange::new(LedgerSeq(first), LedgerSeq(last)))
        };
        Ok(self.fetch(&sql).await?.into_iter().filter_map(read).collect())
    }
}

impl ClickHouseLake {
    /// Without FINAL, which would turn the index off. A second copy of a row does no harm here.
    async fn rows_where<R: Row + Send + 'static>(
        &self,
        table: LakeTable,
        range: LedgerRange,
        filter: &str,
    ) -> Result<Vec<R>> {
        let columns: Vec<_> = R::COLUMNS.iter().map(|column| column.name).collect();
        let columns = columns.join(", ");
        let range = between(range);
        let sql =
            format!("SELECT {columns}, digest_prefix FROM {table} WHERE {range} AND {filter}");
        let body = self.fetch_row_binary(&sql).await?;
        let rows = self.workers.run(move || row_binary::decode(&body)).await;
        let rows = rows.map_err(|error| StoreError::refused(Store::Lake, error))??;
        Ok(rows.into_iter().filter_map(|stored| stored.row.ok()).collect())
    }
}

fn between(range: LedgerRange) -> String {
    format!("ledger BETWEEN {} AND {}", range.first(), range.last())
}

fn list(contracts: &[ContractId]) -> String {
    let quoted: Vec<_> = contracts.iter().map(|contract| format!("'{contract}'")).collect();
    format!("({})", quoted.join(", "))
}
