//! Whatever goes wrong, each trade is stored once or its gap is reported.

use jiff::Timestamp;
use ledgerproof_containers::testing::eventually;
use rand::{RngExt, seq::SliceRandom};
use serde_json::json;
use url::Url;

use super::{
    Market,
    backfill::bank,
    mock::{Listener, MockVenue, Order, Switch, read_request, respond},
    wire::Wire,
};
use crate::support::Process;

const FOLLOW: &[&str] = &["exchanges", "follow"];

#[derive(Clone, Copy)]
enum Fault {
    Drop,
    HalfOpen,
    Repeat,
    BrokenFrame,
    TooManyRequests,
    Kill,
    /// OLD/USD is delisted, and the follower is then restarted or not.
    Delist,
    /// A second, different trade with the newest one's id.
    SameId,
    /// A backfill beside the follower asks again for the start that the venue no longer has.
    PrunedStart,
    /// The ECB's files end some days ago, and later go on.
    StoppedRates,
    /// The follower is restarted with another of Kraken's names for its market.
    OtherName,
}

fn start(market: &Market) -> Process {
    start_with(market, &[])
}

fn start_with(market: &Market, flags: &[&str]) -> Process {
    market.venue.state().socket = None;
    let follower = market.indexer.spawn(&[FOLLOW, flags].concat());
    market.await_subscription();
    follower
}

/// Waits for exactly the trades that the venue has not forgotten.
#[track_caller]
fn expect_all_kept(market: &Market) {
    let forgotten = market.venue.state().forgotten;
    market.expect_stored(|index| index >= forgotten);
}

fn backfill_pruned_start(market: &Market) {
    market.indexer.run(&["exchanges", "backfill", "--since", "90d", "--pair", "XLM/USD"]).exits(1);
    let standing = market.settled();
    assert!(standing["lost_gaps"] == 1 && standing["gaps"][0]["after_id"].is_null(), "{standing}");
}

fn stop_and_resume_rates(market: &mut Market) {
    let backfill = ["exchanges", "backfill", "--since", "40d"];
    for days in [market.random.random_range(6..30), 0] {
        let (ecb, _bank, _) = bank(&market.indexer, 0..days);
        ecb.run(&backfill).exits(i32::from(days > 0));
        let standing = market.standing("EUR/*");
        assert_eq!(standing["fresh"], days == 0, "{standing}");
        assert_eq!(standing["problem"].is_null(), days == 0, "{standing}");
        let stored = ecb.sql("served", "SELECT count(*) FROM fx_rates");
        assert_eq!(stored, [json!({"count": 41 - days})]);
    }
}

/// Each fault ends with a socket subscribed and no trade after the missed ones.
fn suffer(market: &mut Market, fault: Fault, follower: Process) -> Process {
    let missed = market.random.random_range(2..11);
    let miss = |market: &mut Market| {
        let socket = market.venue.state().socket.take();
        market.trade(missed);
        drop(socket);
    };
    match fault {
        Fault::Drop => miss(market),
        Fault::HalfOpen => {
            market.order(Order::Freeze);
            miss(market);
        }
        Fault::Repeat => {
            let trades = market.venue.state().trades.clone();
            for trade in trades.iter().rev().take(5) {
                market.order(Order::Send(market.venue.wire.frame(trade)));
            }
        }
        Fault::BrokenFrame => {
            let frame = market.trade_at(Timestamp::now());
            let cut = market.random.random_range(1..frame.len());
            market.order(Order::Send(frame[..cut].to_owned()));
            market.order(Order::Send("\0[".to_owned()));
        }
        Fault::TooManyRequests => {
            market.venue.state().limits_due = 2;
            miss(market);
            eventually("it is told to wait", || {
                (market.venue.state().limits_due == 0).then_some(())
            });
            // A process that is killed in a pause would not know of it.
            expect_all_kept(market);
        }
        Fault::Delist => {
            market.venue.state().has_delisted = true;
            if market.random.random() {
                return suffer(market, Fault::Kill, follower);
            }
            miss(market);
        }
        Fault::SameId => {
            expect_all_kept(market);
            let mut twin = market.venue.state().trades.last().unwrap().clone();
            "7".clone_into(&mut twin.amount);
            // A socket that is about to be replaced may swallow it.
            eventually("the twin is set aside", || {
                market.order(Order::Send(market.venue.wire.frame(&twin)));
                (market.standing("XLM/USD")["conflicts"] == 1).then_some(())
            });
        }
        Fault::PrunedStart => backfill_pruned_start(market),
        Fault::StoppedRates => stop_and_resume_rates(market),
        Fault::OtherName => {
            drop(follower);
            miss(market);
            let name = ["XXLM/ZUSD", "XXLM/USD", "XLM/ZUSD"][market.random.random_range(0..3)];
            return start_with(market, &["--pair", &format!("OLD/USD,{name}")]);
        }
        Fault::Kill => {
            drop(follower);
            miss(market);
            return start(market);
        }
    }
    market.await_subscription();
    follower
}

