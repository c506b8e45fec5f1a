//! Follows a file from block to block: numbers its events, and derives `block_info`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Mode,
    column::{Cell, NamedRows},
    line::Envelope,
    scalar::Micros,
};

/// The latest block of a stream, which the next line or file may continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) number: i64,
    time: Micros,
    next_index: i64,
}

/// A row of `block_info` in the making.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Block {
    number: i64,
    time: Micros,
    first_local_time: Micros,
    last_local_time: Micros,
    first_seen_at: Micros,
    events: i64,
    indices: Option<(i64, i64)>,
    pub(super) dead_lines: i64,
    pub(super) unknown_keys_json: Option<String>,
}

impl Block {
    pub(super) fn new(envelope: &Envelope, now: Micros) -> Self {
        Self {
            number: envelope.block_number,
            time: envelope.block_time,
            first_local_time: envelope.local_time,
            last_local_time: envelope.local_time,
            first_seen_at: now,
            events: 0,
            indices: None,
            dead_lines: 0,
            unknown_keys_json: None,
        }
    }

    /// Adds a line, of which `rows` events landed.
    pub(super) fn add(&mut self, envelope: &Envelope, first_index: i64, rows: i64) {
        self.last_local_time = envelope.local_time;
        self.events += rows;
        if rows > 0 {
            let min = self.indices.map_or(first_index, |(min, _)| min);
            self.indices = Some((min, first_index + rows - 1));
        }
    }

    pub(super) fn write(&self, rows: &mut NamedRows, table: &str, file: &str, complete: bool) {
        let (min, max) = self.indices.unzip();
        rows.push(&[
            ("table", Cell::Text(table)),
            ("source_file", Cell::Text(file)),
            ("block_number", Cell::Integer(self.number)),
            ("block_time", Cell::Integer(self.time)),
            ("first_local_time", Cell::Integer(self.first_local_time)),
            ("last_local_time", Cell::Integer(self.last_local_time)),
            ("event_count", Cell::Integer(self.events)),
            ("log_index_min", min.map_or(Cell::Null, Cell::Integer)),
            ("log_index_max", max.map_or(Cell::Null, Cell::Integer)),
            ("first_seen_at", Cell::Integer(self.first_seen_at)),
            ("complete", Cell::Bool(complete)),
            ("dead_line_count", Cell::Integer(self.dead_lines)),
            ("unknown_keys_json", self.unknown_keys_json.as_deref().map_or(Cell::Null, Cell::Text)),
        ]);
    }
}

impl Tip {
    /// The `log_index` at which a line goes on with this block, if it does.
    pub(super) fn continued_by(self, envelope: &Envelope, mode: Mode) -> Option<i64> {
        let is_same = (self.number, self.time) == (envelope.block_number, envelope.block_time);
        (mode == Mode::Streaming && is_same).then_some(self.next_index)
    }

    /// The tip after a line. A dead letter's events keep their places.
    pub(super) fn after(envelope: &Envelope, first_index: i64) -> Self {
        let next_index = first_index + envelope.events;
        Self { number: envelope.block_number, time: envelope.block_time, next_index }
    }

    /// What is odd about a new block at `line`.
    pub(super) fn jump_to(self, to: i64, line: i64, mode: Mode) -> Option<Jump> {
        // A streaming node writes nothing for a block without events.
        let skips = mode == Mode::ByBlock && to - 1 > self.number;
        (to <= self.number || skips).then_some(Jump { line, from: self.number, to })
    }
}

/// A block that does not follow the one before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jump {
    pub(crate) line: i64,
    from: i64,
    to: i64,
}

impl Jump {
    pub(crate) fn repeats(self) -> bool {
        self.to <= self.from
    }
}

impl fmt::Display for Jump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, .. } = *self;
        if self.repeats() {
            write!(f, "repeated height: block {to} follows {from}, and every copy is kept")
        } else {
            write!(f, "missing heights: block {to} follows {from}")
        }
    }
}
