//! What is known to be complete. There are no cursors: a gap is whatever lies between two spans.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Pair, Trade, venues::Numbering};

/// A place in a market's trades.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TradePosition {
    pub(crate) id: i64,
    pub(crate) at: Timestamp,
}

/// Every trade that the venue has from `first` to `last` is stored. `first.at` may be earlier than
/// that trade, if there is known to be no other in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TradeSpan {
    pub(crate) first: TradePosition,
    pub(crate) last: TradePosition,
    /// The venue was asked for the gap before it, and does not have it.
    pub(crate) lost_before: bool,
}

impl TradeSpan {
    pub(crate) fn new(first: TradePosition, last: TradePosition) -> Self {
        Self { first, last, lost_before: false }
    }

    /// Joins those that overlap or touch.
    pub(crate) fn merged(mut spans: Vec<Self>) -> Vec<Self> {
        spans.sort();
        let mut merged = Vec::<Self>::new();
        for span in spans {
            match merged.last_mut().filter(|it| span.first.id <= it.last.id.saturating_add(1)) {
                Some(before) => {
                    before.lost_before |= span.lost_before && span.first.id == before.first.id;
                    before.first.at = before.first.at.min(span.first.at);
                    before.last = before.last.max(span.last);
                }
                None => merged.push(span),
            }
        }
        merged
    }
}

/// Works out which span each trade of one connection shows to be complete.
pub(crate) struct SpanTracker {
    numbering: Numbering,
    connected_at: Timestamp,
    /// By pair, the last trade since which nothing was missed.
    unbroken_since: BTreeMap<Pair, TradePosition>,
}

impl SpanTracker {
    pub(crate) fn new(numbering: Numbering, connected_at: Timestamp) -> Self {
        Self { numbering, connected_at, unbroken_since: BTreeMap::new() }
    }

    /// Where ids tell what is missing, a trade proves only itself. Elsewhere a connection is
    /// believed to skip nothing, from its first trade that is too new to be a repeat.
    pub(crate) fn record(&mut self, trade: &Trade) -> TradeSpan {
        let position = trade.position();
        let before = self.unbroken_since.get(&trade.pair).copied();
        let is_news =
            before.map_or(position.at >= self.connected_at, |before| position.id > before.id);
        if self.numbering != Numbering::Sparse || !is_news {
            return TradeSpan::new(position, position);
        }
        self.unbroken_since.insert(trade.pair.clone(), position);
        TradeSpan::new(before.unwrap_or(position), position)
    }

    /// A frame could not be read or kept, and may have been any pair's trade.
    pub(crate) fn note_missed_frame(&mut self, now: Timestamp) {
        *self = Self::new(self.numbering, now);
    }
}