fn survives(wire: Wire) {
    use Fault::{
        BrokenFrame, Delist, Drop, HalfOpen, Kill, OtherName, PrunedStart, Repeat, SameId,
        StoppedRates, TooManyRequests,
    };
    let mut market = Market::new(wire).with_old_pair();
    // The venue has only the last day of its trades, one to an hour.
    let pruned: u8 = market.random.random_range(1..7);
    market.history(24 + i64::from(pruned));
    market.venue.state().forgotten = pruned.into();
    backfill_pruned_start(&market);
    let mut follower = start(&market);
    market.trade(3);
    expect_all_kept(&market);
    let mut faults = vec![Drop, HalfOpen, Repeat, BrokenFrame, TooManyRequests, Kill, Delist];
    faults.extend([SameId, PrunedStart, StoppedRates]);
    faults.extend((wire == Wire::Kraken).then_some(OtherName));
    faults.shuffle(&mut market.random);
    // The last is followed by a quiet market, in which no later id shows what is missing.
    for fault in faults.into_iter().chain([Drop]) {
        market.trade(2);
        follower = suffer(&mut market, fault, follower);
    }
    expect_all_kept(&market);
    let standing = market.settled();
    assert!(standing["lost_gaps"] == 1 && standing["fresh"] == true, "{standing}");
    assert_eq!(market.venue.state().requests_in_a_pause, 0);
    assert_eq!(standing["conflicts"], 1);
    let pairs = market.indexer.sql("served", "SELECT pair FROM exchange_markets ORDER BY pair");
    assert_eq!(pairs, ["EUR/*", "OLD/USD", "XLM/USD"].map(|pair| json!({"pair": pair})));
    eventually("only the delisted pair has a problem", || {
        let has_problem = |pair| !market.standing(pair)["problem"].is_null();
        (has_problem("OLD/USD") && !has_problem("XLM/USD")).then_some(())
    });

    drop(follower);
    let kept = market.venue.state().trades.len();
    market.trade(7);
    market.venue.state().forgotten = kept + 4;
    let follower = start(&market);
    market
        .expect_stored(|index| index >= usize::from(pruned) && !(kept..kept + 4).contains(&index));
    let standing = market.settled();
    let trades = market.venue.state().trades.clone();
    let gap = &standing["gaps"][0];
    assert!(standing["lost_gaps"] == 2 && gap["lost"] == true, "{standing}");
    assert_eq!(gap["after_id"], trades[kept - 1].id.to_string());
    assert_eq!(gap["before_id"], trades[kept + 4].id.to_string());
    assert!(market.indexer.ok(&["status"]).contains("0 open, 2 lost"));
    follower.terminate().exits(0);
}

#[test]
fn binance_loses_and_doubles_nothing() {
    survives(Wire::Binance);
}

#[test]
fn bitstamp_loses_and_doubles_nothing() {
    survives(Wire::Bitstamp);
}

#[test]
fn coinbase_loses_and_doubles_nothing() {
    survives(Wire::Coinbase);
}

#[test]
fn kraken_loses_and_doubles_nothing() {
    survives(Wire::Kraken);
}

#[test]
fn a_refused_subscription_is_an_error() {
    for wire in [Wire::Binance, Wire::Bitstamp, Wire::Coinbase, Wire::Kraken] {
        let market = Market::new(wire);
        let refused = market.indexer.run(&["exchanges", "follow", "--pair", "NO/SUCH"]);
        refused.exits(2).logs(&[&format!("{} refused", wire.name()), "no such pair"]);
    }
}

#[test]
fn a_pair_that_is_listed_again_is_followed_again() {
    let mut market = Market::new(Wire::Coinbase).with_old_pair();
    market.venue.state().has_delisted = true;
    let _follower = start(&market);
    market.trade(3);
    market.expect_stored(|_| true);
    let delisted = eventually("the refusal is reported", || {
        Some(market.standing("OLD/USD")).filter(|it| !it["problem"].is_null())
    });
    assert_eq!(delisted["fresh"], false);

    market.venue.state().has_delisted = false;
    eventually("it is back", || {
        let standing = market.standing("OLD/USD");
        (standing["problem"].is_null() && standing["fresh"] == true).then_some(())
    });
}

