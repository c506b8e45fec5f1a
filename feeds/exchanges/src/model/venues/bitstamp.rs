//! Bitstamp, whose ids skip, and whose REST has only the last minute, hour or day.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    Dialect, Frame, Numbering, Paging, Profile, Result, Subscription, TradePage, Venue, VenueReply,
    data, parse, time_of, trade, unknown,
};
use crate::model::{Decimal, Pair, Refill, Side};

const CHANNEL: &str = "live_trades_";

/// Each window, and the seconds that it surely covers although clocks differ.
const WINDOWS: [Window; 3] = [("minute", 30), ("hour", 3_300), ("day", 86_100)];

pub(super) struct Bitstamp;

#[derive(Deserialize)]
struct Envelope<'a> {
    event: String,
    #[serde(default)]
    channel: String,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Live {
    id: Decimal,
    price_str: Decimal,
    amount_str: Decimal,
    microtimestamp: Decimal,
    r#type: Decimal,
}

#[derive(Deserialize)]
struct Row {
    tid: Decimal,
    price: Decimal,
    amount: Decimal,
    date: Decimal,
    r#type: Decimal,
}

fn side(code: &Decimal) -> Result<Side> {
    match code.to_string().as_str() {
        "0" => Ok(Side::Buy),
        "1" => Ok(Side::Sell),
        other => Err(unknown("type", other)),
    }
}

fn symbol(pair: &Pair) -> String {
    pair.joined("").to_lowercase()
}

type Window = (&'static str, i64);

fn reaches_since(window: Window, refill: &Refill, now: Timestamp) -> bool {
    now.duration_since(refill.gap.since).as_secs() <= window.1
}

/// The one that the last page named, or at first the narrowest that should do.
fn window(refill: &Refill) -> Window {
    let is_due = |window: &Window| match &refill.cursor {
        Some(name) => name == window.0,
        None => reaches_since(*window, refill, refill.started_at),
    };
    WINDOWS.into_iter().find(is_due).unwrap_or(WINDOWS[2])
}

impl Dialect for Bitstamp {
    fn profile(&self) -> Profile {
        Profile {
            socket: "wss://ws.bitstamp.net",
            rest: "https://www.bitstamp.net",
            spacing: Duration::from_millis(200),
            keep_alive: Some(r#"{"event":"bts:heartbeat"}"#),
            dollar: "USD",
            numbering: Numbering::Sparse,
            paging: Paging::Widening,
        }
    }

    fn subscription(&self, pairs: &[Pair]) -> Subscription {
        let message = |pair| {
            let channel = format!("{CHANNEL}{}", symbol(pair));
            json!({"event": "bts:subscribe", "data": {"channel": channel}}).to_string()
        };
        let messages = pairs.iter().map(message).collect();
        Subscription { query: None, messages, confirmations: pairs.len() }
    }

    fn frame(&self, text: &str, known: &[Pair]) -> Result<Frame> {
        let frame: Envelope = parse(text)?;
        Ok(match frame.event.as_str() {
            "trade" => {
                let symbol = frame.channel.strip_prefix(CHANNEL);
                let symbol = symbol.ok_or_else(|| unknown("channel", &frame.channel))?;
                let (pair, it): (_, Live) = (Pair::split(symbol, known)?, data(frame.data)?);
                let time = time_of(&it.microtimestamp, 1)?;
                let side = side(&it.r#type)?;
                let figures = [it.id, it.price_str, it.amount_str];
                Frame::Trades(vec![trade(Venue::Bitstamp, pair, figures, time, side)?])
            }
            "bts:subscription_succeeded" => Frame::Subscribed,
            "bts:error" => Frame::Error(frame.data.map_or(text, RawValue::get).to_owned()),
            "bts:request_reconnect" => Frame::Reconnect,
            other if other.starts_with("bts:") => Frame::Noise,
            other => return Err(unknown("event", other)),
        })
    }

    fn request(&self, refill: &Refill) -> String {
        format!("/api/v2/transactions/{}/?time={}", symbol(refill.pair), window(refill).0)
    }

    fn reply(
        &self,
        refill: &Refill,
        body: &str,
        _: Option<&str>,
        now: Timestamp,
    ) -> Result<VenueReply> {
        let row = |it: Row| {
            let time = time_of(&it.date, 1_000_000)?;
            let side = side(&it.r#type)?;
            trade(Venue::Bitstamp, refill.pair.clone(), [it.tid, it.price, it.amount], time, side)
        };
        let trades = parse::<Vec<Row>>(body)?.into_iter().map(row).collect::<Result<_>>()?;
        let asked = window(refill);
        let wider = WINDOWS.iter().find(|window| window.1 > asked.1);
        let reaches_since = reaches_since(asked, refill, now);
        Ok(VenueReply::Page(TradePage {
            trades,
            next: wider.map(|it| it.0.to_owned()),
            reaches_since,
        }))
    }
}
