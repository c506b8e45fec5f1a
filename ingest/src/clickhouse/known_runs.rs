//! Runs that a writer has found and noted in `facts`, so that finding them again reads no rows.
//!
//! A note counts only while its ledgers have as many rows as they had then, which the server
//! tells from its parts' metadata. So it shows a lost ledger at once, but not an edited cell.
//! `verify` reads every row that it vouches for.

use std::collections::BTreeMap;

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, lake::EXTRACTOR_VERSION};
use ledgerproof_services::StoreError;

use super::{ClickHouseLake, store::any_of};
use crate::lake::Run;

type Result<T> = std::result::Result<T, StoreError>;

/// As `ledgers` is partitioned.
const PARTITION_LEDGERS: u32 = 100_000;

/// Fewer ledgers than this are quicker to read than to look up.
pub(super) const MIN_NOTED_LEDGERS: u32 = 5_000;

/// A note's value is `FIRST:LAST:ROWS:FOLLOWS:EXTRACTOR`.
const NOTES: &str = "SELECT arrayMap(it -> toUInt32OrZero(it), splitByChar(':', value)) AS note, \
    noted_at FROM facts WHERE name = 'run'";

/// The longest run of one partition.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Note {
    ledgers: LedgerRange,
    /// More than the ledgers while some row has a copy that is not yet merged.
    rows: u64,
    /// The first ledger was seen to follow the one before it, in the previous partition.
    follows: bool,
}

/// By partition, its ledgers from first to last, and its rows.
type Partitions = BTreeMap<u32, (LedgerRange, u64)>;

impl ClickHouseLake {
    /// Ledgers that are held, are of this extractor, and follow the one before them.
    pub(super) async fn known_runs(&self) -> Result<RangeSet> {
        let notes = self.notes().await?;
        if notes.is_empty() {
            return Ok(RangeSet::new());
        }
        let partitions = self.partitions().await?;
        let mut known = RangeSet::new();
        for (partition, Note { ledgers, rows, follows }) in notes {
            let rows_now = match partitions.get(&partition) {
                Some(&(whole, rows)) if whole == ledgers => rows,
                Some(_) => self.count_heads(ledgers).await?,
                None => 0,
            };
            if rows_now == rows {
                known.extend(if follows { Some(ledgers) } else { ledgers.after(ledgers.first()) });
            }
        }
        Ok(known)
    }

    /// It reads only the ledgers that no note covers.
    pub(super) async fn update_run_notes(&self) -> Result<()> {
        // Counted first, so that a ledger which is deleted meanwhile voids its note.
        let partitions = self.partitions().await?;
        if partitions.values().all(|(_, rows)| *rows < MIN_NOTED_LEDGERS.into()) {
            return Ok(());
        }
        let linked = linked_runs(&self.find_runs(&LedgerRange::ALL.into()).await?);
        let old = self.notes().await?;
        let mut values = Vec::new();
        for (partition, (whole, rows)) in partitions {
            let parts = linked.iter().filter_map(|run| Some((run, run.intersection(whole)?)));
            let Some((run, ledgers)) = parts.max_by_key(|(_, part)| part.len()) else { continue };
            let rows = if ledgers == whole { rows.max(ledgers.len()) } else { ledgers.len() };
            let note = Note { ledgers, rows, follows: run.first() < ledgers.first() };
            if rows >= MIN_NOTED_LEDGERS.into() && old.get(&partition) != Some(&note) {
                let (first, last) = (ledgers.first(), ledgers.last());
                let follows = u8::from(note.follows);
                values.push(format!("{first}:{last}:{rows}:{follows}:{EXTRACTOR_VERSION}"));
            }
        }
        if values.is_empty() {
            return Ok(());
        }
        let values = values.join(" ");
        self.execute(&format!(
            "INSERT INTO facts (name, value) SELECT 'run', arrayJoin(splitByChar(' ', '{values}'))"
        ))
        .await
    }

    /// Call it before deleting `ledgers` rows: what replaces them may not link as they did.
    pub(super) async fn forget_runs(&self, ledgers: &RangeSet) -> Result<()> {
        let is_touched = |note: &Note| !ledgers.within(note.ledgers.with_neighbours()).is_empty();
        let notes = self.notes().await?.into_iter();
        let touched: Vec<_> = notes.filter(|(_, note)| is_touched(note)).map(|it| it.0).collect();
        if touched.is_empty() {
            return Ok(());
        }
        let partition =
            format!("intDiv(toUInt32OrZero(splitByChar(':', value)[1]), {PARTITION_LEDGERS})");
        self.delete_where("facts", &format!("name = 'run' AND {partition} IN {touched:?}")).await
    }

    /// Each partition's latest.
    async fn notes(&self) -> Result<BTreeMap<u32, Note>> {
        let sql = format!(
            "SELECT argMax(note, noted_at) FROM ({NOTES}) WHERE note[5] = {EXTRACTOR_VERSION} \
             GROUP BY intDiv(note[1], {PARTITION_LEDGERS})"
        );
        let parse = |numbers: Vec<u32>| {
            let [first, last, rows, follows, _] = numbers[..] else { return None };
            let ledgers = LedgerRange::new(LedgerSeq(first), LedgerSeq(last))?;
            let note = Note { ledgers, rows: rows.into(), follows: follows == 1 };
            Some((first / PARTITION_LEDGERS, note))
        };
        Ok(self.fetch(&sql).await?.into_iter().filter_map(parse).collect())
    }

    async fn partitions(&self) -> Result<Partitions> {
        let sql = format!(
            "SELECT min(ledger), max(ledger), count() FROM ledgers \
             GROUP BY intDiv(ledger, {PARTITION_LEDGERS})"
        );
        let partition = |(first, last, rows)| {
            let ledgers = LedgerRange::new(LedgerSeq(first), LedgerSeq(last))?;
            Some((first / PARTITION_LEDGERS, (ledgers, rows)))
        };
        Ok(self.fetch(&sql).await?.into_iter().filter_map(partition).collect())
    }

    async fn count_heads(&self, ledgers: LedgerRange) -> Result<u64> {
        let sql = format!("SELECT count() FROM ledgers WHERE {}", any_of(&[ledgers]));
        Ok(self.fetch(&sql).await?.pop().unwrap_or_default())
    }
}

/// This extractor's runs, joined wherever they touch with no broken link between them.
fn linked_runs(runs: &[Run]) -> Vec<LedgerRange> {
    let mut linked: Vec<LedgerRange> = Vec::new();
    for run in runs.iter().filter(|run| run.extractor_version == EXTRACTOR_VERSION) {
        match linked.last_mut() {
            Some(last)
                if !run.follows_broken_link
                    && last.with_neighbours().contains(run.ledgers.first()) =>
            {
                *last = last.hull(run.ledgers);
            }
            _ => linked.push(run.ledgers),
        }
    }
    linked
}
