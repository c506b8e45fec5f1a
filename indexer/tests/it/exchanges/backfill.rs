//! History over REST, and the ECB's rates.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use ledgerproof_containers::testing::eventually;
use rand::RngExt;
use serde_json::json;

use super::{
    Market, indexer,
    mock::{Listener, read_request, respond},
    wire::Wire,
};
use crate::support::Indexer;

#[test]
fn a_backfill_stores_exactly_what_follows_its_start_and_can_go_further_back() {
    for wire in [Wire::Binance, Wire::Bitstamp, Wire::Coinbase, Wire::Kraken] {
        let mut market = Market::new(wire);
        market.history(14);
        for (since, first) in [("3h", 11), ("12h", 2)] {
            let printed = market.indexer.ok(&["exchanges", "backfill", "--since", since]);
            assert!(printed.contains("0 open, 0 lost"), "{printed}");
            market.expect_stored(|index| index >= first);
        }
    }
}

#[test]
fn a_start_that_the_venue_no_longer_has_is_a_lost_gap() {
    for wire in [Wire::Binance, Wire::Coinbase, Wire::Kraken] {
        let mut market = Market::new(wire);
        market.history(14);
        let forgotten = market.random.random_range(1..13);
        market.venue.state().forgotten = forgotten;
        let backfill = ["exchanges", "backfill", "--since", "90d"];
        let printed = market.indexer.run(&backfill).exits(1).stdout;
        assert!(printed.contains("0 open, 1 lost"), "{printed}");
        market.expect_stored(|index| index >= forgotten);

        market.venue.state().forgotten = 0;
        market.indexer.ok(&backfill);
        market.expect_stored(|_| true);
    }
}

#[test]
fn a_market_that_was_listed_after_the_start_has_no_gap() {
    for wire in [Wire::Binance, Wire::Coinbase, Wire::Kraken] {
        let mut market = Market::new(wire);
        market.history(4);
        market.venue.state().trades.iter_mut().for_each(|trade| trade.id -= 501);
        market.venue.state().forgotten = 1;
        market.indexer.ok(&["exchanges", "backfill", "--since", "90d"]);
        market.expect_stored(|index| index >= 1);
    }
}

#[test]
fn a_second_trade_with_one_id_is_set_aside_and_fails_the_backfill() {
    let mut market = Market::new(Wire::Binance);
    market.history(3);
    let mut twin = market.venue.state().trades[1].clone();
    "7".clone_into(&mut twin.amount);
    market.venue.state().trades.insert(2, twin);
    let backfill = ["exchanges", "backfill", "--since", "5h"];
    market.indexer.run(&backfill).exits(1).logs(&["two different trades have the id 502"]);
    assert!(market.indexer.run(&backfill).exits(1).stdout.contains("1 trade left out"));
    market.expect_stored(|index| index != 2);
    let aside =
        market.indexer.sql("served", "SELECT trade_id::text, amount FROM exchange_conflicts");
    assert_eq!(aside, [json!({"trade_id": "502", "amount": "7"})]);
}

#[test]
fn binances_invalid_trades_give_no_row_and_no_gap() {
    let mut market = Market::new(Wire::Binance);
    market.history(24);
    // The first and the last, one among others, and a whole page.
    let is_invalid = |index| [0, 3, 23].contains(&index) || (8..16).contains(&index);
    for (index, trade) in market.venue.state().trades.iter_mut().enumerate() {
        if is_invalid(index) {
            "0".clone_into(&mut trade.price);
            "0".clone_into(&mut trade.amount);
        }
    }
    let printed = market.indexer.ok(&["exchanges", "backfill", "--since", "2d"]);
    assert!(printed.contains("0 open, 0 lost"), "{printed}");
    market.expect_stored(|index| !is_invalid(index));
}

#[test]
fn a_delisted_pair_holds_up_no_other() {
    let mut market = Market::new(Wire::Coinbase).with_old_pair();
    market.history(3);
    market.venue.state().has_delisted = true;
    market.indexer.run(&["exchanges", "backfill", "--since", "5h"]).exits(2).logs(&["OLD-USD"]);
    market.expect_stored(|_| true);
    let fresh = ["OLD/USD", "XLM/USD"].map(|pair| market.standing(pair)["fresh"].take());
    assert_eq!(fresh, [false, true]);
}

#[test]
fn bitstamp_reports_what_is_older_than_a_day_as_lost_and_the_digest_is_untouched() {
    let mut market = Market::new(Wire::Bitstamp);
    market.history(30);
    let digest = market.indexer.digest();
    let printed = market.indexer.run(&["exchanges", "backfill", "--since", "2d"]).exits(1).stdout;
    assert!(printed.contains("0 open, 1 lost"), "{printed}");
    market.expect_stored(|index| index >= 6);
    assert_eq!(market.indexer.digest(), digest);
}

#[test]
fn a_market_with_no_trade_within_bitstamps_day_is_not_called_complete() {
    let market = Market::new(Wire::Bitstamp);
    market.indexer.ok(&["exchanges", "backfill", "--since", "2h"]);
    market.indexer.run(&["exchanges", "backfill", "--since", "7d"]).exits(1).logs(&["unknown"]);
}

