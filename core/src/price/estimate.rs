//! One market's price over one window, from its trades.
//!
//! The quote is the side whose dollar price the market's parties cannot set. So a trade weighs what
//! its quote amount is worth, and dust weighs next to nothing.

use std::collections::BTreeMap;

use num_bigint::BigInt;

use super::{Doubt, Price, Units, number::ten_to};
use crate::Timestamp;

/// Distances between prices are ratios, counted in these parts.
const PARTS: u32 = 1_000_000_000;
/// The band is 4 × 1.4826 median distances wide, which is four standard deviations of a bell curve.
const BAND_PER_10_000: u32 = 59_304;
/// Fees alone part honest trades by up to 2%. Beyond 25%, trades are not of one price.
const NARROWEST_BAND: u32 = PARTS / 50;
const WIDEST_BAND: u32 = PARTS / 4;
/// The most that one taker weighs in a median, so that no single large trade is the median.
const MAX_TAKER_DOLLARS: u32 = 2_500;
/// Trading with oneself takes two accounts.
const COLLUDING_TAKERS: usize = 2;
/// The other takers must bring this fraction of the window's floor.
const OTHERS_ONE_IN: u32 = 10;

/// A smaller trade does not show that a market is alive, or where it is.
const TELLING_DOLLARS: u32 = 1;
const RECENT_MILLIS: i64 = 5 * 60_000;
/// Among the recent trades: the most that one taker weighs, and the least that shows a move.
const MAX_RECENT_TAKER_DOLLARS: u32 = 200;
const MIN_MOVE_DOLLARS: u32 = 100;
const MAX_SILENCE_MILLIS: i64 = 60 * 60_000;

/// Ratios of the largest amounts keep 20 digits when they are scaled by this power of ten.
const RANK_DIGITS: u32 = 140;

#[derive(Clone, Debug)]
pub struct Fill {
    pub base: Units,
    pub quote: Units,
    pub at: Timestamp,
    /// `None` on an exchange, whose takers are not known and each count as another.
    pub taker: Option<String>,
}

/// What a firm price needs.
pub struct Floors {
    /// Of the quote, for one dollar.
    pub per_dollar: Price,
    pub window_dollars: u32,
    /// The end of the window.
    pub end: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// The kept trades' quote amounts over their base amounts.
    pub price: Price,
    /// Their positions among the fills, ascending.
    pub kept: Vec<usize>,
    pub doubt: Option<Doubt>,
}

struct Ranked<'a> {
    position: usize,
    fill: &'a Fill,
    /// Sorts as the price does, and is above zero.
    rank: BigInt,
}

type Trades<'a> = Vec<&'a Ranked<'a>>;

impl Estimate {
    /// The order of the fills does not matter. Without floors, the quote has no dollar price.
    /// `None` if no fill has some of both sides.
    pub fn of(fills: &[Fill], floors: Option<&Floors>) -> Option<Self> {
        let ranked = ranked(fills);
        let all: Trades = ranked.iter().collect();
        let (kept, dropped) = split(&all, floors);
        let Some(floors) = floors else { return Self::from_kept(&kept, Some(Doubt::Unvalued)) };

        if let Some(recent) = floors.moved(&all, &kept) {
            let doubt = floors.shortfall(&kept).unwrap_or(Doubt::Moved);
            return Self::from_kept(&split(&recent, Some(floors)).0, Some(doubt));
        }
        let silence = floors.newest(&kept).map(|at| floors.end.millis() - at.millis());
        let doubt = if floors.has_rival(dropped) {
            Some(Doubt::Disputed)
        } else {
            let is_silent = silence.is_none_or(|it| it > MAX_SILENCE_MILLIS);
            floors.shortfall(&kept).or(is_silent.then_some(Doubt::NoRecentTrade))
        };
        Self::from_kept(&kept, doubt)
    }

    fn from_kept(kept: &[&Ranked], doubt: Option<Doubt>) -> Option<Self> {
        let base = kept.iter().map(|it| &it.fill.base).sum();
        let price = Price::of(&volume(kept), &base)?;
        Some(Self { price, kept: kept.iter().map(|it| it.position).collect(), doubt })
    }
}

impl Floors {
    /// In the quote.
    pub fn dollars(&self, count: u32) -> Units {
        self.per_dollar.convert(&Units::whole(count))
    }

    /// Whether most of these fills' value lies over `percent` from a price, and makes another.
    pub fn outweigh(&self, fills: &[Fill], price: &Price, percent: u32) -> bool {
        let ranked = ranked(fills);
        let is_near = |it: &&Ranked| {
            Price::of(&it.fill.quote, &it.fill.base).is_some_and(|it| it.is_within(percent, price))
        };
        let (near, far): (Trades, Trades) = ranked.iter().partition(is_near);
        volume(&far) > volume(&near) && self.has_rival(far)
    }

    /// Why these trades are too few to make a price.
    fn shortfall(&self, trades: &[&Ranked]) -> Option<Doubt> {
        let total = volume(trades);
        let floor = self.dollars(self.window_dollars);
        let mut takers: Vec<_> = by_taker(trades).into_values().collect();
        takers.sort();
        let others = &total - &takers.iter().rev().take(COLLUDING_TAKERS).sum();
        if total < floor {
            Some(Doubt::ThinWindow)
        } else if !others.is_positive() || &others * OTHERS_ONE_IN < floor {
            Some(Doubt::OneParty)
        } else {
            None
        }
    }

