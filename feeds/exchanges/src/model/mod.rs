//! The pure half: no I/O, and no clock but the times that it is given.

mod decimal;
mod pair;
mod refill;
mod rows;
mod spans;
mod venues;

pub use self::{
    decimal::Decimal,
    pair::Pair,
    rows::{Rate, Side, Trade},
    venues::Venue,
};
pub(crate) use self::{
    refill::{Refill, TradeGap},
    spans::{SpanTracker, TradePosition, TradeSpan},
    venues::{Dialect, Frame, TradePage, VenueReply, ecb},
};

/// Enough of a venue's own words to tell what it meant.
const QUOTED_CHARS: usize = 200;

/// Why a frame, a reply or a file gives no rows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl Unreadable {
    pub(crate) fn new(why: impl std::fmt::Display) -> Self {
        Self(excerpt(&why.to_string()))
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        // Its position is within a part of the frame, and would mislead.
        let why = error.to_string();
        let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
        Self::new(if error.is_data() { why.to_owned() } else { format!("not JSON: {why}") })
    }
}

/// The start of a venue's text, fit for a log line and for the store.
pub(crate) fn excerpt(text: &str) -> String {
    ledgerproof_core::text::printable(&text.trim().chars().take(QUOTED_CHARS).collect::<String>())
}
