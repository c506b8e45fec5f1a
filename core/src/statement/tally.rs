//! One balance over time, of which movements give the changes and entries give a few values.

use ethnum::I256;

use crate::LedgerSeq;

/// One balance over time.
///
/// Time is cut into stretches in which no movement is missing. One sight of the balance gives its
/// value throughout its stretch, also at the points that were marked earlier.
#[derive(Clone, Debug)]
pub(super) struct Tally {
    /// For each stretch, the balance less `moved`.
    offsets: Vec<Offset>,
    /// The sum of every change so far. It is wide enough for any number of them.
    moved: I256,
    /// The ledger after which the present stretch's balance was last seen.
    seen_after: Option<LedgerSeq>,
}

#[derive(Clone, Copy, Debug)]
enum Offset {
    Unknown,
    /// From there being no room for an entry. The entry itself, if one turns up, is believed.
    Inferred(I256),
    Seen(I256),
}

/// A point in a [`Tally`]. The default is its start.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    stretch: usize,
    moved: I256,
}

/// An entry that is not what the movements since the last one lead to.
pub(super) struct Mismatch {
    pub(super) since: Option<LedgerSeq>,
    pub(super) expected: I256,
}

impl Mark {
    pub(super) fn is_in_stretch_of(self, other: Self) -> bool {
        self.stretch == other.stretch
    }

    pub(super) fn moved_since(self, earlier: Self) -> I256 {
        self.moved - earlier.moved
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self { offsets: vec![Offset::Unknown], moved: I256::ZERO, seen_after: None }
    }
}

impl Tally {
    pub(super) fn mark(&self) -> Mark {
        Mark { stretch: self.offsets.len() - 1, moved: self.moved }
    }

    pub(super) fn balance_at(&self, mark: Mark) -> Option<I256> {
        match self.offsets.get(mark.stretch)? {
            Offset::Unknown => None,
            Offset::Inferred(offset) | Offset::Seen(offset) => Some(*offset + mark.moved),
        }
    }

    pub(super) fn add(&mut self, change: i128) {
        self.moved += I256::from(change);
    }

    /// Starts a new stretch, because movements may be missing here.
    pub(super) fn cut(&mut self) {
        self.offsets.push(Offset::Unknown);
        self.seen_after = None;
    }

    /// Takes the balance as an entry has it after a ledger. A mismatch starts a new stretch.
    pub(super) fn see(&mut self, balance: i128, after: LedgerSeq) -> Option<Mismatch> {
        let offset = I256::from(balance) - self.moved;
        let since = self.seen_after.replace(after);
        match self.offsets.last_mut()? {
            Offset::Seen(known) if *known != offset => {
                let expected = *known + self.moved;
                self.offsets.push(Offset::Seen(offset));
                Some(Mismatch { since, expected })
            }
            present => {
                *present = Offset::Seen(offset);
                None
            }
        }
    }

    pub(super) fn infer_zero(&mut self) {
        if let Some(present @ Offset::Unknown) = self.offsets.last_mut() {
            *present = Offset::Inferred(-self.moved);
        }
    }
}