#[test]
fn a_venue_that_refuses_everything_stops_no_other() {
    let mut market = Market::new(Wire::Bitstamp);
    let closed = MockVenue::new(Wire::Coinbase);
    closed.state().is_in_maintenance = true;
    let [sockets, rests] = ["ws", "http"].map(|scheme| {
        let [open, closed] = [&market.venue, &closed].map(|it| it.listener.address);
        format!("bitstamp={scheme}://{open},coinbase={scheme}://{closed}")
    });
    let flags = ["--venue", "bitstamp,coinbase", "--ws-url", &sockets, "--rest-url", &rests];
    let mut follower = market.indexer.spawn(&[FOLLOW, &flags].concat());
    follower.wait_for_log("the other venues go on");
    market.await_subscription();
    market.trade(3);
    market.expect_stored(|_| true);
    follower.terminate().exits(0).logs(&["coinbase refused"]);
}

#[test]
fn binances_451_stops_only_binance_and_says_what_to_do() {
    let mut market = Market::new(Wire::Bitstamp);
    let blocked = Listener::new(|stream| {
        read_request(&stream);
        respond(&stream, 451, "", r#"{"code": 0, "msg": "Service unavailable"}"#);
    });
    let [sockets, rests] = ["ws", "http"].map(|scheme| {
        let open = market.venue.listener.address;
        format!("bitstamp={scheme}://{open},binance={scheme}://{}", blocked.address)
    });
    let advice = ["does not serve this machine's country", "Leave binance out of --venue"];
    let flags = ["--venue", "bitstamp,binance", "--ws-url", &sockets, "--rest-url", &rests];
    let mut follower = market.indexer.spawn(&[FOLLOW, &flags].concat());
    follower.wait_for_log("the other venues go on");
    market.await_subscription();
    market.trade(3);
    market.expect_stored(|_| true);
    follower.terminate().exits(0).logs(&advice);

    market.trade(2);
    let backfill = ["exchanges", "backfill", "--since", "1h"];
    market.indexer.run(&[&backfill, &flags[..]].concat()).exits(2).logs(&advice);
    market.expect_stored(|_| true);
}

/// A follower that has stored three trades, and the switch between it and Postgres.
fn start_behind_a_switch(market: &mut Market) -> (Process, Switch) {
    let mut url: Url = market.indexer.variable("LEDGERPROOF_SERVED").parse().unwrap();
    let switch = Switch::before(url.socket_addrs(|| None).unwrap()[0]);
    url.set_port(Some(switch.listener.address.port())).unwrap();
    let flags = ["--served", url.as_str(), "--ping-every", "30s"];
    let follower = market.indexer.spawn(&[FOLLOW, &flags].concat());
    market.await_subscription();
    market.trade(3);
    market.expect_stored(|_| true);
    market.settled();
    (follower, switch)
}

#[test]
fn trades_are_held_back_while_postgres_is_down() {
    let mut market = Market::new(Wire::Bitstamp);
    let (mut follower, switch) = start_behind_a_switch(&mut market);
    switch.turn(false);
    // REST will not have them, so they can only come from the queue.
    market.trade(20);
    market.venue.state().forgotten = 23;
    follower.wait_for_log("is unreachable");
    switch.turn(true);
    market.expect_stored(|_| true);
}

#[test]
fn a_stop_while_postgres_is_down_says_so_and_the_next_run_fetches_what_was_queued() {
    let mut market = Market::new(Wire::Bitstamp);
    let (mut follower, switch) = start_behind_a_switch(&mut market);
    switch.turn(false);
    market.trade(5);
    // Only the writer says this, and only once it holds a trade.
    follower.wait_for_log("to try again");
    follower.terminate().exits(0).logs(&["bitstamp: stopped without waiting longer for Postgres"]);

    let _next = start(&market);
    market.expect_stored(|_| true);
}

#[test]
fn a_refusal_of_what_was_granted_before_is_an_outage() {
    let mut market = Market::new(Wire::Coinbase);
    let mut follower = start(&market);
    // The first trade comes by REST alone, and the second by the socket.
    market.trade_at(Timestamp::now());
    market.trade(1);
    market.expect_stored(|_| true);

    market.venue.state().is_in_maintenance = true;
    market.venue.state().socket = None;
    market.trade(3);
    follower.wait_for_log("gaps must wait");
    market.venue.state().is_in_maintenance = false;
    market.expect_stored(|_| true);
    follower.terminate().exits(0);
}

#[test]
fn one_unanswered_subscription_among_several_is_not_silent() {
    let market = Market::new(Wire::Bitstamp);
    let mut follower = market.indexer.spawn(&[FOLLOW, &["--pair", "XLM/USD,NO/ANSWER"]].concat());
    follower.wait_for_log("does not answer the subscription");
}
