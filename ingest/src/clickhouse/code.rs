//! Finds the ledgers that tell which code a contract ran.

use async_trait::async_trait;
use ledgerproof_core::{ContractId, Hash, LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_services::StoreError;

use super::ClickHouseLake;
use crate::lake::CodeLog;

type Result<T> = std::result::Result<T, StoreError>;

const IS_INSTANCE: &str = "hex(substring(key_xdr, 41, 4)) = '00000014'";
/// The expression of the index `by_new_code`, which is used only if it is repeated exactly.
const GIVEN_NEW_CODE: &str = "if(hex(substring(key_xdr, 41, 4)) = '00000014' \
    AND ifNull(substring(before_xdr, 61, 36), '') != ifNull(substring(after_xdr, 61, 36), ''), \
    ifNull(contract, ''), '')";
/// Likewise, that of `by_upgrade`.
const UPGRADED: &str = "if(topic = 'executable_update', ifNull(contract, ''), '')";
/// An upload's body is two tags, the code's length and the code.
const IS_UPLOAD: &str = "startsWith(body_xdr, unhex('0000001800000002'))";
const UPLOADED: &str =
    "substring(body_xdr, 13, reinterpretAsUInt32(reverse(substring(body_xdr, 9, 4))))";

#[async_trait]
impl CodeLog for ClickHouseLake {
    /// Without FINAL, which would turn the indexes off.
    async fn upgrades(&self, of: &[ContractId], range: LedgerRange) -> Result<RangeSet> {
        let of = list(of);
        let range = between(range);
        let mut ledgers = Vec::new();
        for (table, contract) in
            [("ledger_entry_changes", GIVEN_NEW_CODE), ("contract_events", UPGRADED)]
        {
            let sql =
                format!("SELECT DISTINCT ledger FROM {table} WHERE {range} AND {contract} IN {of}");
            ledgers.extend(self.fetch::<u32>(&sql).await?);
        }
        Ok(ledgers.into_iter().map(LedgerSeq).collect())
    }

    async fn instances(&self, of: &[ContractId], range: LedgerRange) -> Result<RangeSet> {
        let sql = format!(
            "SELECT min(ledger) FROM ledger_entry_changes WHERE {} AND contract IN {} \
             AND {IS_INSTANCE} AND after_xdr IS NOT NULL GROUP BY contract",
            between(range),
            list(of),
        );
        Ok(self.fetch(&sql).await?.into_iter().map(LedgerSeq).collect())
    }

    async fn uploads(&self, of: Hash, range: LedgerRange) -> Result<RangeSet> {
        let range = between(range);
        let hash = format!("unhex('{of}')");
        let entries = format!(
            "ledger_entry_changes PREWHERE {range} AND entry_type = 'contract_code' \
             WHERE substring(key_xdr, 5) = {hash} AND after_xdr IS NOT NULL"
        );
        let uploads = format!(
            "operations PREWHERE {range} AND {IS_UPLOAD} WHERE SHA256({UPLOADED}) = {hash}"
        );
        for rows in [entries, uploads] {
            let sql = format!("SELECT DISTINCT ledger FROM {rows} ORDER BY ledger LIMIT 4");
            let ledgers: RangeSet = self.fetch(&sql).await?.into_iter().map(LedgerSeq).collect();
            if !ledgers.is_empty() {
                return Ok(ledgers);
            }
        }
        Ok(RangeSet::new())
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

fn between(range: LedgerRange) -> String {
    format!("ledger BETWEEN {} AND {}", range.first(), range.last())
}

fn list(contracts: &[ContractId]) -> String {
    let quoted: Vec<_> = contracts.iter().map(|contract| format!("'{contract}'")).collect();
    format!("({})", quoted.join(", "))
}
