//! Reads a line's envelope, and its events into the stream's table.

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    column::{Cell, Column, take_batch},
    event,
    scalar::{self, Micros},
    scan::Scanner,
    unknown::{KeyCounts, UnknownKeys},
    violation::{Validated, Violation},
};
use crate::contract::Stream;

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub(super) block_number: i64,
    pub(super) block_time: Micros,
    pub(super) local_time: Micros,
    pub(super) events: i64,
}

impl Envelope {
    /// The envelope of a line whose events break the contract.
    pub(super) fn salvage(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Wire {
            block_number: i64,
            block_time: String,
            local_time: String,
            events: Vec<IgnoredAny>,
        }
        let wire: Wire = serde_json::from_slice(line).ok()?;
        Some(Self {
            block_number: Some(wire.block_number).filter(|number| *number >= 0)?,
            block_time: scalar::parse_time(&wire.block_time)?,
            local_time: scalar::parse_time(&wire.local_time)?,
            events: wire.events.len().try_into().ok()?,
        })
    }
}

/// A line whose events are in their columns, and still lack the columns that lead a row.
pub(super) struct Line<'a> {
    pub(super) envelope: Envelope,
    /// How many of its first events were read and left out.
    left_out: i64,
    /// By index of the event. The envelope's own go with event 0, even where there is none.
    pub(super) unknown: Vec<(i64, UnknownKeys<'a>)>,
}

/// Where a line's rows come from.
pub(super) struct Origin<'a> {
    pub(super) source_file: &'a str,
    pub(super) source_line: i64,
    pub(super) ingest_ts: Micros,
}

/// The columns of `Envelope` and `RowMeta` in the contract.
#[derive(Clone, Copy)]
enum EnvelopeColumn {
    BlockNumber,
    BlockTime,
    LocalTime,
    LogIndex,
    SourceFile,
    IngestTs,
    SourceLine,
    UnknownKeys,
}

impl EnvelopeColumn {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "block_number" => Self::BlockNumber,
            "block_time" => Self::BlockTime,
            "local_time" => Self::LocalTime,
            "log_index" => Self::LogIndex,
            "source_file" => Self::SourceFile,
            "ingest_ts" => Self::IngestTs,
            "source_line" => Self::SourceLine,
            "unknown_keys_json" => Self::UnknownKeys,
            _ => return None,
        })
    }
}

pub(super) struct EventRows {
    stream: Stream,
    lead: Vec<(EnvelopeColumn, Column)>,
    own: Vec<Column>,
}

impl EventRows {
    pub(super) fn new(stream: Stream) -> Self {
        let specs = &stream.table().spec().columns;
        let lead =
            specs.iter().map_while(|it| Some((EnvelopeColumn::named(it.name())?, Column::new(it))));
        let lead: Vec<_> = lead.collect();
        Self { stream, own: specs.iter().skip(lead.len()).map(Column::new).collect(), lead }
    }

    /// Takes all of a line's events but the first `left_out`, or none. [`Self::stamp`] or
    /// [`Self::take_back`] must follow.
    pub(super) fn read<'a>(&mut self, line: &'a [u8], left_out: i64) -> Validated<Line<'a>> {
        let text = str::from_utf8(line).map_err(|error| {
            Violation::new(format!("byte {} is not UTF-8", error.valid_up_to() + 1))
        })?;
        self.read_text(text, left_out).inspect_err(|_| self.take_back())
    }

    /// Drops the events that are not stamped yet.
    pub(super) fn take_back(&mut self) {
        let rows = self.lead.first().map_or(0, |(_, column)| column.len());
        self.own.iter_mut().for_each(|column| column.truncate(rows));
    }

    fn read_text<'a>(&mut self, text: &'a str, left_out: i64) -> Validated<Line<'a>> {
        let mut number = None;
        let mut block_time = None;
        let mut local_time = None;
        let mut events = None;
        let mut unknown = Vec::new();
        let mut of_envelope = UnknownKeys::default();
        let mut scanner = Scanner::new(text);
        scanner.object(|scanner, key| {
            let earlier = match key {
                "local_time" => local_time.replace(scalar::time(scanner)?),
                "block_time" => block_time.replace(scalar::time(scanner)?),
                "block_number" => number.replace(height(scanner)?),
                "events" => events.replace(self.read_events(scanner, left_out, &mut unknown)?),
                _ => return of_envelope.read(scanner, key),
            };
            earlier.map_or(Ok(()), |_| Err(Violation::repeated_key()))
        })?;
        scanner.end()?;
        let envelope = Envelope {
            block_number: number.ok_or_else(|| Violation::missing("block_number"))?,
            block_time: block_time.ok_or_else(|| Violation::missing("block_time"))?,
            local_time: local_time.ok_or_else(|| Violation::missing("local_time"))?,
            events: events.ok_or_else(|| Violation::missing("events"))?,
        };
        if !of_envelope.is_empty() {
            if !matches!(unknown.first(), Some((0, _))) {
                unknown.insert(0, (0, UnknownKeys::default()));
            }
            unknown[0].1.adopt("envelope", of_envelope);
        }
        Ok(Line { envelope, left_out, unknown })
    }

    fn read_events<'a>(
        &mut self,
        scanner: &mut Scanner<'a>,
        left_out: i64,
        unknown: &mut Vec<(i64, UnknownKeys<'a>)>,
    ) -> Validated<i64> {
        let mut count = 0;
        scanner.array(|scanner, _| {
            let mut keys = UnknownKeys::default();
            event::read(self.stream, scanner, &mut self.own, &mut keys)?;
            if count < left_out {
                self.take_back();
            } else if !keys.is_empty() {
                unknown.push((count, keys));
            }
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    /// Fills the leading columns of the line just read.
    pub(super) fn stamp(
        &mut self,
        line: &Line<'_>,
        first_index: i64,
        origin: &Origin<'_>,
        counts: &mut KeyCounts,
    ) {
        let mut unknown = line.unknown.iter().skip_while(|(of, _)| *of < line.left_out).peekable();
        for event in line.left_out..line.envelope.events {
            let keys = unknown.next_if(|(of, _)| *of == event).map(|(_, keys)| keys.keep(counts));
            for (lead, column) in &mut self.lead {
                column.push(match lead {
                    EnvelopeColumn::BlockNumber => Cell::Integer(line.envelope.block_number),
                    EnvelopeColumn::BlockTime => Cell::Integer(line.envelope.block_time),
                    EnvelopeColumn::LocalTime => Cell::Integer(line.envelope.local_time),
                    EnvelopeColumn::LogIndex => Cell::Integer(first_index + event),
                    EnvelopeColumn::SourceFile => Cell::Text(origin.source_file),
                    EnvelopeColumn::IngestTs => Cell::Integer(origin.ingest_ts),
                    EnvelopeColumn::SourceLine => Cell::Integer(origin.source_line),
                    EnvelopeColumn::UnknownKeys => keys.as_deref().map_or(Cell::Null, Cell::Text),
                });
            }
        }
    }

    pub(super) fn take(&mut self) -> Result<RecordBatch, ArrowError> {
        let lead = self.lead.iter_mut().map(|(_, column)| column);
        take_batch(self.stream.table(), lead.chain(&mut self.own))
    }
}

fn height(scanner: &mut Scanner<'_>) -> Validated<i64> {
    match scanner.integer()? {
        height @ 0.. => Ok(height),
        other => Err(Violation::expected("a block height", &other.to_string())),
    }
}
