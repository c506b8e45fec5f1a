//! The pure half: a node's lines in, Arrow batches out. No I/O, clock or threads.

mod blocks;
mod column;
mod event;
mod line;
mod render;
mod scalar;
mod scan;
mod unknown;
mod violation;

use std::mem;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use self::{
    blocks::Block,
    column::{Cell, NamedRows},
    line::{Envelope, EventRows, Origin},
};
pub(crate) use self::{
    blocks::{Jump, Tip},
    render::JsonRow,
    scalar::Micros,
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

/// All that a normaliser needs to go on from the middle of a file, even of a block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Line feeds passed.
    lines: i64,
    pub(crate) tip: Option<Tip>,
    open: Option<Block>,
    /// The lowest and highest block of the file.
    pub(crate) heights: Option<(i64, i64)>,
}

impl Cursor {
    /// The start of a file that follows one which ended at `tip`.
    pub(crate) fn after(tip: Option<Tip>) -> Self {
        Self { tip, ..Self::default() }
    }

    pub(crate) fn has_open_block(&self) -> bool {
        self.open.is_some()
    }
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
        }
    }

    pub(crate) fn resumed_at(self, cursor: Cursor) -> Self {
        Self { cursor, ..self }
    }

    pub(crate) fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// Reads whole lines. `ingest_ts` is in microseconds since 1970.
    ///
    /// Fails only if one column would pass 2 GiB: a bad line is a dead letter, not an error.
    pub fn read(&mut self, mut lines: &[u8], ingest_ts: i64) -> Result<Rows, ArrowError> {
        while let Some(end) = memchr::memchr(b'\n', lines) {
            self.line(&lines[..end], ingest_ts);
            self.cursor.lines += 1;
            lines = &lines[end + 1..];
        }
        self.line(lines, ingest_ts);
        self.take()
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

    fn line(&mut self, raw: &[u8], now: Micros) {
        let text = raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw).trim_ascii();
        if text.is_empty() {
            return;
        }
        self.lines += 1;
        match self.events.read(text) {
            Ok(line) => {
                let (first_index, _) = self.place(&line.envelope, line.envelope.events, now);
                let source_line = self.cursor.lines + 1;
                let origin = Origin { source_file: &self.source_file, source_line, ingest_ts: now };
                self.events.stamp(&line, first_index, &origin, &mut self.unknown_keys);
                if let (0, [(_, keys)], Some(block)) =
                    (line.envelope.events, &*line.unknown, &mut self.cursor.open)
                {
                    block.unknown_keys_json = Some(keys.keep(&mut self.unknown_keys));
                }
            }
            Err(violation) => {
                let envelope = Envelope::salvage(text);
                if let Some(envelope) = &envelope {
                    self.place(envelope, 0, now).1.dead_lines += 1;
                }
                self.bury(text, &violation.to_string(), envelope.map(|it| it.block_number), now);
            }
        }
        if self.mode == Mode::ByBlock {
            self.complete_block();
        }
    }

    /// Puts a line in its block, and returns its first `log_index`.
    fn place(&mut self, envelope: &Envelope, rows: i64, now: Micros) -> (i64, &mut Block) {
        let (number, tip) = (envelope.block_number, self.cursor.tip);
        let continued = tip.and_then(|tip| tip.continued_by(envelope, self.mode));
        if continued.is_none() {
            self.complete_block();
            let line = self.cursor.lines + 1;
            self.jumps.extend(tip.and_then(|tip| tip.jump_to(number, line, self.mode)));
        }
        let first_index = continued.unwrap_or(0);
        let (low, high) = self.cursor.heights.unwrap_or((number, number));
        self.cursor.heights = Some((low.min(number), high.max(number)));
        self.cursor.tip = Some(Tip::after(envelope, first_index));
        let block = self.cursor.open.get_or_insert_with(|| Block::new(envelope, now));
        block.add(envelope, first_index, rows);
        (first_index, block)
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
        })
    }
}
