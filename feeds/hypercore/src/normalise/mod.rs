//! The pure half: a node's lines in, Arrow batches out. No I/O, clock or threads.

mod blocks;
mod column;
mod copies;
mod cursor;
mod event;
mod line;
mod render;
mod runs;
mod scalar;
mod scan;
mod sift;
mod stored;
mod torn;
mod unknown;
mod violation;

use std::mem;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use base64::{Engine, prelude::BASE64_STANDARD};

use self::{
    blocks::{Block, Standing, Torn},
    column::{Cell, NamedRows},
    copies::{Edit, Verdict},
    line::{Envelope, EventRows, Origin},
    sift::Sieve,
};
pub(crate) use self::{
    blocks::{Jump, JumpKind, Tip},
    copies::{Copies, DIFFERS},
    cursor::Cursor,
    render::JsonRow,
    runs::Runs,
    scalar::Micros,
    stored::StoredBlocks,
    unknown::KeyCounts,
};
use crate::contract::{Stream, Table};

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// How a node groups events into lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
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
    pub(crate) unheld_lines: Vec<i64>,
    /// Reading stopped at a line of this block, and goes on once [`StoredBlocks`] are supplied.
    pub(crate) wanted_block: Option<i64>,
}

/// How far a line was read.
enum Step {
    Whole,
    /// Another line starts after so many bytes.
    Part(usize),
    Wants(i64),
}

/// Turns one file's lines into rows of the contract.
pub struct Normaliser {
    table: Table,
    mode: Mode,
    source_file: String,
    cursor: Cursor,
    events: EventRows,
    block_info: NamedRows,
    dead_letters: NamedRows,
    lines: u64,
    jumps: Vec<Jump>,
    unknown_keys: KeyCounts,
    heights: Option<(i64, i64)>,
    unheld_lines: Vec<i64>,
    sieve: Sieve,
}

impl Normaliser {
    pub fn new(stream: Stream, mode: Mode, source_file: &str) -> Self {
        Self {
            table: stream.table(),
            mode,
            source_file: source_file.to_owned(),
            cursor: Cursor::default(),
            events: EventRows::new(stream),
            block_info: NamedRows::new(Table::BlockInfo),
            dead_letters: NamedRows::new(Table::DeadLetters),
            lines: 0,
            jumps: Vec::new(),
            unknown_keys: KeyCounts::default(),
            heights: None,
            unheld_lines: Vec::new(),
            sieve: Sieve {
                copies: Copies::Keep,
                window: None,
                is_window_old: false,
                scratch: EventRows::new(stream),
            },
        }
    }

    pub(crate) fn resumed_at(self, cursor: Cursor) -> Self {
        Self { cursor: Cursor { runs: cursor.runs(), ..cursor }, ..self }
    }

    pub(crate) fn treat_copies(&mut self, copies: Copies) {
        self.sieve.copies = copies;
    }

    /// The window must hold every row that this normaliser has given.
    pub(crate) fn supply(&mut self, window: StoredBlocks) {
        self.sieve.window = Some(window);
        self.sieve.is_window_old = false;
    }

