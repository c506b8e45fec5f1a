//! The lake's statements.

use std::sync::Arc;

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet, Timestamp,
    lake::{
        EntryChangeRow, EventRow, LakeLedger, LakeTable, LedgerRow, OperationRow, TransactionRow,
    },
    table::Row,
};
use ledgerproof_services::{Connection, Store, StoreError};

use super::{ClickHouseLake, row_binary};
use crate::{
    Anchor,
    lake::{Count, LakeFacts, LakeStore, Run, Stored, Target},
};

type Result<T> = std::result::Result<T, StoreError>;

/// One statement finds the runs among about this many `ledgers` rows.
const ROWS_PER_RUNS_QUERY: u64 = 1_000_000;

/// Keeps a statement well under the server's `max_query_size`.
const RANGES_PER_STATEMENT: usize = 500;

#[async_trait]
impl LakeStore for ClickHouseLake {
    fn code_log(&self) -> Option<&dyn crate::lake::CodeLog> {
        Some(self)
    }

    async fn facts(&self) -> Result<LakeFacts> {
        let (noted, requested) = futures::try_join!(
            self.fetch::<(String, String)>(
                "SELECT name, value FROM facts WHERE name != 'anchor' ORDER BY noted_at, value"
            ),
            self.requests(),
        )?;
        let values = |wanted| noted.iter().filter(move |(name, _)| name == wanted).map(|it| &it.1);
        Ok(LakeFacts {
            network: values("network").next().map(|it| Network::from_passphrase(it)),
            floor: values("floor").filter_map(|floor| floor.parse().ok()).max(),
            requested: requested.into(),
        })
    }

    async fn note_network(&self, network: &Network) -> Result<()> {
        self.note("network", network.passphrase()).await
    }

    async fn note_floor(&self, floor: LedgerSeq) -> Result<()> {
        self.note("floor", &floor.to_string()).await
    }

    async fn delete_floors_above(&self, floor: LedgerSeq) -> Result<()> {
        self.delete_where("facts", &format!("name = 'floor' AND toUInt32OrZero(value) > {floor}"))
            .await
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
        self.note("anchor", &format!("{ledger}:{hash}")).await
    }

    async fn delete_anchors(&self, range: LedgerRange) -> Result<()> {
        self.delete_where("facts", &anchors_in(range)).await
    }

    async fn note_requested(&self, ledgers: &RangeSet) -> Result<()> {
        for ranges in Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT) {
            let pairs = ranges.iter().map(|range| format!("({}, {})", range.first(), range.last()));
            let pairs = pairs.collect::<Vec<_>>().join(", ");
            let values = format!("values('first_ledger UInt32, last_ledger UInt32', {pairs})");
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
        let no_longer = |request: &LedgerRange| {
            format!("(first_ledger = {} AND last_ledger <= {})", request.first(), request.last())
        };
        for requests in requests.chunks(RANGES_PER_STATEMENT) {
            let filter = requests.iter().map(no_longer).collect::<Vec<_>>().join(" OR ");
            self.delete_where("requested_ranges", &filter).await?;
        }
        Ok(())
    }

