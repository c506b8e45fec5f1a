//! Which heights a file covers.

use serde::{Deserialize, Serialize};

use super::Mode;

/// A streaming node writes nothing for a block without events, so only a long silence is a hole.
/// This is about a minute of blocks.
pub(crate) const MAX_EMPTY_BLOCKS: i64 = 1000;
/// A checkpoint lists a file's runs, and must stay small.
const MOST_RUNS: usize = 100;

impl Mode {
    /// Whether heights are missing between two blocks that follow one another in the output.
    pub(crate) fn has_hole(self, before: i64, after: i64) -> bool {
        let silence = if self == Self::Streaming { MAX_EMPTY_BLOCKS } else { 0 };
        after.saturating_sub(before) - 1 > silence
    }

    /// Of a `source_file`.
    pub(crate) fn of_source(source: &str) -> Self {
        if source.contains("_by_block/hourly/") { Self::ByBlock } else { Self::Streaming }
    }
}

/// The first and last height of each stretch without a hole, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Runs(Vec<(i64, i64)>);

impl Runs {
    /// Returns false if a hole had to be left out of the list.
    pub(super) fn add(&mut self, height: i64, mode: Mode) -> bool {
        if self.overlaps(height, height) {
            return true;
        }
        let at = self.0.partition_point(|(first, _)| *first < height);
        self.0.insert(at, (height, height));
        self.join(mode);
        if self.0.len() > MOST_RUNS
            && let Some((_, last)) = self.0.pop()
        {
            self.0[MOST_RUNS - 1].1 = last;
            return false;
        }
        true
    }

    pub(crate) fn overlaps(&self, first: i64, last: i64) -> bool {
        let at = self.0.partition_point(|run| run.1 < first);
        self.0.get(at).is_some_and(|run| run.0 <= last)
    }

    pub(crate) fn as_slice(&self) -> &[(i64, i64)] {
        &self.0
    }

    fn join(&mut self, mode: Mode) {
        self.0.dedup_by(|next, kept| {
            let joins = !mode.has_hole(kept.1, next.0);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
    }
}

impl FromIterator<(i64, i64)> for Runs {
    fn from_iter<I: IntoIterator<Item = (i64, i64)>>(runs: I) -> Self {
        let mut runs = Self(runs.into_iter().collect());
        runs.0.sort_unstable();
        runs.join(Mode::ByBlock);
        runs
    }
}
