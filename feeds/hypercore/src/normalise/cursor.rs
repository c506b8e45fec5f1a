//! Where a normaliser stands in a file.

use serde::{Deserialize, Serialize};

use super::{Runs, Tip, blocks::Block, copies::Edit};

/// All that a normaliser needs to go on from the middle of a file, even of a block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NormaliserState {
    /// Line feeds passed.
    pub(super) lines: i64,
    pub(crate) tip: Option<Tip>,
    pub(super) open: Option<Block>,
    /// The lowest and highest block of the file.
    pub(crate) heights: Option<(i64, i64)>,
    pub(super) runs: Runs,
    /// Holes beyond those that `runs` shows.
    pub(crate) unlisted_holes: u64,
    /// In the order of their lines.
    pub(crate) edits: Vec<Edit>,
    /// Whether the last line that had a block was left out.
    pub(super) is_skipping: bool,
    /// The dead letters that are torn lines, and those that contradict a stored block.
    pub(crate) torn_lines: u64,
    pub(crate) differing_lines: u64,
    /// Torn lines, of this file or the end of the last, that the node did not write again.
    pub(crate) lost_torn_lines: u64,
}

impl NormaliserState {
    /// The start of a file that follows one which ended at `tip`.
    pub(crate) fn after(tip: Option<Tip>) -> Self {
        Self { tip, ..Self::default() }
    }

    pub(crate) fn has_open_block(&self) -> bool {
        self.open.is_some()
    }

    /// A cursor that lists no runs covers all between its heights.
    pub(crate) fn runs(&self) -> Runs {
        if self.runs.as_slice().is_empty() {
            self.heights.into_iter().collect()
        } else {
            self.runs.clone()
        }
    }

    pub(super) fn record_skip(&mut self, offset: u64) {
        match self.edits.last_mut() {
            Some(Edit::Skip { last, .. }) if self.is_skipping => *last = offset,
            _ => self.edits.push(Edit::Skip { first: offset, last: offset }),
        }
    }
}
