//! Which trades make a price, and how numbers are shown.

use ledgerproof_core::{
    Timestamp,
    price::{Doubt, Estimate, Fill, Floors, Price, Units},
};
use proptest::prelude::*;

const END: u64 = 1_780_000_000;

fn units(decimal: &str) -> Units {
    Units::from_decimal(decimal).unwrap()
}

/// A trade of so many dollars, at a price in cents, so many minutes before the end.
fn trade(taker: u32, dollars: u32, cents: u32, age: u64) -> Fill {
    let quote = Units::whole(dollars);
    let base = Price::of(&Units::whole(1), &Units::cents(cents)).unwrap().convert(&quote);
    let at = Timestamp::from_seconds(END - age * 60);
    Fill { base, quote, at, taker: Some(taker.to_string()) }
}

/// Twenty takers, numbered from `first`, with $1,000 each.
fn crowd(first: u32, cents: u32, age: u64) -> Vec<Fill> {
    (first..first + 20).map(|taker| trade(taker, 1_000, cents, age)).collect()
}

fn estimate(fills: &[Fill]) -> (String, Option<Doubt>) {
    let end = Timestamp::from_seconds(END);
    let floors = Floors { per_dollar: Price::one(), window_dollars: 10_000, end };
    let found = Estimate::of(fills, Some(&floors)).unwrap();
    (found.price.to_string(), found.doubt)
}

#[test]
fn each_doubt_has_its_market() {
    let pair = (0..20).map(|it| trade(it % 2, 1_000, 100, 1)).collect();
    let cases = [
        (crowd(0, 100, 1), "1", None),
        ([crowd(0, 100, 1), vec![trade(99, 9_000_000, 300, 1)]].concat(), "1", None),
        (crowd(0, 100, 1)[..9].to_vec(), "1", Some(Doubt::ThinWindow)),
        (pair, "1", Some(Doubt::OneParty)),
        (crowd(0, 100, 61), "1", Some(Doubt::NoRecentTrade)),
        ([crowd(0, 100, 30), vec![trade(99, 150, 80, 1)]].concat(), "0.8", Some(Doubt::Moved)),
        ([crowd(0, 100, 30), vec![trade(99, 99, 80, 1)]].concat(), "1", None),
        (
            [crowd(0, 100, 9), crowd(20, 500, 1), crowd(40, 500, 1)].concat(),
            "5",
            Some(Doubt::Disputed),
        ),
    ];
    for (number, (fills, price, doubt)) in cases.into_iter().enumerate() {
        assert_eq!(estimate(&fills), (price.to_owned(), doubt), "case {number}");
    }
}

/// An additive band's lower edge would be below zero here.
#[test]
fn a_scattered_market_still_drops_a_low_price() {
    let scattered = [70, 80, 100, 125, 140].into_iter().zip(0..);
    let mut fills: Vec<_> = scattered.map(|(cents, taker)| trade(taker, 1_000, cents, 1)).collect();
    let without = estimate(&fills).0;
    fills.push(trade(9, 100, 1, 1));
    assert_eq!(estimate(&fills).0, without);
}

#[test]
fn numbers_are_shown_as_plain_decimals() {
    let price = |quote, base| Price::of(&units(quote), &units(base)).unwrap();
    let cases = [
        ("1", "3", "0.3333333333333333"),
        ("2", "3", "0.6666666666666667"),
        ("1", "10", "0.1"),
        ("1", "3000000000000000000000", "0.0000000000000000000003333333333333333"),
        ("4132", "1", "4132"),
        ("1000", "3", "333.3333333333333"),
        ("100000000000000000000", "3", "33333333333333333333"),
    ];
    for (quote, base, shown) in cases {
        assert_eq!(price(quote, base).to_string(), shown);
    }
    assert_eq!(price("98", "100").change_from(&Price::one()), "-0.02");
    assert_eq!(Units::from_smallest("1500", 9).unwrap().to_string(), "0.0000015");
    assert_eq!(units("-0.005").to_places(2), "-0.01");
    assert_eq!(units("0.011").to_smallest(2), "2");
    assert_eq!(Price::of(&units("1"), &units("0")), None);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Whatever strangers add to a firm market, in any order, a firm price stays in its band.
    #[test]
    fn strangers_can_withhold_a_price_but_not_set_it(
        added in prop::collection::vec((20..60_u32, 1..5_000_000_u32, prop_oneof![1..50_u32, 200..900_u32], 0..20_u64), 0..40),
    ) {
        let mut fills = crowd(0, 100, 1);
        fills.extend(added.iter().map(|&(taker, dollars, cents, age)| trade(taker, dollars, cents, age)));
        let (price, doubt) = estimate(&fills);
        prop_assert!(doubt.is_some() || price == "1", "firm at {price}");
        fills.reverse();
        prop_assert_eq!(estimate(&fills), (price, doubt));
    }
}