#[test]
fn a_writer_that_freezes_in_a_commit_cannot_keep_its_market_locked() {
    let mut market = Market::new(Wire::Coinbase);
    market.history(2);
    market.indexer.ok(&["exchanges", "backfill", "--since", "1h"]);
    let rule = "ALTER TABLE exchange_trades ADD \
        CHECK (current_setting('idle_in_transaction_session_timeout') <> '0') NOT VALID";
    market.indexer.sql("served", rule);
    market.indexer.ok(&["exchanges", "backfill", "--since", "3h"]);
    market.expect_stored(|_| true);
}

#[test]
fn an_unreadable_page_holds_up_no_other_market() {
    let mut market = Market::new(Wire::Bitstamp);
    market.history(3);
    let backfill = ["exchanges", "backfill", "--since", "5h", "--pair", "BAD/ROW,XLM/USD"];
    market.indexer.run(&backfill).exits(1).logs(&["cannot be read"]);
    market.expect_stored(|_| true);
}

#[test]
fn a_venue_that_keeps_failing_is_unreachable() {
    let failing = Listener::new(|stream| {
        read_request(&stream);
        respond(&stream, 503, "", "maintenance");
    });
    let market = Market::new(Wire::Binance);
    let url = format!("http://{}", failing.address);
    let backfill = ["exchanges", "backfill", "--since", "1h", "--rest-url", &url];
    market.indexer.run(&backfill).exits(3).logs(&["maintenance"]);
}

/// A bank whose files have a rate for each of the last 1, 90 or 120 days, but for those so many days
/// old, and the paths asked for.
pub(super) fn bank(
    beside: &Indexer,
    lacking: Range<usize>,
) -> (Indexer, Listener, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let log = asked.clone();
    let bank = Listener::new(move |stream| {
        let Some((url, _)) = read_request(&stream) else { return };
        log.lock().unwrap().push(url.path().to_owned());
        let days = match url.path() {
            "/eurofxref-daily.xml" => 1,
            "/eurofxref-hist-90d.xml" => 90,
            _ => 120,
        };
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        let days = today
            .series((-1).day())
            .take(days)
            .enumerate()
            .filter(|(age, _)| !lacking.contains(age))
            .map(|(_, day)| {
                format!("<Cube time='{day}'><Cube currency='USD' rate='1.0825'/></Cube>")
            });
        let days = days.collect::<Vec<_>>().concat();
        respond(&stream, 200, "", &format!("<Envelope><Cube>{days}</Cube></Envelope>"));
    });
    let indexer = indexer()
        .with("LEDGERPROOF_SERVED", beside.variable("LEDGERPROOF_SERVED"))
        .with("LEDGERPROOF_EXCHANGES_VENUE", "ecb")
        .with("LEDGERPROOF_EXCHANGES_REST_URL", &format!("http://{}", bank.address));
    (indexer, bank, asked)
}

/// Adds the rates of the last ten days and of today.
pub(super) fn store_rates(beside: &Indexer) -> Indexer {
    let (indexer, _bank, _) = bank(beside, 0..0);
    indexer.ok(&["exchanges", "backfill", "--since", "10d"]);
    indexer
}

#[test]
fn rates_are_stored_once_a_day_and_an_outage_is_made_up_for() {
    let (indexer, _bank, asked) = bank(&store_rates(&indexer()), 0..0);
    let count = || indexer.sql("served", "SELECT count(*) FROM fx_rates")[0].clone();
    assert_eq!(count(), json!({"count": 11}));
    indexer.ok(&["exchanges", "backfill", "--since", "100d"]);
    assert_eq!(count(), json!({"count": 101}));

    indexer.sql("served", "DELETE FROM fx_rates WHERE date > current_date - 5");
    let follower = indexer.spawn(&["exchanges", "follow"]);
    eventually("the days are back", || (count() == json!({"count": 101})).then_some(()));
    follower.terminate().exits(0);
    assert_eq!(*asked.lock().unwrap(), ["/eurofxref-hist.xml", "/eurofxref-hist-90d.xml"]);
}

#[test]
fn days_without_rates_fail_a_backfill_unless_a_holiday_explains_them() {
    for (lacking, code, is_fresh) in
        [(0..20, 1, false), (8..20, 1, true), (20..60, 1, true), (0..5, 0, true)]
    {
        let (indexer, _bank, _) = bank(&indexer(), lacking.clone());
        let backfill = ["exchanges", "backfill", "--since", "30d"];
        let printed = indexer.run(&backfill).exits(code).stdout;
        assert_eq!(printed.contains(" fresh "), is_fresh, "{lacking:?}: {printed}");
        assert_eq!(printed.contains("it has given no rates from"), code == 1, "{printed}");

        let (mended, _bank, _) = bank(&indexer, 0..0);
        mended.ok(&["exchanges", "backfill", "--since", "1d"]);
        assert_eq!(mended.sql("served", "SELECT count(*) FROM fx_rates"), [json!({"count": 31})]);
    }
}
