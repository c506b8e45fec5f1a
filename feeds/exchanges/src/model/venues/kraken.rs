//! Kraken's v2 socket, whose prices are JSON numbers, and its paging by nanosecond.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{json, value::RawValue};

use super::{
    Dialect, Frame, Numbering, PAGE_TRADES, Paging, Profile, Result, Subscription, TradePage,
    Venue, VenueReply, data, parse, time_in, time_of, trade, unknown,
};
use crate::model::{Decimal, Pair, Refill, Side, Unreadable};

/// A refill starts this long before its gap, so that it overlaps what is stored.
const OVERLAP_NANOS: i128 = 1_000_000_000;

pub(super) struct Kraken;

#[derive(Deserialize)]
struct Envelope<'a> {
    channel: Option<String>,
    method: Option<String>,
    success: Option<bool>,
    error: Option<String>,
    symbol: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Live {
    symbol: String,
    side: Side,
    price: Decimal,
    qty: Decimal,
    trade_id: Decimal,
    timestamp: String,
}

#[derive(Deserialize)]
struct Answer<'a> {
    error: Vec<String>,
    #[serde(borrow, default)]
    result: BTreeMap<String, &'a RawValue>,
}

/// Price, volume, seconds, side, order type, remarks and id.
type Row = (Decimal, Decimal, Decimal, Side, IgnoredAny, IgnoredAny, Decimal);

/// Assets that REST also accepts behind an X, or for a currency a Z.
const PREFIXED: &[&str] = &[
    "XETC", "XETH", "XLTC", "XMLN", "XREP", "XXBT", "XXDG", "XXLM", "XXMR", "XXRP", "XZEC", "ZAUD",
    "ZCAD", "ZEUR", "ZGBP", "ZJPY", "ZUSD",
];

/// The pair as the socket names it.
pub(super) fn canonicalize(pair: &Pair) -> Pair {
    let name = |asset: &str| match &asset[usize::from(PREFIXED.contains(&asset))..] {
        "XBT" => "BTC".to_owned(),
        "XDG" => "DOGE".to_owned(),
        other => other.to_owned(),
    };
    Pair { base: name(&pair.base), quote: name(&pair.quote) }
}

/// REST still knows two assets by their old names.
fn rest_name(asset: &str) -> &str {
    match asset {
        "BTC" => "XBT",
        "DOGE" => "XDG",
        other => other,
    }
}

impl Dialect for Kraken {
    fn profile(&self) -> Profile {
        Profile {
            socket: "wss://ws.kraken.com/v2",
            rest: "https://api.kraken.com",
            spacing: Duration::from_secs(1),
            keep_alive: Some(r#"{"method":"ping"}"#),
            dollar: "USD",
            numbering: Numbering::MostlyConsecutive,
            paging: Paging::Forwards,
        }
    }

    fn subscription(&self, pairs: &[Pair]) -> Subscription {
        let message =
            json!({"method": "subscribe", "params": {"channel": "trade", "symbol": pairs}});
        Subscription {
            query: None,
            messages: vec![message.to_string()],
            confirmations: pairs.len(),
        }
    }

    fn frame(&self, text: &str, _: &[Pair]) -> Result<Frame> {
        let frame: Envelope = parse(text)?;
        if frame.success == Some(false) || frame.error.is_some() {
            let why = frame.error.unwrap_or_else(|| text.to_owned());
            return Ok(Frame::Error(match frame.symbol {
                Some(symbol) => format!("{symbol}: {why}"),
                None => why,
            }));
        }
        let live = |it: Live| {
            let pair = canonicalize(&it.symbol.parse()?);
            let time = time_in(&it.timestamp)?;
            trade(Venue::Kraken, pair, [it.trade_id, it.price, it.qty], time, it.side)
        };
        match (frame.channel.as_deref(), frame.method.as_deref()) {
            (Some("trade"), _) => {
                let trades = data::<Vec<Live>>(frame.data)?.into_iter().map(live);
                trades.collect::<Result<_>>().map(Frame::Trades)
            }
            (None, Some("subscribe")) => Ok(Frame::Subscribed),
            (Some("status" | "heartbeat"), _) | (None, Some(_)) => Ok(Frame::Noise),
            (Some(other), _) => Err(unknown("channel", other)),
            (None, None) => Err(Unreadable::new("missing field `channel`")),
        }
    }

    fn request(&self, refill: &Refill) -> String {
        let Pair { base, quote } = refill.pair;
        let start = || (refill.gap.since.as_nanosecond() - OVERLAP_NANOS).max(0).to_string();
        let since = refill.cursor.clone().unwrap_or_else(start);
        let pair = [rest_name(base), rest_name(quote)].concat();
        format!("/0/public/Trades?pair={pair}&since={since}&count={PAGE_TRADES}")
    }

    /// Its pages go by time, so this asks for the oldest trade that it has.
    fn cursor_before(&self, _: i64) -> Option<String> {
        Some("0".to_owned())
    }

    fn reply(
        &self,
        refill: &Refill,
        body: &str,
        _: Option<&str>,
        _: Timestamp,
    ) -> Result<VenueReply> {
        let Answer { error, mut result } = parse(body)?;
        // Warnings begin with a W.
        if let Some(error) = error.into_iter().find(|error| !error.starts_with('W')) {
            let says = |words: [&str; 2]| words.iter().any(|word| error.contains(word));
            return Ok(if says(["Rate limit", "Too many"]) {
                VenueReply::Limited
            } else if says(["EQuery:", "Invalid arguments"]) {
                VenueReply::Refused(error)
            } else {
                VenueReply::Unavailable(error)
            });
        }
        let last = result.remove("last").map(|last| parse::<Decimal>(last.get())).transpose()?;
        let rows = result.into_values().next().ok_or_else(|| Unreadable::new("no trades in it"))?;
        let row = |(price, amount, seconds, side, _, _, id): Row| {
            let time = time_of(&seconds, 1_000_000)?;
            trade(Venue::Kraken, refill.pair.clone(), [id, price, amount], time, side)
        };
        let trades = parse::<Vec<Row>>(rows.get())?.into_iter().map(row).collect::<Result<_>>()?;
        let next = last.map(|it| it.to_string());
        let reaches_since = refill.cursor.is_none();
        Ok(VenueReply::Page(TradePage { trades, next, reaches_since }))
    }
}
