//! The lake's statements.

use std::sync::{Arc, Once};

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet, Timestamp,
    lake::{
        EntryChangeRow, EventRow, LakeLedger, LakeTable, LedgerRow, OperationRow, TransactionRow,
    },
    table::Row,
};
use ledgerproof_services::{Connection, Store, StoreError, describe};

use super::{
    ClickHouseLake,
    index::{is_one_of, range_values},
    row_binary,
};
use crate::{
    Anchor,
    lake::{
        Count, Floor, IndexEntry, IndexSum, IndexTable, LakeFacts, LakeKeep, LakeStore,
        MentionQuery, Run, Stored, Target,
    },
};

type Result<T> = std::result::Result<T, StoreError>;

/// Keeps a statement well under the server's `max_query_size`.
pub(super) const RANGES_PER_STATEMENT: usize = 500;

#[async_trait]
impl LakeStore for ClickHouseLake {
    fn code_log(&self) -> Option<&dyn crate::lake::CodeLog> {
        Some(self)
    }

    async fn facts(&self) -> Result<LakeFacts> {
        let (facts, requested, indexed) = futures::try_join!(
            self.fetch::<(String, String)>(
                "SELECT name, value FROM facts WHERE name NOT IN ('anchor', 'run') \
                 ORDER BY noted_at, value"
            ),
            self.requests(),
            self.index_ranges(),
        )?;
        let values = |wanted| facts.iter().filter(move |(name, _)| name == wanted).map(|it| &it.1);
        let floor = |of| values(floor_name(of)).filter_map(|floor| floor.parse().ok()).max();
        let with_bodies = indexed.iter().filter(|(keep, _)| *keep == LakeKeep::All);
        Ok(LakeFacts {
            network: values("network").next().map(|it| Network::from_passphrase(it)),
            keep: values("keep").rev().find_map(|keep| keep.parse().ok()).unwrap_or_default(),
            floor: floor(Floor::Bodies).max(floor(Floor::Index)),
            index_floor: floor(Floor::Index),
            requested: requested.into(),
            with_bodies: with_bodies.map(|(_, range)| *range).collect(),
            indexed: indexed.iter().map(|(_, range)| *range).collect(),
        })
    }

    async fn note_network(&self, network: &Network) -> Result<()> {
        self.insert_fact("network", network.passphrase()).await
    }

    async fn note_keep(&self, keep: LakeKeep) -> Result<()> {
        self.insert_fact("keep", &keep.to_string()).await
    }

    async fn note_floor(&self, of: Floor, floor: LedgerSeq) -> Result<()> {
        self.insert_fact(floor_name(of), &floor.to_string()).await
    }

    async fn delete_floors_above(&self, of: Floor, floor: LedgerSeq) -> Result<()> {
        let filter = format!("name = '{}' AND toUInt32OrZero(value) > {floor}", floor_name(of));
        self.delete_where("facts", &filter).await
    }

    async fn anchors(&self, range: LedgerRange) -> Result<Vec<Anchor>> {
        let sql = format!("SELECT DISTINCT value FROM facts WHERE {}", anchors_in(range));
        let parse = |value: &String| {
            let (ledger, hash) = value.split_once(':')?;
            Some(Anchor { ledger: ledger.parse().ok()?, hash: hash.parse().ok()? })
        };
        let mut anchors: Vec<_> = self.fetch(&sql).await?.iter().filter_map(parse).collect();
        anchors.sort();
        Ok(anchors)
    }

    async fn note_anchor(&self, Anchor { ledger, hash }: Anchor) -> Result<()> {
        self.insert_fact("anchor", &format!("{ledger}:{hash}")).await
    }

    async fn delete_anchors(&self, range: LedgerRange) -> Result<()> {
        self.delete_where("facts", &anchors_in(range)).await
    }

