//! Paging through one gap: what to ask for next, and what each page proves.

use jiff::{SignedDuration, Timestamp};

use super::{
    Dialect, Pair, Trade, TradePosition, TradeSpan,
    venues::{Numbering, Paging, TradePage},
};

/// The longest that REST is believed to trail the socket.
const REST_LAG: SignedDuration = SignedDuration::from_mins(1);
/// No venue forgets a trade this soon.
const SURELY_KEPT: SignedDuration = SignedDuration::from_mins(1);
/// A market's first trade has this id, or 0.
pub(super) const FIRST_ID: i64 = 1;

/// Trades that may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TradeGap {
    /// The id of the trade before it. `None` at the start of what is wanted.
    pub(crate) after: Option<i64>,
    /// The time of that trade, or of that start.
    pub(crate) since: Timestamp,
    /// `None` if it reaches to the present.
    pub(crate) before: Option<TradePosition>,
}

pub(crate) struct Refill<'a> {
    dialect: &'static dyn Dialect,
    pub(crate) pair: &'a Pair,
    pub(super) gap: TradeGap,
    pub(super) started_at: Timestamp,
    /// From the page before.
    pub(super) cursor: Option<String>,
    /// The trade of the pages so far that lies furthest in their direction.
    edge: Option<TradePosition>,
    newest_id: Option<i64>,
    /// The first page, while the venue is asked whether it has anything older.
    held: Option<TradePage>,
    /// Whether the pages so far began at the gap's start, and had no trade after it.
    is_at_start: bool,
    is_done: bool,
    /// Whether the last page joined the gap's start.
    is_joined: bool,
}

impl<'a> Refill<'a> {
    pub(crate) fn new(
        dialect: &'static dyn Dialect,
        pair: &'a Pair,
        gap: TradeGap,
        now: Timestamp,
    ) -> Self {
        let cursor = None;
        let edge = None;
        let newest_id = None;
        Self {
            dialect,
            pair,
            gap,
            started_at: now,
            cursor,
            edge,
            newest_id,
            held: None,
            is_at_start: false,
            is_done: false,
            is_joined: false,
        }
    }

    /// Whether the venue has given all that it has.
    pub(crate) fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether what is still missing at the end will stay so, rather than be too new for REST.
    pub(crate) fn is_final(&self) -> bool {
        let is_visible = |before: TradePosition| {
            self.newest_id >= Some(before.id)
                || self.started_at.duration_since(before.at) > REST_LAG
        };
        self.is_done && self.gap.before.is_some_and(is_visible)
    }

    /// Whether the venue's memory ends short of the gap's start, with no trade to mark where.
    pub(crate) fn is_out_of_reach(&self) -> bool {
        let forgets = self.dialect.profile().paging == Paging::Widening;
        let is_unmarked = self.gap.before.is_none() && self.newest_id.is_none();
        forgets && self.is_done && !self.is_joined && is_unmarked
    }

    /// Whether the gap began too recently for the venue to have forgotten any of it.
    pub(super) fn is_recent(&self) -> bool {
        self.started_at.duration_since(self.gap.since) <= SURELY_KEPT
    }

    /// A venue that has pruned the start of a range answers from its oldest trade on, just as a
    /// quiet market would. So a first page is held back until an older trade tells the two apart.
    fn hold_until_start_is_known(&mut self, page: TradePage) -> Option<TradePage> {
        let oldest = page.trades.iter().map(Trade::position).min();
        let shows_start = |it: &TradePosition| it.at < self.gap.since || it.id <= FIRST_ID;
        if let Some(held) = self.held.take() {
            return Some(TradePage {
                reaches_since: oldest.as_ref().is_some_and(shows_start),
                ..held
            });
        }
        if self.gap.after.is_none()
            && self.cursor.is_none()
            && !self.is_recent()
            && let Some(oldest) = oldest.filter(|it| !shows_start(it))
            && let Some(cursor) = self.dialect.cursor_before(oldest.id)
        {
            self.cursor = Some(cursor);
            self.held = Some(page);
            return None;
        }
        Some(page)
    }

    /// Returns the trades to store, and the spans that they complete.
    pub(crate) fn take(&mut self, page: TradePage) -> (Vec<Trade>, Vec<TradeSpan>) {
        let Some(TradePage { mut trades, next, mut reaches_since }) =
            self.hold_until_start_is_known(page)
        else {
            return (Vec::new(), Vec::new());
        };
        let profile = self.dialect.profile();
        let TradeGap { after, since, before } = self.gap;
        trades.sort_by_key(|trade| trade.trade_id);
        let oldest = trades.first().map(Trade::position);
        let newest = trades.last().map(Trade::position);
        self.newest_id = self.newest_id.max(newest.map(|it| it.id));
        if after.is_none() {
            reaches_since |= self.is_at_start || oldest.is_some_and(|oldest| oldest.at < since);
            trades.retain(|trade| trade.traded_at >= since);
        }

        let mut positions: Vec<_> = trades.iter().map(Trade::position).collect();
        positions.extend(self.edge.filter(|edge| after.is_some() || edge.at >= since));
        positions.sort();
        let mut spans: Vec<_> = match profile.numbering {
            Numbering::Consecutive => positions.iter().map(|it| TradeSpan::new(*it, *it)).collect(),
            _ => positions
                .first()
                .zip(positions.last())
                .map(|(a, b)| TradeSpan::new(*a, *b))
                .into_iter()
                .collect(),
        };
        if after.is_none()
            && reaches_since
            && let Some(first) = spans.first_mut()
        {
            first.first.at = since;
        }
        self.is_at_start = reaches_since && spans.is_empty() && profile.paging == Paging::Forwards;

        let is_joined = match after {
            Some(after) => oldest.is_some_and(|oldest| oldest.id <= after.saturating_add(1)),
            None => reaches_since,
        };
        let (edge, goes_on) = match profile.paging {
            Paging::Forwards => {
                let is_short = |it: TradePosition| {
                    before.map_or(it.at < self.started_at, |end| it.id < end.id)
                };
                let is_further = newest.map(|it| it.id) > self.edge.map(|it| it.id);
                (newest, is_further && newest.is_some_and(is_short))
            }
            Paging::Backwards => {
                let is_further = |it: TradePosition| self.edge.is_none_or(|edge| it.id < edge.id);
                (oldest, !is_joined && oldest.is_some_and(is_further))
            }
            Paging::Widening => (None, !is_joined),
        };
        (self.is_done, self.is_joined) = (!goes_on || next.is_none(), is_joined);
        (self.edge, self.cursor) = (edge, next);
        (trades, TradeSpan::merged(spans))
    }
}
