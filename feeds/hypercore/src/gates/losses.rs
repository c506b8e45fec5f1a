//! What the tables are known to lack, by the files' checkpoints.

use std::collections::BTreeMap;

use ledgerproof_report::{Fault, Finding, Storage};

use crate::{Mode, Stream, Table, Warehouse, normalise::Runs, warehouse::FileCheckpoint};

const SEE_LETTERS: &str = "look the lines up in dead_letters";
const FILL: &str = "ingest files that have these heights, from an archive or another node";

/// The ingested files that are in the folder at hand, with the heights that each covers.
pub(crate) type PresentFiles = BTreeMap<(Table, String), Runs>;

#[derive(Default)]
pub(crate) struct Losses {
    /// Of the files at hand.
    pub(crate) present: Vec<Finding>,
    /// Of files that are gone, so that an old loss does not fail every later run.
    pub(crate) past: Vec<Finding>,
}

impl Warehouse {
    pub(crate) fn losses(&self, present: &PresentFiles) -> Losses {
        let mut losses = Losses::default();
        for table in Stream::ALL.map(Stream::table) {
            let files: Vec<_> =
                self.sources().filter(|it| it.0 == table).map(|it| (it.1, it.2)).collect();
            let runs_at_hand = |source: &str| present.get(&(table, source.to_owned()));
            let mut add = |source: &str, fault, message: String, mend| {
                let finding = Finding::new(Storage::Warehouse, table.name(), fault, message);
                let list = if runs_at_hand(source).is_some() {
                    &mut losses.present
                } else {
                    &mut losses.past
                };
                list.push(finding.in_row(source).mended_by(mend));
            };
            let mut runs = Vec::new();
            for (source, checkpoint) in &files {
                let is_followed = || files.iter().any(|(_, it)| it.after == checkpoint.cursor.tip);
                for (count, fault, what, mend) in lost_lines(checkpoint, is_followed) {
                    if count > 0 {
                        add(source, fault, format!("{what}: {count}"), mend);
                    }
                }
                let own = runs_at_hand(source).cloned().unwrap_or_else(|| checkpoint.cursor.runs());
                runs.extend(own.as_slice().iter().map(|run| (*run, *source)));
            }
            runs.sort_unstable();
            let at_hand = || runs.iter().filter(|it| runs_at_hand(it.1).is_some());
            for (first, last, next) in holes(&runs) {
                // Another node's file may come next, within a hole that the files at hand share.
                let spans_it = at_hand().any(|(run, _)| run.1 < first);
                let after = if spans_it { at_hand().find(|(run, _)| run.0 > last) } else { None };
                let source = after.map_or(next, |(_, source)| source);
                add(source, Fault::Missing, format!("no file has heights {first} to {last}"), FILL);
            }
        }
        losses
    }
}

fn lost_lines(
    checkpoint: &FileCheckpoint,
    is_followed: impl Fn() -> bool,
) -> [(u64, Fault, &'static str, &'static str); 4] {
    let cursor = &checkpoint.cursor;
    let broken = checkpoint.dead_letters.saturating_sub(cursor.torn_lines + cursor.differing_lines);
    let ends_torn = cursor.tip.is_some_and(|tip| tip.torn.is_some()) && !is_followed();
    let torn = cursor.lost_torn_lines + u64::from(ends_torn);
    [
        (broken, Fault::Unreadable, "lines that broke the contract, and gave no rows", SEE_LETTERS),
        (
            cursor.differing_lines,
            Fault::Different,
            "lines that differ from the stored copy of their block",
            SEE_LETTERS,
        ),
        (torn, Fault::Missing, "torn lines that the node did not write again", SEE_LETTERS),
        (cursor.unlisted_holes, Fault::Missing, "more holes than can be listed", FILL),
    ]
}

/// The first and last height of each hole between sorted runs, and the file that follows it.
fn holes<'a>(runs: &[((i64, i64), &'a str)]) -> Vec<(i64, i64, &'a str)> {
    let mut holes = Vec::new();
    let mut reached: Option<(i64, &str)> = None;
    for &((first, last), source) in runs {
        if let Some((end, before)) = reached {
            // Files outside a node's layout are excerpts, and claim nothing of what lies between them.
            let is_one_stream =
                before == source || [before, source].iter().all(|it| it.contains("/hourly/"));
            if is_one_stream
                && [before, source].iter().all(|it| Mode::of_source(it).has_hole(end, first))
            {
                holes.push((end + 1, first - 1, source));
            }
        }
        reached = reached.max(Some((last, source)));
    }
    holes
}