    async fn note_requested(&self, ledgers: &RangeSet) -> Result<()> {
        for ranges in Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT) {
            let values = range_values(ranges);
            self.execute(&format!("INSERT INTO requested_ranges SELECT * FROM {values}")).await?;
        }
        Ok(())
    }

    async fn requests(&self) -> Result<Vec<LedgerRange>> {
        let sql = "SELECT first_ledger, max(last_ledger) FROM requested_ranges \
                   GROUP BY first_ledger ORDER BY first_ledger";
        let ranges = self.fetch(sql).await?.into_iter();
        Ok(ranges.filter_map(|(a, z)| LedgerRange::new(LedgerSeq(a), LedgerSeq(z))).collect())
    }

    async fn delete_requests(&self, requests: &[LedgerRange]) -> Result<()> {
        for requests in requests.chunks(RANGES_PER_STATEMENT) {
            self.delete_where("requested_ranges", &is_one_of(requests)).await?;
        }
        Ok(())
    }

    async fn runs(&self, within: &RangeSet) -> Result<Vec<Run>> {
        self.find_runs(within).await
    }

    async fn note_runs(&self) -> Result<()> {
        self.update_run_notes().await
    }

    async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        let since = format!("toUnixTimestamp64Milli(closed_at) >= {}", time.millis());
        let sql = format!("SELECT ledger FROM ledgers WHERE {since} ORDER BY ledger LIMIT 1");
        Ok(self.fetch(&sql).await?.pop().map(LedgerSeq))
    }

    async fn without_classic_events(&self, range: LedgerRange) -> Result<RangeSet> {
        let range = any_of(&[range]);
        let sql = format!("SELECT ledger FROM ledgers WHERE {range} AND NOT has_classic_events");
        Ok(self.fetch(&sql).await?.into_iter().map(LedgerSeq).collect())
    }

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()> {
        self.insert_rows(target, ledgers).await
    }

    async fn delete(&self, target: Target, ledgers: &RangeSet, except: &[u64]) -> Result<()> {
        if target == Target::Rows(LakeTable::Ledgers) {
            self.forget_runs(ledgers).await?;
        }
        let exception = if except.is_empty() {
            String::new()
        } else {
            format!("AND digest_prefix NOT IN {except:?}")
        };
        for ranges in Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT) {
            let filter = any_of(ranges);
            self.delete_where(target.name(), &format!("({filter}) {exception}")).await?;
        }
        Ok(())
    }

    async fn heads(&self, range: LedgerRange) -> Result<Vec<Stored<LedgerRow>>> {
        self.select(LakeTable::Ledgers, range).await
    }

    async fn transactions(&self, range: LedgerRange) -> Result<Vec<Stored<TransactionRow>>> {
        self.select(LakeTable::Transactions, range).await
    }

    async fn operations(&self, range: LedgerRange) -> Result<Vec<Stored<OperationRow>>> {
        self.select(LakeTable::Operations, range).await
    }

    async fn events(&self, range: LedgerRange) -> Result<Vec<Stored<EventRow>>> {
        self.select(LakeTable::ContractEvents, range).await
    }

    async fn changes(&self, range: LedgerRange) -> Result<Vec<Stored<EntryChangeRow>>> {
        self.select(LakeTable::EntryChanges, range).await
    }

    async fn counts(&self, table: LakeTable, range: LedgerRange) -> Result<Vec<Count>> {
        let range = any_of(&[range]);
        let sql = format!(
            "SELECT ledger, digest_prefix, count() FROM {table} FINAL \
             WHERE {range} GROUP BY ledger, digest_prefix ORDER BY ledger, digest_prefix"
        );
        let count = |(ledger, digest_prefix, rows)| Count {
            ledger: LedgerSeq(ledger),
            digest_prefix,
            rows,
        };
        Ok(self.fetch(&sql).await?.into_iter().map(count).collect())
    }

    async fn transaction_hashes(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>> {
        let range = any_of(&[range]);
        let sql = format!(
            "SELECT DISTINCT ledger, hash_prefix FROM transaction_hashes WHERE {range} \
             ORDER BY ledger, hash_prefix"
        );
        let pairs = self.fetch(&sql).await?.into_iter();
        Ok(pairs.map(|(ledger, prefix)| (LedgerSeq(ledger), prefix)).collect())
    }

    async fn bodies_with_hash(&self, prefix: u64, within: &RangeSet) -> Result<Vec<LedgerSeq>> {
        self.select_by_hash(Target::TransactionHashes, prefix, within).await
    }

    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>> {
        self.select_by_hash(Target::Index(IndexTable::Hashes), prefix, &LedgerRange::ALL.into())
            .await
    }

    async fn ledgers_mentioning(&self, query: &MentionQuery) -> Result<Vec<LedgerSeq>> {
        self.select_by_address(query).await
    }

    async fn ledgers_with_emitters(
        &self,
        prefixes: &[u64],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        self.select_by_emitters(prefixes, range).await
    }

    async fn index_ranges(&self) -> Result<Vec<(LakeKeep, LedgerRange)>> {
        self.select_index_ranges().await
    }

    async fn note_index_ranges(&self, keep: LakeKeep, ledgers: &RangeSet) -> Result<()> {
        for ranges in Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT) {
            let values = range_values(ranges);
            self.execute(&format!("INSERT INTO index_ranges SELECT '{keep}', * FROM {values}"))
                .await?;
        }
        Ok(())
    }

    async fn delete_index_ranges(&self, keep: LakeKeep, ranges: &[LedgerRange]) -> Result<()> {
        for ranges in ranges.chunks(RANGES_PER_STATEMENT) {
            let filter = format!("keep = '{keep}' AND ({})", is_one_of(ranges));
            self.delete_where("index_ranges", &filter).await?;
        }
        Ok(())
    }

    async fn index_sums(
        &self,
        of: IndexTable,
        within: &RangeSet,
    ) -> Result<Vec<(LedgerSeq, IndexSum)>> {
        self.select_sums(of, within).await
    }

    async fn index_entries(&self, of: IndexTable, within: &RangeSet) -> Result<Vec<IndexEntry>> {
        self.select_entries(of, within).await
    }

    async fn delete_entries(&self, of: IndexTable, entries: &[IndexEntry]) -> Result<()> {
        self.delete_listed(of, entries).await
    }
}

