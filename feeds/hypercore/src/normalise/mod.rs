//! The pure half: a node's lines in, Arrow batches out. No I/O, clock or threads.

mod blocks;
mod column;
mod copies;
mod copy_filter;
mod cursor;
mod event;
mod line;
mod render;
mod runs;
mod scalar;
mod scan;
mod step;
mod stored;
mod torn;
mod unknown;
mod violation;

use std::mem;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;

pub(crate) use self::{
    blocks::{Jump, JumpKind, Tip},
    copies::{CopyPolicy, DIFFERS},
    cursor::NormaliserState,
    render::JsonRow,
    runs::{MAX_EMPTY_BLOCKS, Runs},
    scalar::Micros,
    stored::StoredBlocks,
    unknown::KeyCounts,
};
use self::{column::NamedRows, copy_filter::CopyFilter, line::EventRows, step::Step};
use crate::contract::{Stream, Table};

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// How a node groups events into lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// `--batch-by-block`: a line is a whole block.
    ByBlock,
    /// `--stream-with-block-info`: a block may go on in the next line.
    Streaming,
}

/// What some lines became.
#[derive(Debug)]
pub struct Rows {
    pub events: RecordBatch,
    /// The blocks that these lines completed.
    pub block_info: RecordBatch,
    pub dead_letters: RecordBatch,
    /// Lines that were not blank.
    pub(crate) lines: u64,
    pub(crate) jumps: Vec<Jump>,
    pub(crate) unknown_keys: KeyCounts,
    /// The lowest and highest block that gained rows.
    pub(crate) heights: Option<(i64, i64)>,
    /// Lines that were left out as copies, of events that the tables do not hold.
    pub(crate) unstored_copy_lines: Vec<i64>,
    /// Reading stopped at a line of this block, and goes on once [`StoredBlocks`] are supplied.
    pub(crate) wanted_block: Option<i64>,
}

/// Turns one file's lines into rows of the contract.
pub struct Normaliser {
    table: Table,
    mode: Mode,
    source_file: String,
    cursor: NormaliserState,
    events: EventRows,
    block_info: NamedRows,
    dead_letters: NamedRows,
    lines: u64,
    jumps: Vec<Jump>,
    unknown_keys: KeyCounts,
    heights: Option<(i64, i64)>,
    unstored_copy_lines: Vec<i64>,
    copy_filter: CopyFilter,
}

impl Normaliser {
    pub fn new(stream: Stream, mode: Mode, source_file: &str) -> Self {
        Self {
            table: stream.table(),
            mode,
            source_file: source_file.to_owned(),
            cursor: NormaliserState::default(),
            events: EventRows::new(stream),
            block_info: NamedRows::new(Table::BlockInfo),
            dead_letters: NamedRows::new(Table::DeadLetters),
            lines: 0,
            jumps: Vec::new(),
            unknown_keys: KeyCounts::default(),
            heights: None,
            unstored_copy_lines: Vec::new(),
            copy_filter: CopyFilter {
                copies: CopyPolicy::Keep,
                window: None,
                is_window_old: false,
                scratch: EventRows::new(stream),
            },
        }
    }

    pub(crate) fn resumed_at(self, cursor: NormaliserState) -> Self {
        Self { cursor: NormaliserState { runs: cursor.runs(), ..cursor }, ..self }
    }

    pub(crate) fn set_copy_policy(&mut self, copies: CopyPolicy) {
        self.copy_filter.copies = copies;
    }

    /// The window must hold every row that this normaliser has given.
    pub(crate) fn supply_stored_blocks(&mut self, window: StoredBlocks) {
        self.copy_filter.window = Some(window);
        self.copy_filter.is_window_old = false;
    }

    pub(crate) fn cursor(&self) -> &NormaliserState {
        &self.cursor
    }

    /// Reads whole lines. `ingest_ts` is in microseconds since 1970.
    ///
    /// Fails only if one column would pass 2 GiB: a bad line is a dead letter, not an error.
    pub fn read(&mut self, lines: &[u8], ingest_ts: i64) -> Result<Rows, ArrowError> {
        Ok(self.read_at(lines, 0, ingest_ts)?.0)
    }

    /// Reads lines that start at `offset` in their file, and returns how many bytes it got through.
    pub(crate) fn read_at(
        &mut self,
        lines: &[u8],
        offset: u64,
        now: Micros,
    ) -> Result<(Rows, usize), ArrowError> {
        let mut at = 0;
        while at < lines.len() {
            let feed = memchr::memchr(b'\n', &lines[at..]).map(|len| at + len);
            let raw = &lines[at..feed.unwrap_or(lines.len())];
            let text = raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw).trim_ascii_start();
            let start = at + raw.len() - text.len();
            at = match self.line(text.trim_ascii_end(), offset + start as u64, now)? {
                Step::Whole => {
                    self.cursor.lines += i64::from(feed.is_some());
                    feed.map_or(lines.len(), |feed| feed + 1)
                }
                Step::Part(len) => start + len,
                Step::Wants(block) => {
                    return Ok((Rows { wanted_block: Some(block), ..self.take()? }, at));
                }
            };
        }
        Ok((self.take()?, at))
    }

    /// Passes a line that is over the limit, of which only the start is kept.
    pub(crate) fn refuse(
        &mut self,
        start: &[u8],
        why: &str,
        now: Micros,
    ) -> Result<Rows, ArrowError> {
        self.lines += 1;
        self.add_dead_letter(start, why, None, now);
        self.cursor.lines += 1;
        self.take()
    }

    /// Ends a file that will not grow, and so completes its last block.
    pub(crate) fn seal(&mut self) -> Result<Rows, ArrowError> {
        self.complete_block();
        self.take()
    }

    /// The `block_info` row of a block that may still grow, if there is one.
    pub(crate) fn open_block(&self) -> Result<RecordBatch, ArrowError> {
        let mut rows = NamedRows::new(Table::BlockInfo);
        if let Some(block) = &self.cursor.open {
            block.write(&mut rows, self.table.name(), &self.source_file, false);
        }
        rows.take()
    }

    fn take(&mut self) -> Result<Rows, ArrowError> {
        Ok(Rows {
            events: self.events.take()?,
            block_info: self.block_info.take()?,
            dead_letters: self.dead_letters.take()?,
            lines: mem::take(&mut self.lines),
            jumps: mem::take(&mut self.jumps),
            unknown_keys: mem::take(&mut self.unknown_keys),
            heights: self.heights.take(),
            unstored_copy_lines: mem::take(&mut self.unstored_copy_lines),
            wanted_block: None,
        })
    }
}

pub(crate) fn widen_range(heights: Option<(i64, i64)>, height: i64) -> (i64, i64) {
    heights.map_or((height, height), |(low, high)| (low.min(height), high.max(height)))
}
