//! Tells a line that is new from one that repeats a stored block, or contradicts it.
//!
//! A restarted node writes blocks again, and so does a second node. Their output has no block
//! hash, so copies are compared event by event.

use serde::{Deserialize, Serialize};

use super::{
    Mode, Runs, Tip,
    blocks::{CopyStatus, PAUSE},
    line::Envelope,
    stored::{StoredBlock, StoredBlocks},
};

/// The `reason` of the dead letter that a contradicting line becomes.
pub(crate) const DIFFERS: &str = "another copy of its block is stored, and differs from it";

/// What to do about lines of blocks that may be stored already.
pub(crate) enum CopyPolicy {
    /// Give rows for every line.
    Keep,
    /// Leave them out. Other files cover these heights.
    Skip(Runs),
    /// Leave out what an earlier reading did, and check that the tables hold it.
    Replay(Vec<Edit>),
}

/// Where a file's rows are not simply its lines. A line is known by the offset of its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    /// These lines gave no rows.
    Skip { first: u64, last: u64 },
    /// This line adds to a stored block. Its first `stored` events were there already.
    Extend { at: u64, first_index: i64, stored: i64 },
}

/// What becomes of a line.
#[derive(Clone, Copy)]
pub(super) struct LineAction {
    /// The `log_index` of its first event.
    pub(super) first_index: i64,
    /// How many of its first events are left out. `None` if the whole line is.
    pub(super) stored: Option<i64>,
    pub(super) standing: CopyStatus,
}

impl LineAction {
    pub(super) fn store(first_index: i64) -> Self {
        Self { first_index, stored: Some(0), standing: CopyStatus::Original }
    }

    pub(super) fn skip(first_index: i64, standing: CopyStatus) -> Self {
        Self { first_index, stored: None, standing }
    }

    /// What `edits` recorded for the line at `offset`, whose index is otherwise `next_index`.
    pub(super) fn recorded(edits: &[Edit], offset: u64, next_index: i64) -> Self {
        let is_before = |edit: &Edit| {
            let (Edit::Skip { last, .. } | Edit::Extend { at: last, .. }) = edit;
            *last < offset
        };
        match edits.get(edits.partition_point(is_before)) {
            Some(Edit::Skip { first, .. }) if *first <= offset => {
                Self::skip(next_index, CopyStatus::Repeat)
            }
            Some(&Edit::Extend { at, first_index, stored }) if at == offset => {
                Self { stored: Some(stored), ..Self::store(first_index) }
            }
            _ => Self::store(next_index),
        }
    }
}

/// A line of a block that is stored, at least in part.
pub(super) struct LineComparison<'a> {
    pub(super) envelope: &'a Envelope,
    /// Of its events. `None` if they break the contract.
    pub(super) digests: Option<&'a [u128]>,
    pub(super) tip: Option<Tip>,
    pub(super) mode: Mode,
    pub(super) source: &'a str,
}

impl LineComparison<'_> {
    pub(super) fn action(&self, window: &StoredBlocks, block: &StoredBlock) -> LineAction {
        let Self { envelope, tip, mode, .. } = *self;
        let continued = tip.and_then(|tip| tip.continued_by(envelope, mode));
        let standing = continued.and(tip).map(|tip| tip.standing);
        let mut start = continued.unwrap_or(0);
        if block.time != envelope.block_time {
            return LineAction::skip(start, CopyStatus::Different);
        }
        let goes_on = |start| standing == Some(CopyStatus::Original) && continued == Some(start);
        let Some(digests) = self.digests else {
            let is_new = goes_on(start) && start >= block.end();
            return if is_new {
                LineAction::store(start)
            } else {
                LineAction::skip(start, CopyStatus::Repeat)
            };
        };

        // A node may start again anywhere in a block.
        if mode == Mode::Streaming
            && tip.is_none_or(|tip| continued.is_none() || tip.is_interrupted_by(envelope, mode))
            && let Some(first) = digests.first().filter(|it| block.events.get(&start) != Some(it))
        {
            match block.indices.get(first) {
                Some(index) => start = *index,
                None if self.is_other_half_of(block) => return LineAction::store(block.end()),
                None => {}
            }
        }
        let end = start + envelope.events;
        let is_stored = |(index, digest): &(i64, &u128)| block.events.get(index) == Some(digest);
        let first_new = (start..).zip(digests).find(|it| !is_stored(it)).map_or(end, |it| it.0);
        if first_new == end {
            let is_short = mode == Mode::ByBlock && end < block.end();
            return LineAction::skip(
                start,
                if is_short { CopyStatus::Different } else { CopyStatus::Repeat },
            );
        }
        let is_long =
            end > block.end() && !goes_on(start) && window.is_whole(envelope.block_number);
        if is_long
            || standing == Some(CopyStatus::Different)
            || block.events.range(first_new..end).next().is_some()
        {
            return LineAction::skip(start, CopyStatus::Different);
        }
        let standing = if end < block.end() { CopyStatus::Repeat } else { CopyStatus::Original };
        LineAction { first_index: start, stored: Some(first_new - start), standing }
    }

    /// Whether the node split the block between two hours' files, which were not read in order.
    fn is_other_half_of(&self, block: &StoredBlock) -> bool {
        let Envelope { block_number, local_time, .. } = *self.envelope;
        let is_first_sight =
            |tip: Tip| tip.number < block_number && tip.standing == CopyStatus::Original;
        let Some((series, hour)) = series_and_hour(self.source) else { return false };
        self.tip.is_none_or(is_first_sight)
            && block.parts.iter().all(|part| {
                let (first, last) = part.local_times;
                series_and_hour(&part.source).is_some_and(|it| it.0 == series && it.1 != hour)
                    && (first - PAUSE..last + PAUSE).contains(&local_time)
            })
    }
}

fn series_and_hour(source: &str) -> Option<(&str, &str)> {
    source.split('#').next()?.split_once("/hourly/")
}