    async fn runs(&self, within: &RangeSet) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for ranges in Vec::from(within.clone()).chunks(RANGES_PER_STATEMENT) {
            let filter = any_of(ranges);
            for span in self.populated_spans(&filter).await? {
                runs.extend(self.runs_in(span, &filter).await?);
            }
        }
        Ok(runs)
    }

    async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        let since = format!("toUnixTimestamp64Milli(closed_at) >= {}", time.millis());
        let sql = format!("SELECT ledger FROM ledgers WHERE {since} ORDER BY ledger LIMIT 1");
        Ok(self.fetch(&sql).await?.pop().map(LedgerSeq))
    }

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()> {
        self.insert_rows(target, ledgers).await
    }

    async fn delete(&self, target: Target, ledgers: &RangeSet, except: &[u64]) -> Result<()> {
        let spared = if except.is_empty() {
            String::new()
        } else {
            format!("AND digest_prefix NOT IN {except:?}")
        };
        for ranges in Vec::from(ledgers.clone()).chunks(RANGES_PER_STATEMENT) {
            let (table, filter) = (target.name(), any_of(ranges));
            self.delete_where(table, &format!("({filter}) {spared}")).await?;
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

    async fn hash_index(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>> {
        let range = any_of(&[range]);
        let sql = format!(
            "SELECT DISTINCT ledger, hash_prefix FROM transaction_hashes WHERE {range} \
             ORDER BY ledger, hash_prefix"
        );
        let pairs = self.fetch(&sql).await?.into_iter();
        Ok(pairs.map(|(ledger, prefix)| (LedgerSeq(ledger), prefix)).collect())
    }

    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>> {
        let sql = format!(
            "SELECT DISTINCT ledger FROM transaction_hashes WHERE hash_prefix = {prefix} \
             ORDER BY ledger LIMIT 100"
        );
        Ok(self.fetch(&sql).await?.into_iter().map(LedgerSeq).collect())
    }
}

impl ClickHouseLake {
    /// The parts that ClickHouse set aside as broken, as after a power loss.
    pub async fn broken_parts(&self) -> Result<Vec<String>> {
        self.fetch(
            "SELECT concat(table, '/', name) FROM system.detached_parts \
             WHERE database = currentDatabase() AND reason LIKE 'broken%' ORDER BY 1 LIMIT 100",
        )
        .await
    }

    async fn note(&self, name: &str, value: &str) -> Result<()> {
        let value = Connection::literal(value);
        self.execute(&format!("INSERT INTO facts (name, value) SELECT '{name}', {value}")).await
    }

    /// Not a lightweight deletion: a hidden row of a higher version would still win a merge.
    async fn delete_where(&self, table: &str, filter: &str) -> Result<()> {
        let cluster = self.session().await?.cluster.as_ref();
        let table = cluster.map_or_else(|| table.to_owned(), |cluster| cluster.alterable(table));
        let done = self.execute(&format!("ALTER TABLE {table} DELETE WHERE {filter}")).await;
        if matches!(done, Err(StoreError::Refused { .. } | StoreError::Busy { .. })) {
            self.clear_failed_mutations().await;
        }
        done
    }

    /// Spans that hold all the `ledgers` rows that pass a filter, and a bounded number each.
    async fn populated_spans(&self, filter: &str) -> Result<Vec<LedgerRange>> {
        let sql = format!(
            "SELECT min(ledger) AS first, max(ledger), count() FROM ledgers WHERE {filter} \
             GROUP BY intDiv(ledger, 100000) ORDER BY first"
        );
        let mut spans: Vec<(LedgerRange, u64)> = Vec::new();
        for (first, last, count) in self.fetch::<(u32, u32, u64)>(&sql).await? {
            let part =
                LedgerRange::single(LedgerSeq(first)).hull(LedgerRange::single(LedgerSeq(last)));
            match spans.last_mut() {
                Some((span, rows)) if *rows < ROWS_PER_RUNS_QUERY => {
                    (*span, *rows) = (span.hull(part), *rows + count);
                }
                _ => spans.push((part, count)),
            }
        }
        Ok(spans.into_iter().map(|(span, _)| span).collect())
    }

    async fn runs_in(&self, span: LedgerRange, filter: &str) -> Result<Vec<Run>> {
        let (around, span) = (any_of(&[span.with_neighbours()]), any_of(&[span]));
        let sql = format!(
            "SELECT min(ledger) AS first, max(ledger), any(extractor_version), max(broken) FROM ( \
                SELECT *, sum(starts) OVER (ORDER BY ledger ROWS UNBOUNDED PRECEDING) AS run FROM ( \
                    SELECT ledger, extractor_version, \
                        lagInFrame(toInt64(ledger), 1, toInt64(-2)) OVER pair + 1 = ledger AS follows, \
                        follows AND lagInFrame(hash) OVER pair != previous_hash AS broken, \
                        NOT follows OR broken \
                            OR lagInFrame(extractor_version) OVER pair != extractor_version AS starts \
                    FROM ledgers FINAL WHERE {around} AND ({filter}) \
                    WINDOW pair AS (ORDER BY ledger ROWS 1 PRECEDING))) \
             WHERE {span} GROUP BY run ORDER BY first"
        );
        let run = |(first, last, extractor_version, follows_broken_link)| {
            let ledgers = LedgerRange::new(LedgerSeq(first), LedgerSeq(last))?;
            Some(Run { ledgers, extractor_version, follows_broken_link })
        };
        Ok(self.fetch(&sql).await?.into_iter().filter_map(run).collect())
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

/// An anchor is a row of `facts` whose value is `LEDGER:HASH`.
fn anchors_in(range: LedgerRange) -> String {
    let ledger = "toUInt32OrZero(splitByChar(':', value)[1])";
    format!("name = 'anchor' AND {ledger} BETWEEN {} AND {}", range.first(), range.last())
}

fn any_of(ranges: &[LedgerRange]) -> String {
    let between =
        |range: &LedgerRange| format!("ledger BETWEEN {} AND {}", range.first(), range.last());
    ranges.iter().map(between).collect::<Vec<_>>().join(" OR ")
}
