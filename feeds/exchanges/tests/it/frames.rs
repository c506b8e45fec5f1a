//! What each venue's frames mean.

use ledgerproof_exchanges::Venue;

use super::{KRAKEN, KRAKEN_ROW, check, read, refused};

const BINANCE: &str = r#"{"stream":"xlmusdt@aggTrade","data":{"e":"aggTrade","E":1772366400999,"s":"XLMUSDT","a":7,"p":"0.25100000","q":"400.00000000","f":1,"l":2,"T":1772366400123,"m":true,"M":false}}"#;
const COINBASE: &str = r#"{"type":"match","trade_id":7,"sequence":50,"product_id":"XLM-USD","size":"0.00000001","price":"0.251","side":"sell","time":"2026-03-01T12:00:00.5Z"}"#;
const BITSTAMP: &str = r#"{"event":"trade","channel":"live_trades_xlmusd","data":{"id":7,"amount":9.9,"amount_str":"4E+2","price":9.9,"price_str":"0.251","type":0,"timestamp":"1772366400","microtimestamp":"1772366400000007"}}"#;

const FRAMES: [(Venue, &str); 4] = [
    (Venue::Binance, BINANCE),
    (Venue::Coinbase, COINBASE),
    (Venue::Bitstamp, BITSTAMP),
    (Venue::Kraken, KRAKEN),
];

#[test]
fn trades_keep_every_digit_and_give_the_takers_side() {
    check(Venue::Binance, BINANCE, &["XLM/USDT 7 2026-03-01T12:00:00.123Z 0.251 400 Sell"]);
    check(Venue::Coinbase, COINBASE, &["XLM/USD 7 2026-03-01T12:00:00.5Z 0.251 0.00000001 Buy"]);
    check(Venue::Bitstamp, BITSTAMP, &["XLM/USD 7 2026-03-01T12:00:00.000007Z 0.251 400 Buy"]);
    check(Venue::Kraken, KRAKEN, &[KRAKEN_ROW]);
}

#[test]
fn housekeeping_frames_give_no_rows() {
    check(Venue::Binance, r#"{"stream":"!serverShutdown","data":{"e":"serverShutdown"}}"#, &[]);
    check(Venue::Kraken, "{\"channel\":\"heartbeat\"}\n{\"method\":\"pong\"}", &[]);
    check(Venue::Coinbase, r#"{"type":"heartbeat","product_id":"XLM-USD","last_trade_id":7}"#, &[]);
    check(Venue::Bitstamp, r#"{"event":"bts:request_reconnect","channel":"","data":""}"#, &[]);
}

#[test]
fn a_refusal_is_a_problem() {
    let refusal = r#"{"method":"subscribe","success":false,"error":"Pair not supported"}"#;
    check(Venue::Kraken, refusal, &["line 1: kraken says: Pair not supported"]);
}

#[test]
fn a_symbol_splits_at_its_quote() {
    let pairs = ["XLM/BTC", "XLM/FDUSD", "DOT/USD", "OP/USDT", "USDC/USDT", "XLM/ODD"];
    for pair in pairs {
        let frame = BINANCE.replace("XLMUSDT", &pair.replace('/', ""));
        assert!(read(Venue::Binance, frame).unwrap()[0].starts_with(&format!("{pair} ")), "{pair}");
    }
    refused(Venue::Binance, BINANCE.replace("XLMUSDT", "XLMQQQ"), "name it with --pair");
}

#[test]
fn what_is_no_price_is_refused() {
    for price in ["-1", "0", "NaN", "1,5", "1_000", "", "1e999999999", "1e41", "1e-41", "."] {
        refused(Venue::Coinbase, COINBASE.replace("0.251", price), "line 1");
    }
}

#[test]
fn another_venues_frames_are_refused() {
    for (venue, _) in FRAMES {
        for (_, frame) in FRAMES.iter().filter(|(other, _)| *other != venue) {
            refused(venue, frame, &format!("no frame of {venue}"));
        }
    }
}

#[test]
fn a_frame_cut_anywhere_is_a_problem_and_the_rest_are_read() {
    for (venue, frame) in FRAMES {
        for end in 1..frame.len() {
            let lines = read(venue, format!("{frame}\n{}\n{frame}", &frame[..end])).unwrap();
            assert!(lines.len() == 3 && lines[1].starts_with("line 2: "), "{lines:?}");
        }
    }
}
