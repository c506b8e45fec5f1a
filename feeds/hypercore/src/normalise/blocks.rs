//! Follows a file from block to block: numbers its events, and derives `block_info`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Mode,
    column::{Cell, NamedRows},
    line::Envelope,
    scalar::Micros,
};

/// A node writes a block's lines within milliseconds. After a pause this long it may have restarted.
pub(super) const PAUSE: Micros = 250_000;

/// The latest block of a stream, which the next line or file may continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) number: i64,
    time: Micros,
    next_index: i64,
    local_time: Option<Micros>,
    #[serde(default)]
    pub(super) standing: CopyStatus,
    /// Set while the last line is a torn one.
    pub(crate) torn: Option<Torn>,
}

/// How the lines of a block so far compare with what was stored of it before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CopyStatus {
    #[default]
    Original,
    Repeat,
    Different,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Torn {
    pub(super) block: Option<i64>,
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

    pub(super) fn is_of(&self, envelope: &Envelope) -> bool {
        (self.number, self.time) == (envelope.block_number, envelope.block_time)
    }

    /// Adds a line, of which `rows` events landed.
    pub(super) fn add(&mut self, envelope: &Envelope, first_index: i64, rows: i64) {
        self.last_local_time = envelope.local_time;
        self.events += rows;
        if rows > 0 {
            let last_index = first_index + rows - 1;
            let (min, max) = self.indices.unwrap_or((first_index, last_index));
            self.indices = Some((min.min(first_index), max.max(last_index)));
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

    /// Whether the node may have started over at this line.
    pub(super) fn is_interrupted_by(self, envelope: &Envelope, mode: Mode) -> bool {
        if self.continued_by(envelope, mode).is_none() {
            return envelope.block_number <= self.number;
        }
        self.torn.is_some() || self.local_time.is_none() || self.pauses_before(envelope)
    }

    fn pauses_before(self, envelope: &Envelope) -> bool {
        self.local_time.is_some_and(|last| (envelope.local_time - last).abs() >= PAUSE)
    }

    /// Whether what a torn line held is lost, given the next whole one, which repeats no stored event.
    pub(super) fn loses_torn_line(self, next: i64, mode: Mode) -> bool {
        // By block, a loss shows as a missing height.
        let is_rewritten = |torn: Torn| {
            mode == Mode::ByBlock
                || next < self.number
                || (next > self.number && torn.block == Some(next))
        };
        self.torn.is_some_and(|torn| !is_rewritten(torn))
    }

    /// The tip after a line. A dead letter's events keep their places.
    pub(super) fn after(envelope: &Envelope, first_index: i64, standing: CopyStatus) -> Self {
        Self {
            number: envelope.block_number,
            time: envelope.block_time,
            next_index: first_index + envelope.events,
            local_time: Some(envelope.local_time),
            standing,
            torn: None,
        }
    }

    /// What is odd about the step to the block at `line`.
    pub(super) fn jump_to(self, envelope: &Envelope, line: i64, mode: Mode) -> Option<Jump> {
        let from = self.number;
        let to = envelope.block_number;
        let kind = match self.continued_by(envelope, mode) {
            Some(_) => self.pauses_before(envelope).then_some(JumpKind::Pause)?,
            None if to <= from => JumpKind::Back,
            None => mode.has_hole(from, to).then_some(JumpKind::Hole)?,
        };
        Some(Jump { line, kind, from, to })
    }
}

/// A line that does not follow the one before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jump {
    pub(crate) line: i64,
    pub(crate) kind: JumpKind,
    from: i64,
    to: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JumpKind {
    Back,
    Pause,
    Hole,
}

impl fmt::Display for Jump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, .. } = *self;
        match self.kind {
            JumpKind::Back => write!(f, "repeated height: block {to} follows {from}"),
            JumpKind::Pause => write!(f, "block {to} goes on after a pause, and may be repeated"),
            JumpKind::Hole => write!(f, "missing heights: block {to} follows {from}"),
        }
    }
}