    /// Whether some of these trades would make a price of their own. Any that would lie within a
    /// factor of 1.25², and so within one of the runs that are tried, whatever decoys lie around them.
    fn has_rival(&self, mut dropped: Trades) -> bool {
        dropped.sort_unstable_by(|one, other| one.rank.cmp(&other.rank));
        let mut rest = dropped.as_slice();
        while let Some(lowest) = rest.first() {
            let up_to = |limit: BigInt| rest.partition_point(|it| it.rank <= limit);
            if self.shortfall(&rest[..up_to(&lowest.rank * 2_u8)]).is_none() {
                return true;
            }
            rest = &rest[up_to(&lowest.rank * 5_u8 / 4_u8)..];
        }
        false
    }

    fn newest(&self, trades: &[&Ranked]) -> Option<Timestamp> {
        let least = self.dollars(TELLING_DOLLARS);
        trades.iter().filter(|it| it.fill.quote >= least).map(|it| it.fill.at).max()
    }

    /// The last five minutes' dropped trades, if they outweigh those minutes' kept ones. The median
    /// of a long window would otherwise hide a lost peg for hours.
    fn moved<'a>(&self, all: &Trades<'a>, kept: &Trades<'a>) -> Option<Trades<'a>> {
        let since = self.newest(all)?.millis() - RECENT_MILLIS;
        let recent = all.iter().filter(|it| it.fill.at.millis() > since);
        let is_kept =
            |it: &&Ranked| kept.binary_search_by_key(&it.position, |it| it.position).is_ok();
        let (inside, outside): (Trades, Trades) = recent.copied().partition(is_kept);
        let cap = self.dollars(MAX_RECENT_TAKER_DOLLARS);
        let weight = |trades: &Trades| weights(trades, Some(&cap)).iter().sum::<Units>();
        let against = weight(&outside);
        (against > weight(&inside) && against >= self.dollars(MIN_MOVE_DOLLARS)).then_some(outside)
    }
}

/// The fills that have some of both sides.
fn ranked(fills: &[Fill]) -> Vec<Ranked<'_>> {
    let scale = ten_to(RANK_DIGITS);
    let priced =
        fills.iter().enumerate().filter(|(_, it)| it.base.is_positive() && it.quote.is_positive());
    let rank = |fill: &Fill| &fill.quote.0 * &scale / &fill.base.0 + 1_u8;
    priced.map(|(position, fill)| Ranked { position, fill, rank: rank(fill) }).collect()
}

/// The trades within the band around the median, and the others. The band is a ratio, so it is as
/// wide below the median as above.
fn split<'a>(trades: &Trades<'a>, floors: Option<&Floors>) -> (Trades<'a>, Trades<'a>) {
    let weights = weights(trades, floors.map(|it| it.dollars(MAX_TAKER_DOLLARS)).as_ref());
    let Some(centre) = weighted_median(trades.iter().map(|it| &it.rank), &weights) else {
        return Default::default();
    };
    let distance = |it: &Ranked| centre.max(&it.rank) * PARTS / centre.min(&it.rank) - PARTS;
    let distances: Vec<BigInt> = trades.iter().map(|it| distance(it)).collect();
    let typical = weighted_median(distances.iter(), &weights).cloned().unwrap_or_default();
    let band =
        (typical * BAND_PER_10_000 / 10_000_u32).clamp(NARROWEST_BAND.into(), WIDEST_BAND.into());
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for (trade, distance) in trades.iter().zip(distances) {
        if distance <= band { &mut inside } else { &mut outside }.push(*trade);
    }
    (inside, outside)
}

/// The least value that has half of the weight at or below it.
pub fn weighted_median<'a, T: Ord>(
    values: impl Iterator<Item = &'a T>,
    weights: &[Units],
) -> Option<&'a T> {
    let total: Units = weights.iter().sum();
    let mut sorted: Vec<_> = values.zip(weights).collect();
    sorted.sort_unstable_by_key(|(value, _)| *value);
    let mut below = Units::default();
    sorted.into_iter().find_map(|(value, weight)| {
        below += weight;
        (&below * 2 >= total).then_some(value)
    })
}

/// Each trade's quote amount, scaled down so that no taker's add up to more than `cap`.
fn weights(trades: &[&Ranked], cap: Option<&Units>) -> Vec<Units> {
    let totals = by_taker(trades);
    let weight = |Fill { quote, taker, .. }: &Fill| {
        let total = taker.as_deref().and_then(|it| totals.get(it)).unwrap_or(quote);
        match cap {
            Some(cap) if total > cap => Units(&quote.0 * &cap.0 / &total.0),
            _ => quote.clone(),
        }
    };
    trades.iter().map(|it| weight(it.fill)).collect()
}

fn by_taker<'a>(trades: &[&Ranked<'a>]) -> BTreeMap<&'a str, Units> {
    let mut totals = BTreeMap::<_, Units>::new();
    for Fill { quote, taker, .. } in trades.iter().map(|it| it.fill) {
        if let Some(taker) = taker {
            *totals.entry(taker.as_str()).or_default() += quote;
        }
    }
    totals
}

fn volume(trades: &[&Ranked]) -> Units {
    trades.iter().map(|it| &it.fill.quote).sum()
}
