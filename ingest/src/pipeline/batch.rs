use std::sync::Arc;

use ledgerproof_core::{LedgerRange, LedgerSeq, lake::LakeLedger};

use super::PipelineOptions;
use crate::reader::Extracted;

/// Consecutive checked ledgers, written as one unit.
#[derive(Clone)]
pub(super) struct Batch {
    pub(super) range: LedgerRange,
    pub(super) ledgers: Vec<Arc<LakeLedger>>,
    bytes: usize,
}

/// Gathers ascending ledgers into windows.
pub(super) struct Batcher<'a> {
    options: &'a PipelineOptions,
    open: Option<Batch>,
}

impl<'a> Batcher<'a> {
    pub(super) fn new(options: &'a PipelineOptions) -> Self {
        Self { options, open: None }
    }

    /// Returns the window that this ledger does not fit into.
    pub(super) fn push(&mut self, Extracted { ledger, bytes, .. }: Extracted) -> Option<Batch> {
        let sequence = ledger.sequence();
        let range = LedgerRange::single(sequence);
        match &mut self.open {
            Some(open) if open.has_room_for(sequence, bytes, self.options) => {
                open.range = open.range.hull(range);
                open.bytes += bytes;
                open.ledgers.push(ledger);
                None
            }
            open => open.replace(Batch { range, ledgers: vec![ledger], bytes }),
        }
    }

    pub(super) fn finish(self) -> Option<Batch> {
        self.open
    }

    /// The windows of ledgers that are all at hand.
    pub(super) fn cut(
        options: &'a PipelineOptions,
        ledgers: impl Iterator<Item = Extracted>,
    ) -> Vec<Batch> {
        let mut batcher = Self::new(options);
        let mut windows: Vec<_> = ledgers.filter_map(|ledger| batcher.push(ledger)).collect();
        windows.extend(batcher.finish());
        windows
    }
}

impl Batch {
    fn has_room_for(&self, next: LedgerSeq, bytes: usize, options: &PipelineOptions) -> bool {
        self.range.last().next() == Some(next)
            && !next.0.is_multiple_of(options.window_ledgers.max(1))
            && self.bytes + bytes <= options.window_bytes
    }
}
