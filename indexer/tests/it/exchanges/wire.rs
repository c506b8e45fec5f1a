//! How each venue writes a trade, on its socket and over REST.

use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

/// Small, so that a gap takes several pages.
const PAGE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wire {
    Binance,
    Bitstamp,
    Coinbase,
    Kraken,
}

#[derive(Clone)]
pub(super) struct Trade {
    pub(super) id: i64,
    pub(super) at: Timestamp,
    pub(super) price: String,
    pub(super) amount: String,
    pub(super) buys: bool,
}

impl Trade {
    /// The one before a test's first, which shows that the venue's history reaches far back.
    pub(super) fn ancient() -> Self {
        let at = "2020-01-01T00:00:00Z".parse().unwrap();
        Self { id: 500, at, price: "1".to_owned(), amount: "1".to_owned(), buys: true }
    }

    pub(super) fn side(&self) -> &'static str {
        if self.buys { "buy" } else { "sell" }
    }
}

impl Wire {
    pub(super) fn name(self) -> &'static str {
        ["binance", "bitstamp", "coinbase", "kraken"][self as usize]
    }

    pub(super) fn frame(self, it: &Trade) -> String {
        let mut row = self.row(it);
        let mut with = |more: Value| {
            row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            row.clone()
        };
        match self {
            Self::Binance => {
                let data = with(json!({"e": "aggTrade", "E": 1, "s": "XLMUSD"}));
                json!({"stream": "xlmusd@aggTrade", "data": data}).to_string()
            }
            Self::Coinbase => with(json!({"type": "match", "product_id": "XLM-USD"})).to_string(),
            Self::Bitstamp => {
                let data = json!({
                    "id": it.id, "price_str": it.price, "amount_str": it.amount, "price": 9.9,
                    "microtimestamp": it.at.as_microsecond().to_string(), "type": u8::from(!it.buys),
                });
                json!({"event": "trade", "channel": "live_trades_xlmusd", "data": data}).to_string()
            }
            Self::Kraken => {
                let (Trade { id, at, price, amount, .. }, side) = (it, it.side());
                format!(
                    r#"{{"channel":"trade","type":"update","data":[{{"symbol":"XLM/USD","side":"{side}","price":{price},"qty":{amount},"trade_id":{id},"timestamp":"{at}"}}]}}"#
                )
            }
        }
    }

    fn row(self, it: &Trade) -> Value {
        let Trade { id, at, price, amount, buys } = it;
        match self {
            Self::Binance => {
                let fill = if price == "0" { -1 } else { *id };
                json!({"a": id, "p": price, "q": amount, "f": fill, "l": fill, "T": at.as_millisecond(), "m": !buys, "M": true})
            }
            Self::Bitstamp => json!({
                "tid": id.to_string(), "date": at.as_second().to_string(), "price": price,
                "amount": amount, "type": u8::from(!buys).to_string(),
            }),
            Self::Coinbase => json!({
                "trade_id": id, "price": price, "size": amount, "time": at.to_string(),
                "side": if *buys { "sell" } else { "buy" },
            }),
            Self::Kraken => {
                let seconds = format!("{}.{:06}", at.as_second(), at.subsec_microsecond());
                let seconds: Value = seconds.parse().unwrap();
                json!([price, amount, seconds, &it.side()[..1], "l", "", id])
            }
        }
    }

    /// The answer to a message, and whether that was a subscription to XLM/USD.
    pub(super) fn answer(self, message: &str) -> (Value, bool) {
        let names = |pair: &str| message.contains(pair);
        match self {
            Self::Kraken if names("ping") => (json!({"method": "pong"}), false),
            Self::Bitstamp if names("heartbeat") || names("noanswer") => {
                (json!({"event": "bts:heartbeat"}), false)
            }
            Self::Kraken if names("\"XLM/USD\"") => {
                (json!({"method": "subscribe", "success": true}), true)
            }
            Self::Coinbase if names("\"XLM-USD\"") => (json!({"type": "subscriptions"}), true),
            Self::Bitstamp if names("\"live_trades_xlmusd\"") => {
                (json!({"event": "bts:subscription_succeeded"}), true)
            }
            Self::Kraken => {
                (json!({"method": "subscribe", "success": false, "error": "no such pair"}), false)
            }
            Self::Coinbase => (json!({"type": "error", "reason": "no such pair"}), false),
            _ => (json!({"event": "bts:error", "data": {"message": "no such pair"}}), false),
        }
    }

    /// The same for a subscription that names OLD/USD. Only Kraken's refusal says which pair it means.
    pub(super) fn answers_with_old_pair(
        self,
        message: &str,
        is_delisted: bool,
    ) -> Vec<(Value, bool)> {
        let granted = self.answer(&message.replace("old", "xlm"));
        match (self, is_delisted) {
            (Self::Kraken, true) => {
                let refusal = json!({"success": false, "error": "delisted", "symbol": "OLD/USD"});
                vec![(refusal, false)]
            }
            (_, true) => vec![self.answer("")],
            (Self::Kraken, false) => vec![(granted.0.clone(), false), granted],
            (Self::Bitstamp, false) => vec![(granted.0, false)],
            (_, false) => vec![granted],
        }
    }

    /// The headers and the body of a page of `trades`, which ascend. `None` for another market.
    pub(super) fn page(self, url: &Url, trades: &[Trade]) -> Option<(String, Value)> {
        let param =
            |name: &str| url.query_pairs().find(|it| it.0 == name).map(|it| it.1.into_owned());
        let number = |name: &str| param(name).map(|text| text.parse::<i128>().unwrap());
        let rows = |page: &[&Trade]| page.iter().map(|it| self.row(it)).collect::<Value>();
        let those = |takes: &dyn Fn(&Trade) -> bool| {
            trades.iter().filter(|it| takes(it)).collect::<Vec<_>>()
        };
        let mut page: Vec<&Trade> = match (self, url.path()) {
            (Self::Binance, "/api/v3/aggTrades") if param("symbol")? == "XLMUSD" => those(&|it| {
                number("fromId").is_some_and(|id| i128::from(it.id) >= id)
                    || number("startTime")
                        .is_some_and(|at| i128::from(it.at.as_millisecond()) >= at)
            }),
            (Self::Kraken, "/0/public/Trades")
                if ["XLMUSD", "XBTUSD"].contains(&&*param("pair")?) =>
            {
                those(&|it| Some(it.at.as_nanosecond()) > number("since"))
            }
            (Self::Coinbase, "/products/XLM-USD/trades") => {
                those(&|it| number("after").is_none_or(|id| i128::from(it.id) < id))
            }
            (Self::Bitstamp, "/api/v2/transactions/noanswer/") => Vec::new(),
            (Self::Bitstamp, "/api/v2/transactions/badrow/") => {
                return Some((String::new(), json!([{"tid": "1"}])));
            }
            (Self::Bitstamp, "/api/v2/transactions/xlmusd/") => {
                let windows = [("minute", 60), ("hour", 3_600), ("day", 86_400)];
                let (_, seconds) = windows.iter().find(|it| param("time").unwrap() == it.0)?;
                those(&|it| Timestamp::now().duration_since(it.at).as_secs() < *seconds)
            }
            _ => return None,
        };
        if matches!(self, Self::Coinbase | Self::Bitstamp) {
            page.reverse();
        }
        page.truncate(if self == Self::Bitstamp { usize::MAX } else { PAGE });
        Some(match (self, page.last()) {
            (Self::Kraken, last) => {
                let last = last.map_or(param("since")?, |it| it.at.as_nanosecond().to_string());
                let result = json!({"XXLMZUSD": rows(&page), "last": last});
                (String::new(), json!({"error": [], "result": result}))
            }
            (Self::Coinbase, Some(last)) => (format!("CB-AFTER: {}\r\n", last.id), rows(&page)),
            _ => (String::new(), rows(&page)),
        })
    }
}