    pub(crate) fn cursor(&self) -> &Cursor {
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
        self.bury(start, why, None, now);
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

    fn line(&mut self, text: &[u8], offset: u64, now: Micros) -> Result<Step, ArrowError> {
        if text.is_empty() {
            return Ok(Step::Whole);
        }
        let mut read = self.events.read(text, 0);
        let envelope = match &read {
            Ok(line) => line.envelope,
            Err(violation) => {
                if let Some(len) = torn::next_start(text) {
                    let first = self.line(text[..len].trim_ascii_end(), offset, now)?;
                    return Ok(if matches!(first, Step::Whole) { Step::Part(len) } else { first });
                }
                let Some(envelope) = Envelope::salvage(text) else {
                    self.bury_blockless(text, &violation.to_string(), now);
                    return Ok(Step::Whole);
                };
                envelope
            }
        };
        let Some(verdict) = self.sift(text, offset, &envelope)? else {
            self.events.take_back();
            return Ok(Step::Wants(envelope.block_number));
        };
        self.lines += 1;
        let continues = self.advance(&envelope, offset, verdict);
        if verdict.stored != Some(0) {
            self.events.take_back();
        }
        if let Some(stored @ 1..) = verdict.stored {
            read = self.events.read(text, stored);
        }
        match (read, verdict.stored) {
            (Ok(line), Some(stored)) => {
                self.place(
                    &envelope,
                    continues,
                    verdict.first_index + stored,
                    envelope.events - stored,
                    now,
                );
                let source_line = self.cursor.lines + 1;
                let origin = Origin { source_file: &self.source_file, source_line, ingest_ts: now };
                self.events.stamp(&line, verdict.first_index, &origin, &mut self.unknown_keys);
                if let (0, [(_, keys)], Some(block)) =
                    (envelope.events, &*line.unknown, &mut self.cursor.open)
                {
                    block.unknown_keys_json = Some(keys.keep(&mut self.unknown_keys));
                }
            }
            (Ok(_), None) if verdict.standing == Standing::Different => {
                self.cursor.differing_lines += 1;
                self.bury(text, DIFFERS, Some(envelope.block_number), now);
            }
            (Ok(_), None) => {}
            (Err(violation), stored) => {
                if stored.is_some() {
                    self.place(&envelope, continues, verdict.first_index, 0, now).dead_lines += 1;
                }
                self.bury(text, &violation.to_string(), Some(envelope.block_number), now);
            }
        }
        if self.mode == Mode::ByBlock {
            self.complete_block();
        }
        Ok(Step::Whole)
    }

    /// Moves the cursor past a line, and returns whether that goes on with a block already begun.
    fn advance(&mut self, envelope: &Envelope, offset: u64, verdict: Verdict) -> bool {
        let Verdict { first_index, stored, standing } = verdict;
        let (cursor, number) = (&mut self.cursor, envelope.block_number);
        let continued = cursor.tip.and_then(|tip| tip.continued_by(envelope, self.mode));
        let mut follows_copy = false;
        if let Some(tip) = cursor.tip {
            self.jumps.extend(tip.jump_to(envelope, cursor.lines + 1, self.mode));
            cursor.lost_torn_lines +=
                u64::from(stored == Some(0) && tip.loses_torn_line(number, self.mode));
            follows_copy = continued.is_some() && tip.standing != Standing::Original;
        }
        match stored {
            None => cursor.record_skip(offset),
            Some(0) if first_index == continued.unwrap_or(0) && !follows_copy => {}
            Some(stored) => cursor.edits.push(Edit::Extend { at: offset, first_index, stored }),
        }
        cursor.is_skipping = stored.is_none();
        cursor.heights = Some(widened(cursor.heights, number));
        cursor.unlisted_holes += u64::from(!cursor.runs.add(number, self.mode));
        cursor.tip = Some(Tip::after(envelope, first_index, standing));
        continued.is_some() || first_index + stored.unwrap_or(0) > 0
    }

    /// Counts `rows` events of a line in its block.
    fn place(
        &mut self,
        envelope: &Envelope,
        continues: bool,
        first_index: i64,
        rows: i64,
        now: Micros,
    ) -> &mut Block {
        if !continues || self.cursor.open.as_ref().is_some_and(|open| !open.is_of(envelope)) {
            self.complete_block();
        }
        self.heights = Some(widened(self.heights, envelope.block_number));
        self.sieve.is_window_old = true;
        let block = self.cursor.open.get_or_insert_with(|| Block::new(envelope, now));
        block.add(envelope, first_index, rows);
        block
    }

    /// Whether a torn line is a loss shows only at the next whole one.
    fn bury_blockless(&mut self, text: &[u8], reason: &str, now: Micros) {
        self.lines += 1;
        if let Some(tip) = self.cursor.tip.as_mut().filter(|_| torn::is_torn(text)) {
            tip.torn.get_or_insert(Torn { block: torn::block_of(text) });
            self.cursor.torn_lines += 1;
        }
        self.bury(text, reason, None, now);
    }

    fn complete_block(&mut self) {
        if let Some(block) = self.cursor.open.take() {
            block.write(&mut self.block_info, self.table.name(), &self.source_file, true);
        }
    }

    fn bury(&mut self, line: &[u8], reason: &str, block_number: Option<i64>, now: Micros) {
        let text = str::from_utf8(line).ok();
        let base64 = text.is_none().then(|| BASE64_STANDARD.encode(line));
        self.dead_letters.push(&[
            ("table", Cell::Text(self.table.name())),
            ("source_file", Cell::Text(&self.source_file)),
            ("source_line", Cell::Integer(self.cursor.lines + 1)),
            ("block_number", block_number.map_or(Cell::Null, Cell::Integer)),
            ("reason", Cell::Text(reason)),
            ("raw_line", text.map_or(Cell::Null, Cell::Text)),
            ("raw_line_base64", base64.as_deref().map_or(Cell::Null, Cell::Text)),
            ("ingest_ts", Cell::Integer(now)),
        ]);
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
            unheld_lines: mem::take(&mut self.unheld_lines),
            wanted_block: None,
        })
    }
}

pub(crate) fn widened(heights: Option<(i64, i64)>, height: i64) -> (i64, i64) {
    heights.map_or((height, height), |(low, high)| (low.min(height), high.max(height)))
}