impl ClickHouseLake {
    /// The parts that ClickHouse set aside as broken, as after a power loss.
    pub async fn broken_parts(&self) -> Result<Vec<String>> {
        static WARN: Once = Once::new();
        let sql = "SELECT concat(table, '/', name) FROM system.detached_parts \
                   WHERE database = currentDatabase() AND reason LIKE 'broken%' ORDER BY 1 LIMIT 100";
        match self.fetch(sql).await {
            Err(error) if describe(&error).contains("ACCESS_DENIED") => {
                WARN.call_once(|| {
                    tracing::warn!("broken parts go unreported without the grant SELECT ON system.detached_parts");
                });
                Ok(Vec::new())
            }
            parts => parts,
        }
    }

    async fn insert_fact(&self, name: &str, value: &str) -> Result<()> {
        let value = Connection::literal(value);
        self.execute(&format!("INSERT INTO facts (name, value) SELECT '{name}', {value}")).await
    }

    /// Not a lightweight deletion: a hidden row of a higher version would still win a merge.
    pub(super) async fn delete_where(&self, table: &str, filter: &str) -> Result<()> {
        let table = match &self.session().await?.cluster {
            Some(cluster) => format!("{table}_local {}", cluster.on_cluster()),
            None => table.to_owned(),
        };
        let done = self.execute(&format!("ALTER TABLE {table} DELETE WHERE {filter}")).await;
        if matches!(done, Err(StoreError::Refused { .. } | StoreError::Busy { .. })) {
            self.clear_failed_mutations().await;
        }
        done
    }

    async fn select<R: Row + Send + 'static>(
        &self,
        table: LakeTable,
        range: LedgerRange,
    ) -> Result<Vec<Stored<R>>> {
        let columns = R::COLUMNS.iter().map(|column| column.name).collect::<Vec<_>>().join(", ");
        let (mark, order) = match table {
            LakeTable::Ledgers => ("toUnixTimestamp64Micro(ingested_at)", "ledger".to_owned()),
            _ => ("digest_prefix", format!("ledger, digest_prefix, {}", table.key().join(", "))),
        };
        let range = any_of(&[range]);
        let sql = format!(
            "SELECT {columns}, {mark} FROM {table} FINAL PREWHERE {range} ORDER BY {order}"
        );
        let body = self.fetch_row_binary(&sql).await?;
        let rows = self.workers.run(move || row_binary::decode(&body)).await;
        rows.map_err(|error| StoreError::refused(Store::Lake, error))?
    }
}

fn floor_name(of: Floor) -> &'static str {
    match of {
        Floor::Bodies => "body_floor",
        Floor::Index => "floor",
    }
}

/// An anchor is a row of `facts` whose value is `LEDGER:HASH`.
fn anchors_in(range: LedgerRange) -> String {
    let ledger = "toUInt32OrZero(splitByChar(':', value)[1])";
    format!("name = 'anchor' AND {ledger} BETWEEN {} AND {}", range.first(), range.last())
}

pub(super) fn any_of(ranges: &[LedgerRange]) -> String {
    let between =
        |range: &LedgerRange| format!("ledger BETWEEN {} AND {}", range.first(), range.last());
    ranges.iter().map(between).collect::<Vec<_>>().join(" OR ")
}
