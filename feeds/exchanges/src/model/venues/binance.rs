//! Binance's aggregated trades, which have the same ids on the socket and over REST.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Dialect, Frame, Numbering, PAGE_TRADES, Paging, Profile, Result, Subscription, TradePage,
    Venue, VenueReply, id_of, parse, time_of, trade, unknown,
};
use crate::model::{Decimal, Pair, Refill, Side, Trade};

pub(super) struct Binance;

/// A combined stream's frame, or the event alone as a single stream sends it.
#[derive(Deserialize)]
struct Envelope<'a> {
    stream: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Event {
    e: String,
    #[serde(default)]
    s: String,
}

#[derive(Deserialize)]
struct Row {
    a: Decimal,
    p: Decimal,
    q: Decimal,
    #[serde(rename = "T")]
    millis: Decimal,
    #[serde(rename = "m")]
    buyer_is_maker: bool,
    #[serde(rename = "f")]
    first_fill: Option<i64>,
    #[serde(rename = "l")]
    last_fill: Option<i64>,
}

impl Row {
    fn trade(self, pair: Pair) -> Result<Trade> {
        let side = if self.buyer_is_maker { Side::Sell } else { Side::Buy };
        let traded_at = time_of(&self.millis, 1_000)?;
        // Binance marks some aggregates up to 2022 as invalid this way, and they keep their ids.
        let has_no_fills = self.first_fill == Some(-1) && self.last_fill == Some(-1);
        if has_no_fills && self.p.is_zero() && self.q.is_zero() {
            let trade_id = id_of(&self.a)?;
            return Ok(Trade {
                venue: Venue::Binance,
                pair,
                trade_id,
                traded_at,
                price: self.p,
                amount: self.q,
                side,
            });
        }
        trade(Venue::Binance, pair, [self.a, self.p, self.q], traded_at, side)
    }
}

impl Dialect for Binance {
    fn profile(&self) -> Profile {
        Profile {
            socket: "wss://stream.binance.com:9443/stream",
            rest: "https://api.binance.com",
            // 2,400 of the 6,000 weight that a minute allows.
            spacing: Duration::from_millis(100),
            keep_alive: None,
            dollar: "USDT",
            numbering: Numbering::Consecutive,
            paging: Paging::Forwards,
        }
    }

    fn subscription(&self, pairs: &[Pair]) -> Subscription {
        let streams = pairs.iter().map(|pair| pair.joined("").to_lowercase() + "@aggTrade");
        let query = format!("streams={}", streams.collect::<Vec<_>>().join("/"));
        Subscription { query: Some(query), ..Subscription::default() }
    }

    fn frame(&self, text: &str, known: &[Pair]) -> Result<Frame> {
        let Envelope { stream, data } = parse(text)?;
        if stream.as_deref() == Some("!serverShutdown") {
            return Ok(Frame::Reconnect);
        }
        let text = data.map_or(text, RawValue::get);
        let event: Event = parse(text)?;
        match event.e.as_str() {
            "aggTrade" => {
                Ok(Frame::Trades(vec![parse::<Row>(text)?.trade(Pair::split(&event.s, known)?)?]))
            }
            "serverShutdown" => Ok(Frame::Reconnect),
            other => Err(unknown("event", other)),
        }
    }

    fn request(&self, refill: &Refill) -> String {
        let after = refill.gap.after.map(|id| id.saturating_add(1).to_string());
        let start = match refill.cursor.as_ref().or(after.as_ref()) {
            Some(id) => format!("fromId={id}"),
            None => format!("startTime={}", refill.gap.since.as_millisecond()),
        };
        format!("/api/v3/aggTrades?symbol={}&limit={PAGE_TRADES}&{start}", refill.pair.joined(""))
    }

    fn cursor_before(&self, id: i64) -> Option<String> {
        Some(id.saturating_sub(1).to_string())
    }

    fn reply(
        &self,
        refill: &Refill,
        body: &str,
        _: Option<&str>,
        _: Timestamp,
    ) -> Result<VenueReply> {
        let rows = parse::<Vec<Row>>(body)?.into_iter();
        let trades = rows.map(|row| row.trade(refill.pair.clone())).collect::<Result<Vec<_>>>()?;
        let next = trades.iter().map(|it| it.trade_id.saturating_add(1)).max();
        let next = next.map(|id| id.to_string());
        let reaches_since = refill.cursor.is_none();
        Ok(VenueReply::Page(TradePage { trades, next, reaches_since }))
    }
}
