//! What one line does to the rows and to the cursor.

use arrow_schema::ArrowError;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    DIFFERS, Micros, Mode, Normaliser, Tip,
    blocks::{Block, CopyStatus, Torn},
    column::Cell,
    copies::{Edit, LineAction},
    line::{Envelope, Origin},
    torn, widen_range,
};

/// How far a line was read.
pub(super) enum Step {
    Whole,
    /// Another line starts after so many bytes.
    Part(usize),
    Wants(i64),
}

impl Normaliser {
    pub(super) fn line(
        &mut self,
        text: &[u8],
        offset: u64,
        now: Micros,
    ) -> Result<Step, ArrowError> {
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
                    self.add_blockless_dead_letter(text, &violation.to_string(), now);
                    return Ok(Step::Whole);
                };
                envelope
            }
        };
        let Some(action) = self.decide(text, offset, &envelope)? else {
            self.events.take_back();
            return Ok(Step::Wants(envelope.block_number));
        };
        self.lines += 1;
        let continues = self.advance(&envelope, offset, action);
        if action.stored != Some(0) {
            self.events.take_back();
        }
        if let Some(stored @ 1..) = action.stored {
            read = self.events.read(text, stored);
        }
        match (read, action.stored) {
            (Ok(line), Some(stored)) => {
                self.place(
                    &envelope,
                    continues,
                    action.first_index + stored,
                    envelope.events - stored,
                    now,
                );
                let source_line = self.cursor.lines + 1;
                let origin = Origin { source_file: &self.source_file, source_line, ingest_ts: now };
                self.events.stamp(&line, action.first_index, &origin, &mut self.unknown_keys);
                if let (0, [(_, keys)], Some(block)) =
                    (envelope.events, &*line.unknown, &mut self.cursor.open)
                {
                    block.unknown_keys_json = Some(keys.keep(&mut self.unknown_keys));
                }
            }
            (Ok(_), None) if action.standing == CopyStatus::Different => {
                self.cursor.differing_lines += 1;
                self.add_dead_letter(text, DIFFERS, Some(envelope.block_number), now);
            }
            (Ok(_), None) => {}
            (Err(violation), stored) => {
                if stored.is_some() {
                    self.place(&envelope, continues, action.first_index, 0, now).dead_lines += 1;
                }
                self.add_dead_letter(
                    text,
                    &violation.to_string(),
                    Some(envelope.block_number),
                    now,
                );
            }
        }
        if self.mode == Mode::ByBlock {
            self.complete_block();
        }
        Ok(Step::Whole)
    }

    /// Moves the cursor past a line, and returns whether that goes on with a block already begun.
    fn advance(&mut self, envelope: &Envelope, offset: u64, action: LineAction) -> bool {
        let LineAction { first_index, stored, standing } = action;
        let cursor = &mut self.cursor;
        let number = envelope.block_number;
        let continued = cursor.tip.and_then(|tip| tip.continued_by(envelope, self.mode));
        let mut follows_copy = false;
        if let Some(tip) = cursor.tip {
            self.jumps.extend(tip.jump_to(envelope, cursor.lines + 1, self.mode));
            cursor.lost_torn_lines +=
                u64::from(stored == Some(0) && tip.loses_torn_line(number, self.mode));
            follows_copy = continued.is_some() && tip.standing != CopyStatus::Original;
        }
        match stored {
            None => cursor.record_skip(offset),
            Some(0) if first_index == continued.unwrap_or(0) && !follows_copy => {}
            Some(stored) => cursor.edits.push(Edit::Extend { at: offset, first_index, stored }),
        }
        cursor.is_skipping = stored.is_none();
        cursor.heights = Some(widen_range(cursor.heights, number));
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
        self.heights = Some(widen_range(self.heights, envelope.block_number));
        self.copy_filter.is_window_old = true;
        let block = self.cursor.open.get_or_insert_with(|| Block::new(envelope, now));
        block.add(envelope, first_index, rows);
        block
    }

    /// Whether a torn line is a loss shows only at the next whole one.
    fn add_blockless_dead_letter(&mut self, text: &[u8], reason: &str, now: Micros) {
        self.lines += 1;
        if let Some(tip) = &mut self.cursor.tip
            && torn::is_torn(text)
        {
            tip.torn.get_or_insert(Torn { block: torn::block_of(text) });
            self.cursor.torn_lines += 1;
        }
        self.add_dead_letter(text, reason, None, now);
    }

    pub(super) fn complete_block(&mut self) {
        if let Some(block) = self.cursor.open.take() {
            block.write(&mut self.block_info, self.table.name(), &self.source_file, true);
        }
    }

    pub(super) fn add_dead_letter(
        &mut self,
        line: &[u8],
        reason: &str,
        block_number: Option<i64>,
        now: Micros,
    ) {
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
}
