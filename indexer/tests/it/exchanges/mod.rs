//! `exchanges`, against venues on loopback.

mod backfill;
mod following;
mod mock;
mod names;
mod wire;

use jiff::{SignedDuration, Timestamp};
use ledgerproof_containers::testing::eventually;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use self::{
    mock::{MockVenue, Order},
    wire::{Trade, Wire},
};
use crate::support::Indexer;

/// One venue's XLM/USD market, and empty stores.
struct Market {
    indexer: Indexer,
    venue: MockVenue,
    random: ChaCha8Rng,
}

/// With no lake, and no proxy before loopback.
fn indexer() -> Indexer {
    Indexer::new().with("LEDGERPROOF_LAKE", "none").with("NO_PROXY", "127.0.0.1")
}

/// Stores that hold trades of Coinbase from each of the last 30 hours.
pub(crate) fn backfilled() -> Indexer {
    let mut market = Market::new(Wire::Coinbase);
    market.history(30);
    market.indexer.ok(&["exchanges", "backfill", "--since", "2d"]);
    backfill::store_rates(&market.indexer)
}

impl Market {
    /// Every command of its indexer has this venue alone, and both its endpoints.
    fn new(wire: Wire) -> Self {
        let venue = MockVenue::new(wire);
        let indexer = indexer()
            .with("LEDGERPROOF_EXCHANGES_VENUE", wire.name())
            .with("LEDGERPROOF_EXCHANGES_PAIR", "XLM/USD")
            .with("LEDGERPROOF_EXCHANGES_WS_URL", &format!("ws://{}", venue.listener.address))
            .with("LEDGERPROOF_EXCHANGES_REST_URL", &format!("http://{}", venue.listener.address))
            .with("LEDGERPROOF_EXCHANGES_RETRY_WAIT", "100ms")
            .with("LEDGERPROOF_EXCHANGES_PING_EVERY", "700ms");
        Self { indexer, venue, random: ChaCha8Rng::seed_from_u64(wire as u64) }
    }

    /// Makes a trade that only REST knows of, and returns its frame.
    fn trade_at(&mut self, at: Timestamp) -> String {
        let mut state = self.venue.state();
        let random = &mut self.random;
        let step = if self.venue.wire == Wire::Bitstamp { random.random_range(2..50) } else { 1 };
        let last = state.trades.last();
        let micros = at.as_microsecond().max(last.map_or(0, |it| it.at.as_microsecond() + 1));
        let trade = Trade {
            id: last.map_or(500, |last| last.id) + step,
            at: Timestamp::from_microsecond(micros).unwrap(),
            price: format!("0.2{:020}1", random.random::<u64>()),
            amount: format!("{}.00000001", random.random_range(0..9_000)),
            buys: random.random(),
        };
        state.trades.push(trade.clone());
        self.venue.wire.frame(&trade)
    }

    /// A trade in the middle of each of so many past hours.
    fn history(&mut self, hours: i64) {
        for hour in (0..hours).rev() {
            self.trade_at(Timestamp::now() - SignedDuration::from_mins(hour * 60 + 30));
        }
    }

    /// Makes trades, and sends them if a socket is subscribed.
    fn trade(&mut self, count: u32) {
        for _ in 0..count {
            let frame = self.trade_at(Timestamp::now());
            self.order(Order::Send(frame));
        }
    }

    fn order(&self, order: Order) {
        if let Some(socket) = &self.venue.state().socket {
            _ = socket.send(order);
        }
    }

    fn await_subscription(&self) {
        eventually("it subscribes", || self.venue.state().socket.as_ref().map(drop));
    }

    /// Waits until exactly these of the venue's trades are stored, and holds the candles to them.
    #[track_caller]
    fn expect_stored(&self, is_stored: impl Fn(usize) -> bool) {
        let row = |it: &Trade| {
            let id = it.id.to_string();
            let side = it.side();
            json!({"id": id, "price": it.price, "amount": it.amount, "side": side})
        };
        let trades = self.venue.state().trades.clone();
        let expected = trades.iter().enumerate().filter(|(index, _)| is_stored(*index));
        let expected: Vec<_> = expected.map(|(_, trade)| row(trade)).collect();
        // A page that reaches back to the ancient trade stores that too.
        let sql = "SELECT trade_id::text AS id, price, amount, side FROM exchange_trades \
                   WHERE traded_at > '2021-01-01' ORDER BY trade_id";
        let stored = eventually("every trade is stored", || {
            Some(self.indexer.sql("served", sql)).filter(|rows| rows.len() >= expected.len())
        });
        assert_eq!(stored, expected);

        let differing = "WITH fresh AS ( \
                SELECT period, date_trunc(period, traded_at), \
                    (array_agg(price ORDER BY trade_id))[1], max(price), min(price), \
                    (array_agg(price ORDER BY trade_id DESC))[1], \
                    sum(amount), sum(amount * price), count(*) \
                FROM exchange_trades, unnest(ARRAY['minute', 'hour', 'day']) period GROUP BY 1, 2), \
            kept AS (SELECT period, starts_at, open, high, low, close, base_volume, quote_volume, \
                trades FROM exchange_candles) \
            SELECT count(*) FROM ((TABLE fresh EXCEPT TABLE kept) UNION ALL (TABLE kept EXCEPT TABLE fresh)) it";
        let count = self.indexer.sql("served", differing);
        assert_eq!(count, [json!({"count": 0})]);
    }

    /// Also asks for OLD/USD, which sorts first and never trades.
    fn with_old_pair(self) -> Self {
        Self { indexer: self.indexer.with("LEDGERPROOF_EXCHANGES_PAIR", "OLD/USD,XLM/USD"), ..self }
    }

    /// A market in `status`.
    fn standing(&self, pair: &str) -> Value {
        let status = self.indexer.json(&["status", "--format", "json"]);
        assert_eq!(status["verdict"], Value::Null);
        let mut markets = status["exchanges"]["markets"].as_array().unwrap().iter();
        markets.find(|it| it["pair"] == pair).cloned().unwrap_or_default()
    }

    /// XLM/USD, once it has no gap left to fill.
    fn settled(&self) -> Value {
        eventually("no gap is open", || {
            Some(self.standing("XLM/USD")).filter(|it| it["open_gaps"] == 0)
        })
    }
}

#[test]
fn decode_prints_exact_strings_and_names_a_broken_line() {
    let mut market = Market::new(Wire::Kraken);
    let frame = market.trade_at("2026-03-01T12:00:00.000001Z".parse().unwrap());
    let trade = market.venue.state().trades[0].clone();
    let indexer = Indexer::unconfigured();
    let decode = |venue| indexer.run(&["exchanges", "decode", "--venue", venue, "frames"]);
    indexer.write("frames", format!("{{\"chan\n{frame}\n"));
    let printed = decode("kraken").exits(1).logs(&["line 1"]).stdout;
    let row = json!({
        "venue": "kraken", "pair": "XLM/USD", "trade_id": "501", "side": trade.side(),
        "traded_at": "2026-03-01T12:00:00.000001Z", "price": trade.price, "amount": trade.amount,
    });
    assert_eq!(crate::support::json_lines(&printed), [row]);
    decode("bitstamp").exits(2).logs(&["no frame of bitstamp"]);
    decode("ecb").exits(2).logs(&["not the ECB's XML"]);
}
