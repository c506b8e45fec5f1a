//! Coinbase Exchange's matches, which name the maker's side, and its pages from the newest back.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{
    Dialect, Frame, Numbering, PAGE_TRADES, Paging, Profile, Result, Subscription, TradePage,
    Venue, VenueReply, id_of, parse, time_in, trade, unknown,
};
use crate::model::{Decimal, Pair, Refill, Side, Trade, refill::FIRST_ID};

pub(super) struct Coinbase;

#[derive(Deserialize)]
struct Envelope {
    r#type: String,
    #[serde(default)]
    product_id: String,
    last_trade_id: Option<Decimal>,
    message: Option<String>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    trade_id: Decimal,
    price: Decimal,
    size: Decimal,
    side: Side,
    time: String,
}

impl Row {
    fn trade(self, pair: Pair) -> Result<Trade> {
        let side = if self.side == Side::Buy { Side::Sell } else { Side::Buy };
        let figures = [self.trade_id, self.price, self.size];
        trade(Venue::Coinbase, pair, figures, time_in(&self.time)?, side)
    }
}

impl Dialect for Coinbase {
    fn profile(&self) -> Profile {
        Profile {
            socket: "wss://ws-feed.exchange.coinbase.com",
            rest: "https://api.exchange.coinbase.com",
            spacing: Duration::from_millis(200),
            keep_alive: None,
            dollar: "USD",
            numbering: Numbering::Consecutive,
            paging: Paging::Backwards,
        }
    }

    fn subscription(&self, pairs: &[Pair]) -> Subscription {
        let products: Vec<_> = pairs.iter().map(|pair| pair.joined("-")).collect();
        let channels =
            ["matches", "heartbeat"].map(|it| json!({"name": it, "product_ids": products}));
        let message = json!({"type": "subscribe", "channels": channels});
        Subscription { query: None, messages: vec![message.to_string()], confirmations: 1 }
    }

    fn frame(&self, text: &str, _: &[Pair]) -> Result<Frame> {
        let frame: Envelope = parse(text)?;
        Ok(match (frame.r#type.as_str(), frame.last_trade_id) {
            ("match" | "last_match", _) => {
                Frame::Trades(vec![parse::<Row>(text)?.trade(frame.product_id.parse()?)?])
            }
            ("heartbeat", Some(id)) => Frame::Newest(frame.product_id.parse()?, id_of(&id)?),
            ("heartbeat", None) => Frame::Noise,
            ("subscriptions", _) => Frame::Subscribed,
            ("error", _) => Frame::Error(
                frame.message.into_iter().chain(frame.reason).collect::<Vec<_>>().join(": "),
            ),
            (other, _) => return Err(unknown("type", other)),
        })
    }

    fn request(&self, refill: &Refill) -> String {
        let after = refill.cursor.as_ref().map(|cursor| {
            let encoded = url::form_urlencoded::byte_serialize(cursor.as_bytes());
            format!("&after={}", encoded.collect::<String>())
        });
        let product = refill.pair.joined("-");
        let after = after.unwrap_or_default();
        format!("/products/{product}/trades?limit={PAGE_TRADES}{after}")
    }

    fn reply(
        &self,
        refill: &Refill,
        body: &str,
        older: Option<&str>,
        _: Timestamp,
    ) -> Result<VenueReply> {
        let rows = parse::<Vec<Row>>(body)?.into_iter();
        let trades = rows.map(|row| row.trade(refill.pair.clone())).collect::<Result<Vec<_>>>()?;
        let oldest = trades.iter().map(|trade| trade.trade_id).min();
        let next = older.zip(oldest).map(|(cursor, oldest)| match refill.gap.before {
            // A cursor that shows itself to be a trade id can skip what is stored already.
            Some(end) if cursor == oldest.to_string() => {
                oldest.min(end.id.saturating_add(1)).to_string()
            }
            _ => cursor.to_owned(),
        });
        // Pages that run out above the market's first trade have been cut short.
        let is_whole = refill.cursor.is_none() || refill.is_recent();
        let reaches_since = oldest.map_or(is_whole, |oldest| oldest <= FIRST_ID);
        Ok(VenueReply::Page(TradePage { trades, next, reaches_since }))
    }
}
