//! What the tables already hold of some blocks, to compare another copy of them with.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

use arrow_array::RecordBatch;

use super::{JsonRow, Micros, Mode};

/// Half a minute of blocks, whose statuses take some 40 MB here.
const WINDOW_BLOCKS: i64 = 512;
/// A file that goes on within this many heights has written the whole of a block.
const NEAR_BLOCKS: i64 = 64;
/// The columns in which two nodes, or two runs of one, may differ for the same event.
const INCIDENTAL: [&str; 6] =
    ["local_time", "log_index", "source_file", "ingest_ts", "source_line", "unknown_keys_json"];

pub(crate) struct StoredBlocks {
    pub(crate) heights: RangeInclusive<i64>,
    blocks: BTreeMap<i64, StoredBlock>,
}

#[derive(Default)]
pub(super) struct StoredBlock {
    pub(super) time: Micros,
    /// Each event's digest, by `log_index`.
    pub(super) events: BTreeMap<i64, u128>,
    /// The lowest `log_index` of each digest.
    pub(super) indices: HashMap<u128, i64>,
    pub(super) parts: Vec<Part>,
    has_dead_lines: bool,
}

/// A row of `block_info`.
pub(super) struct Part {
    pub(super) source: String,
    pub(super) local_times: (Micros, Micros),
}

pub(super) fn event_digests(events: &RecordBatch) -> impl Iterator<Item = u128> {
    JsonRow::all(events).map(|row| row.without(&INCIDENTAL).digest())
}

impl StoredBlocks {
    pub(crate) fn starting_at(first: i64) -> Self {
        Self { heights: first..=first.saturating_add(WINDOW_BLOCKS - 1), blocks: BTreeMap::new() }
    }

    pub(crate) fn add_block_info(&mut self, batch: &RecordBatch) {
        for row in JsonRow::all(batch) {
            let time = |column| row.time(column).unwrap_or_default();
            let block =
                self.blocks.entry(row.integer("block_number").unwrap_or_default()).or_default();
            block.time = time("block_time");
            block.has_dead_lines |= row.integer("dead_line_count") > Some(0);
            block.parts.push(Part {
                source: row.text("source_file").unwrap_or_default().to_owned(),
                local_times: (time("first_local_time"), time("last_local_time")),
            });
        }
    }

    pub(crate) fn add_events(&mut self, batch: &RecordBatch) {
        for (row, digest) in JsonRow::all(batch).zip(event_digests(batch)) {
            let block = row.integer("block_number").and_then(|it| self.blocks.get_mut(&it));
            if let Some((block, index)) = block.zip(row.integer("log_index")) {
                block.events.insert(index, digest);
                let lowest = block.indices.entry(digest).or_insert(index);
                *lowest = index.min(*lowest);
            }
        }
    }

    /// The earliest and the latest `block_time`.
    pub(crate) fn times(&self) -> Option<(Micros, Micros)> {
        let times = || self.blocks.values().map(|block| block.time);
        times().min().zip(times().max())
    }

    pub(super) fn get(&self, number: i64) -> Option<&StoredBlock> {
        self.blocks.get(&number)
    }

    /// Whether a block is known to have no events beyond the stored ones.
    pub(super) fn is_whole(&self, number: i64) -> bool {
        let Some(block) = self.get(number).filter(|it| !it.has_dead_lines) else { return false };
        let near = self.blocks.range(number..=number.saturating_add(NEAR_BLOCKS)).skip(1);
        let later = near.flat_map(|(_, block)| &block.parts);
        block.parts.iter().any(|part| {
            Mode::of_source(&part.source) == Mode::ByBlock
                || later.clone().any(|it| it.source == part.source)
        })
    }
}

impl StoredBlock {
    /// The `log_index` after the last stored one.
    pub(super) fn end(&self) -> i64 {
        self.events.last_key_value().map_or(0, |(index, _)| index + 1)
    }
}
