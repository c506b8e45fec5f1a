//! Finds the runs of consecutive, linked ledgers.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, lake::EXTRACTOR_VERSION};
use ledgerproof_services::StoreError;

use super::{
    ClickHouseLake,
    known_runs::MIN_NOTED_LEDGERS,
    store::{RANGES_PER_STATEMENT, any_of},
};
use crate::lake::Run;

type Result<T> = std::result::Result<T, StoreError>;

/// One statement finds the runs among about this many `ledgers` rows.
const ROWS_PER_RUNS_QUERY: u64 = 1_000_000;

impl ClickHouseLake {
    pub(super) async fn find_runs(&self, within: &RangeSet) -> Result<Vec<Run>> {
        let is_long = within.len() >= MIN_NOTED_LEDGERS.into();
        let known = if is_long { self.known_runs().await? } else { RangeSet::new() };
        let noted = |ledgers| Run {
            ledgers,
            extractor_version: EXTRACTOR_VERSION,
            follows_broken_link: false,
        };
        let mut runs: Vec<_> = known.intersection(within).ranges().map(noted).collect();

        // A ledger's link is checked against its neighbour, though that may be known.
        let unknown = within.difference(&known);
        let read: RangeSet = unknown.ranges().map(LedgerRange::with_neighbours).collect();
        for ranges in Vec::from(read.intersection(within)).chunks(RANGES_PER_STATEMENT) {
            let filter = any_of(ranges);
            for span in self.populated_spans(&filter).await? {
                for run in self.runs_in(span, &filter).await? {
                    let parts = Vec::from(unknown.within(run.ledgers));
                    runs.extend(parts.into_iter().map(|ledgers| {
                        let is_start = ledgers.first() == run.ledgers.first();
                        let follows_broken_link = is_start && run.follows_broken_link;
                        Run { ledgers, follows_broken_link, ..run }
                    }));
                }
            }
        }
        runs.sort_by_key(|run| run.ledgers);
        Ok(runs)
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
                    *span = span.hull(part);
                    *rows += count;
                }
                _ => spans.push((part, count)),
            }
        }
        Ok(spans.into_iter().map(|(span, _)| span).collect())
    }

    async fn runs_in(&self, span: LedgerRange, filter: &str) -> Result<Vec<Run>> {
        let around = any_of(&[span.with_neighbours()]);
        let span = any_of(&[span]);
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
}
