//! Decides what becomes of each line, and says when that takes a look at the tables.

use arrow_schema::ArrowError;

use super::{
    Normaliser,
    blocks::CopyStatus,
    copies::{CopyPolicy, LineAction, LineComparison},
    line::{Envelope, EventRows, Origin},
    stored::{StoredBlocks, event_digests},
    unknown::KeyCounts,
};

/// What a normaliser knows of the tables.
pub(super) struct CopyFilter {
    pub(super) copies: CopyPolicy,
    pub(super) window: Option<StoredBlocks>,
    /// Whether lines have given rows since the window was read.
    pub(super) is_window_old: bool,
    /// Reads a line a second time, for its digests.
    pub(super) scratch: EventRows,
}

impl CopyFilter {
    /// `None` if the line breaks the contract.
    fn digests(&mut self, text: &[u8]) -> Result<Option<Vec<u128>>, ArrowError> {
        let Ok(line) = self.scratch.read(text, 0) else { return Ok(None) };
        let origin = Origin { source_file: "", source_line: 0, ingest_ts: 0 };
        self.scratch.stamp(&line, 0, &origin, &mut KeyCounts::default());
        Ok(Some(event_digests(&self.scratch.take()?).collect()))
    }

    fn sees(&self, number: i64) -> bool {
        self.window.as_ref().is_some_and(|window| window.heights.contains(&number))
    }
}

impl Normaliser {
    /// `None` if the stored blocks from this line's on must be supplied first.
    pub(super) fn decide(
        &mut self,
        text: &[u8],
        offset: u64,
        envelope: &Envelope,
    ) -> Result<Option<LineAction>, ArrowError> {
        let number = envelope.block_number;
        let tip = self.cursor.tip;
        let continued = tip.and_then(|tip| tip.continued_by(envelope, self.mode));
        let as_new = LineAction::store(continued.unwrap_or(0));
        let others = match &self.copy_filter.copies {
            CopyPolicy::Keep => return Ok(Some(as_new)),
            CopyPolicy::Replay(edits) => {
                let action = LineAction::recorded(edits, offset, as_new.first_index);
                return self.check_left_out(text, envelope, action);
            }
            CopyPolicy::Skip(others) => others,
        };
        let is_interrupted = tip.is_some_and(|tip| tip.is_interrupted_by(envelope, self.mode));
        if is_interrupted && self.copy_filter.is_window_old {
            self.copy_filter.window = None;
        }
        let runs_on = continued.is_some()
            && !is_interrupted
            && tip.is_some_and(|tip| tip.standing == CopyStatus::Original);
        if !others.overlaps(number, number)
            && (runs_on || !self.cursor.runs.overlaps(number, number))
        {
            return Ok(Some(as_new));
        }
        if !self.copy_filter.sees(number) {
            return Ok(None);
        }
        let is_covered = others.overlaps(number, number);
        let digests = self.copy_filter.digests(text)?;
        let stored = self.copy_filter.window.as_ref().and_then(|it| Some((it, it.get(number)?)));
        Ok(Some(match stored {
            Some((window, block)) => {
                let digests = digests.as_deref();
                let source = &self.source_file;
                LineComparison { envelope, digests, tip, mode: self.mode, source }
                    .action(window, block)
            }
            // A streaming file covers this height, and has no line for a block without events.
            None if is_covered && envelope.events == 0 => {
                LineAction::skip(as_new.first_index, CopyStatus::Repeat)
            }
            None => as_new,
        }))
    }

    /// Notes a line whose left-out events the tables do not all hold.
    fn check_left_out(
        &mut self,
        text: &[u8],
        envelope: &Envelope,
        action: LineAction,
    ) -> Result<Option<LineAction>, ArrowError> {
        let left_out = action.stored.unwrap_or(envelope.events);
        if left_out == 0 {
            return Ok(Some(action));
        } else if !self.copy_filter.sees(envelope.block_number) {
            return Ok(None);
        }
        let digests = self.copy_filter.digests(text)?.unwrap_or_default();
        let block = self.copy_filter.window.as_ref().and_then(|it| it.get(envelope.block_number));
        let is_held = |digest| block.is_some_and(|block| block.indices.contains_key(digest));
        if !(0..left_out).zip(&digests).all(|(_, digest)| is_held(digest)) {
            self.unstored_copy_lines.push(self.cursor.lines + 1);
        }
        Ok(Some(action))
    }
}
