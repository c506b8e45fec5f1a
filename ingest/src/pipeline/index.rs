//! Indexing ledgers that are stored already: those of an earlier release, and those whose entries
//! are damaged.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{RangeSet, lake::LakeLedger};

use super::{FillReport, Pipeline};
use crate::{
    Error,
    lake::{IndexEntry, IndexTable, Lake, LakeKeep},
    reader::{LedgerReader, Ledgers},
};

/// Finding the entries that are too many scans a partition, so it waits until this many right ones
/// are gathered: about 2,000 busy ledgers, or 50 MB.
const ENTRIES_PER_SCAN: usize = 1_500_000;

impl Pipeline {
    /// Indexes the whole ledgers among these that an earlier release wrote, from their own rows.
    /// One that fails its digest is reported as damaged. If it is interrupted, the next call does
    /// what is left.
    pub async fn index_stored(&self, within: &RangeSet) -> Result<FillReport, Error> {
        let mut report = FillReport::default();
        let Some(lake) = self.lake() else { return Ok(report) };
        let facts = lake.facts().await?;
        let unindexed = within.within(facts.kept()).difference(&facts.indexed);
        // Read again, since a writer may have indexed and stored some meanwhile.
        let stored = lake.coverage(&unindexed).await?.held;
        let due = stored.difference(&lake.facts().await?.indexed);
        if due.is_empty() {
            return Ok(report);
        }
        tracing::info!("indexing ledgers {due:.5}, which an earlier release stored");
        self.progress.update(|progress| progress.planned = progress.done + due.len());
        let mut windows = self.reader().accepting_stale().stream(&due).await?;
        while let Some(window) = windows.try_next().await? {
            if self.stop.is_cancelled() {
                report.stopped_early = true;
                break;
            }
            for damaged in window.unavailable.iter().filter(|it| it.is_damaged()) {
                report.damaged.insert(damaged.ledgers);
                report.add_problem(format!("{damaged}, so it is not indexed"));
            }
            let (sequences, rows) = checked_rows(&window);
            lake.insert_entries(&rows).await?;
            lake.note_indexed(LakeKeep::All, &sequences, &lake.facts().await?).await?;
            self.progress.update(|progress| progress.done += sequences.len());
        }
        Ok(report)
    }

    /// Makes these stored ledgers' entries exactly what their checked rows give. Returns the
    /// ledgers that `reader` could give.
    pub async fn reindex(
        &self,
        reader: &LedgerReader,
        ledgers: &RangeSet,
    ) -> Result<RangeSet, Error> {
        let Some(lake) = self.lake() else { return Ok(RangeSet::new()) };
        let mut mended = RangeSet::new();
        let mut due = DueEntries::default();
        let mut windows = reader.stream(ledgers).await?;
        while let Some(window) = windows.try_next().await? {
            let (sequences, rows) = checked_rows(&window);
            lake.insert_entries(&rows).await?;
            mended.extend(sequences.ranges());
            due = self.options.workers.run(move || due.with(&rows)).await?;
            if due.entries.iter().map(BTreeSet::len).sum::<usize>() >= ENTRIES_PER_SCAN {
                take(&mut due).delete_others(lake).await?;
            }
        }
        due.delete_others(lake).await?;
        let facts = lake.facts().await?;
        let unnoted = mended.difference(&facts.indexed).intersection(&facts.index_only());
        lake.note_indexed(LakeKeep::Index, &unnoted, &facts).await?;
        Ok(mended)
    }
}

fn checked_rows(window: &Ledgers) -> (RangeSet, Vec<Arc<LakeLedger>>) {
    let rows: Vec<_> = window.checked.iter().map(|ledger| ledger.rows.clone()).collect();
    (rows.iter().map(|rows| rows.sequence()).collect(), rows)
}

/// Every entry that some ledgers should have.
#[derive(Default)]
struct DueEntries {
    ledgers: RangeSet,
    /// In the order of [`IndexTable::ALL`].
    entries: [BTreeSet<IndexEntry>; 2],
}

impl DueEntries {
    fn with(mut self, ledgers: &[Arc<LakeLedger>]) -> Self {
        self.ledgers = self.ledgers.union(&ledgers.iter().map(|it| it.sequence()).collect());
        for (table, entries) in IndexTable::ALL.into_iter().zip(&mut self.entries) {
            entries.extend(ledgers.iter().flat_map(|ledger| table.entries(ledger)));
        }
        self
    }

    async fn delete_others(self, lake: &Lake) -> Result<(), Error> {
        for (table, entries) in IndexTable::ALL.into_iter().zip(&self.entries) {
            lake.delete_other_entries(table, &self.ledgers, entries).await?;
        }
        Ok(())
    }
}
