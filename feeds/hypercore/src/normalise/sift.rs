//! Decides what becomes of each line, and says when that takes a look at the tables.

use arrow_schema::ArrowError;

use super::{
    Normaliser,
    blocks::Standing,
    copies::{Comparison, Copies, Verdict},
    line::{Envelope, EventRows, Origin},
    stored::{StoredBlocks, event_digests},
    unknown::KeyCounts,
};

/// What a normaliser knows of the tables.
pub(super) struct Sieve {
    pub(super) copies: Copies,
    pub(super) window: Option<StoredBlocks>,
    /// Whether lines have given rows since the window was read.
    pub(super) is_window_old: bool,
    /// Reads a line a second time, for its digests.
    pub(super) scratch: EventRows,
}

impl Sieve {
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
    pub(super) fn sift(
        &mut self,
        text: &[u8],
        offset: u64,
        envelope: &Envelope,
    ) -> Result<Option<Verdict>, ArrowError> {
        let (number, tip) = (envelope.block_number, self.cursor.tip);
        let continued = tip.and_then(|tip| tip.continued_by(envelope, self.mode));
        let as_new = Verdict::store(continued.unwrap_or(0));
        let others = match &self.sieve.copies {
            Copies::Keep => return Ok(Some(as_new)),
            Copies::Replay(edits) => {
                let verdict = Verdict::recorded(edits, offset, as_new.first_index);
                return self.audit(text, envelope, verdict);
            }
            Copies::Skip(others) => others,
        };
        let is_interrupted = tip.is_some_and(|tip| tip.is_interrupted_by(envelope, self.mode));
        if is_interrupted && self.sieve.is_window_old {
            self.sieve.window = None;
        }
        let runs_on = continued.is_some()
            && !is_interrupted
            && tip.is_some_and(|tip| tip.standing == Standing::Original);
        if !others.meets(number, number) && (runs_on || !self.cursor.runs.meets(number, number)) {
            return Ok(Some(as_new));
        }
        if !self.sieve.sees(number) {
            return Ok(None);
        }
        let is_covered = others.meets(number, number);
        let digests = self.sieve.digests(text)?;
        let stored = self.sieve.window.as_ref().and_then(|it| Some((it, it.get(number)?)));
        Ok(Some(match stored {
            Some((window, block)) => {
                let (digests, source) = (digests.as_deref(), &self.source_file);
                Comparison { envelope, digests, tip, mode: self.mode, source }
                    .verdict(window, block)
            }
            // A streaming file has covered this empty block by saying nothing of it.
            None if is_covered && envelope.events == 0 => {
                Verdict::skip(as_new.first_index, Standing::Repeat)
            }
            None => as_new,
        }))
    }

    /// Notes a line whose left-out events the tables do not all hold.
    fn audit(
        &mut self,
        text: &[u8],
        envelope: &Envelope,
        verdict: Verdict,
    ) -> Result<Option<Verdict>, ArrowError> {
        let left_out = verdict.stored.unwrap_or(envelope.events);
        if left_out == 0 {
            return Ok(Some(verdict));
        } else if !self.sieve.sees(envelope.block_number) {
            return Ok(None);
        }
        let digests = self.sieve.digests(text)?.unwrap_or_default();
        let block = self.sieve.window.as_ref().and_then(|it| it.get(envelope.block_number));
        let is_held = |digest| block.is_some_and(|block| block.indices.contains_key(digest));
        if !(0..left_out).zip(&digests).all(|(_, digest)| is_held(digest)) {
            self.unheld_lines.push(self.cursor.lines + 1);
        }
        Ok(Some(verdict))
    }
}
