//! The index's statements.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, lake::Roles};
use ledgerproof_services::{Connection, StoreError};

use super::{
    ClickHouseLake,
    store::{RANGES_PER_STATEMENT, any_of},
};
use crate::lake::{IndexEntry, IndexSum, IndexTable, LakeKeep, MentionQuery, Order, Target};

type Result<T> = std::result::Result<T, StoreError>;

/// Keeps a statement well under the server's `max_query_size`.
const ENTRIES_PER_STATEMENT: usize = 4_000;

/// A lookup reads about one granule of each part. Larger blocks, more threads and a separate step
/// for the filter would each cost more than that read.
const LOOKUP_SETTINGS: [(&str, &str); 3] =
    [("max_block_size", "2048"), ("max_threads", "1"), ("optimize_move_to_prewhere", "0")];

/// An entry's prefix and role, as a table has them.
fn prefix_and_role(table: IndexTable) -> (&'static str, &'static str) {
    match table {
        IndexTable::Hashes => ("hash_prefix", "toUInt8(0)"),
        IndexTable::Mentions => ("address_prefix", "role"),
    }
}

/// Filters that together pass these ledgers, ascending.
fn filters(ledgers: &RangeSet) -> Vec<String> {
    Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT).map(any_of).collect()
}

/// A table of `first_ledger` and `last_ledger`.
pub(super) fn range_values(ranges: &[LedgerRange]) -> String {
    let pairs = ranges.iter().map(|range| format!("({}, {})", range.first(), range.last()));
    let pairs = pairs.collect::<Vec<_>>().join(", ");
    format!("values('first_ledger UInt32, last_ledger UInt32', {pairs})")
}

/// Passes the rows of these ranges, but none that has grown longer.
pub(super) fn is_one_of(ranges: &[LedgerRange]) -> String {
    let is_within = |range: &LedgerRange| {
        format!("(first_ledger = {} AND last_ledger <= {})", range.first(), range.last())
    };
    ranges.iter().map(is_within).collect::<Vec<_>>().join(" OR ")
}

impl ClickHouseLake {
    pub(super) async fn select_index_ranges(&self) -> Result<Vec<(LakeKeep, LedgerRange)>> {
        let sql = "SELECT keep, first_ledger, max(last_ledger) FROM index_ranges \
                   GROUP BY keep, first_ledger ORDER BY keep, first_ledger";
        let parse = |(keep, first, last): (String, u32, u32)| {
            keep.parse().ok().zip(LedgerRange::new(LedgerSeq(first), LedgerSeq(last)))
        };
        Ok(self.fetch(sql).await?.into_iter().filter_map(parse).collect())
    }

    /// The ledgers under a prefix in `index_hashes` or `transaction_hashes`.
    pub(super) async fn select_by_hash(
        &self,
        target: Target,
        prefix: u64,
        within: &RangeSet,
    ) -> Result<Vec<LedgerSeq>> {
        let connection = match target {
            Target::Index(_) => self.lookup_connection().await?,
            _ => self.connection().await?.clone(),
        };
        let table = target.name();
        let mut ledgers = Vec::new();
        for filter in filters(within) {
            let sql = format!(
                "SELECT DISTINCT ledger FROM {table} WHERE hash_prefix = {prefix} AND ({filter}) \
                 ORDER BY ledger LIMIT 100"
            );
            ledgers.extend(connection.fetch(&sql).await?.into_iter().map(LedgerSeq));
        }
        Ok(ledgers)
    }

    /// It reads in the order of the table's key, and so stops at the limit.
    pub(super) async fn select_by_address(&self, query: &MentionQuery) -> Result<Vec<LedgerSeq>> {
        let MentionQuery { address, roles, range, order, limit } = query;
        let order = match order {
            Order::Ascending => "ASC",
            Order::Descending => "DESC",
        };
        let sql = format!(
            "SELECT DISTINCT ledger FROM index_mentions WHERE address_prefix = {} AND {} \
             AND bitAnd(role, {}) != 0 ORDER BY ledger {order} LIMIT {limit}",
            address.prefix(),
            any_of(&[*range]),
            roles.bits(),
        );
        Ok(self.lookup_connection().await?.fetch(&sql).await?.into_iter().map(LedgerSeq).collect())
    }

    pub(super) async fn select_by_emitters(
        &self,
        prefixes: &[u64],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        let mut ledgers = RangeSet::new();
        for prefixes in prefixes.chunks(ENTRIES_PER_STATEMENT) {
            let sql = format!(
                "SELECT DISTINCT ledger FROM index_mentions WHERE address_prefix IN {prefixes:?} \
                 AND {} AND role = {}",
                any_of(&[range]),
                Roles::EMITTER.bits(),
            );
            let found = self.lookup_connection().await?.fetch(&sql).await?;
            ledgers.extend(found.into_iter().map(|ledger| LedgerRange::single(LedgerSeq(ledger))));
        }
        Ok(ledgers)
    }

    async fn lookup_connection(&self) -> Result<Connection> {
        let connection = self.connection().await?.clone();
        Ok(LOOKUP_SETTINGS
            .iter()
            .fold(connection, |it, (name, value)| it.with_setting(name, value)))
    }

    pub(super) async fn select_sums(
        &self,
        table: IndexTable,
        ledgers: &RangeSet,
    ) -> Result<Vec<(LedgerSeq, IndexSum)>> {
        let (prefix, role) = prefix_and_role(table);
        let table = table.name();
        let mut sums = Vec::new();
        for filter in filters(ledgers) {
            let sql = format!(
                "SELECT ledger, count(), sum({prefix} * (2 * {role} + 1)) FROM {table} FINAL \
                 PREWHERE {filter} GROUP BY ledger ORDER BY ledger"
            );
            let sum =
                |(ledger, entries, checksum)| (LedgerSeq(ledger), IndexSum { entries, checksum });
            sums.extend(self.fetch(&sql).await?.into_iter().map(sum));
        }
        Ok(sums)
    }

    pub(super) async fn select_entries(
        &self,
        table: IndexTable,
        ledgers: &RangeSet,
    ) -> Result<Vec<IndexEntry>> {
        let (prefix, role) = prefix_and_role(table);
        let table = table.name();
        let mut entries = Vec::new();
        for filter in filters(ledgers) {
            let sql = format!(
                "SELECT DISTINCT ledger, {prefix}, {role} FROM {table} WHERE {filter} ORDER BY ALL"
            );
            let entry =
                |(ledger, prefix, role)| IndexEntry { ledger: LedgerSeq(ledger), prefix, role };
            entries.extend(self.fetch(&sql).await?.into_iter().map(entry));
        }
        Ok(entries)
    }

    pub(super) async fn delete_listed(&self, table: IndexTable, all: &[IndexEntry]) -> Result<()> {
        let (prefix, role) = prefix_and_role(table);
        for entries in all.chunks(ENTRIES_PER_STATEMENT) {
            let tuple = |it: &IndexEntry| format!("({}, {}, {})", it.prefix, it.ledger, it.role);
            let tuples = entries.iter().map(tuple).collect::<Vec<_>>().join(", ");
            let filter = format!("({prefix}, ledger, {role}) IN ({tuples})");
            self.delete_where(table.name(), &filter).await?;
        }
        Ok(())
    }
}
