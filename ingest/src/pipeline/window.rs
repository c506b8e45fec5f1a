use std::sync::Arc;

use ledgerproof_core::{LedgerRange, LedgerSeq, lake::LakeLedger};

use super::Options;
use crate::Checked;

/// Consecutive checked ledgers, written as one unit.
#[derive(Clone)]
pub(super) struct Batch {
    pub(super) range: LedgerRange,
    pub(super) ledgers: Vec<Arc<LakeLedger>>,
    bytes: usize,
}

/// Gathers ascending ledgers into windows.
pub(super) struct Batcher<'a> {
    options: &'a Options,
    open: Option<Batch>,
}

impl<'a> Batcher<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        Self { options, open: None }
    }

    /// Returns the window that this ledger does not fit into.
    pub(super) fn push(&mut self, Checked { ledger, bytes, .. }: Checked) -> Option<Batch> {
        let (sequence, options) = (ledger.sequence(), self.options);
        let range = LedgerRange::single(sequence);
        match &mut self.open {
            Some(open) if open.takes(sequence, bytes, options) => {
                (open.range, open.bytes) = (open.range.hull(range), open.bytes + bytes);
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
    pub(super) fn cut(options: &'a Options, ledgers: impl Iterator<Item = Checked>) -> Vec<Batch> {
        let mut batcher = Self::new(options);
        let mut windows: Vec<_> = ledgers.filter_map(|ledger| batcher.push(ledger)).collect();
        windows.extend(batcher.finish());
        windows
    }
}

impl Batch {
    fn takes(&self, next: LedgerSeq, bytes: usize, options: &Options) -> bool {
        self.range.last().next() == Some(next)
            && !next.0.is_multiple_of(options.window_ledgers.max(1))
            && self.bytes + bytes <= options.window_bytes
    }
}
