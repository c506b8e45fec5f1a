//! Exact amounts and prices in whole units.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Mul, Sub},
    sync::LazyLock,
};

use num_bigint::{BigInt, Sign};
use num_rational::BigRational;

use crate::token::MAX_DECIMALS;

/// As many as `market_candles` gives.
const SIGNIFICANT_DIGITS: usize = 16;
/// Those of a classic dollar asset.
const DOLLAR_PLACES: u32 = 7;
/// Of a relative difference: a hundredth of a basis point.
const CHANGE_PLACES: u32 = 6;

/// An amount in whole units. It counts in steps of 10^-38, so amounts of any decimals add up.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Units(pub(super) BigInt);

impl Units {
    pub fn whole(count: u32) -> Self {
        Self(count * ten_to(MAX_DECIMALS))
    }

    pub fn cents(count: u32) -> Self {
        Self(count * ten_to(MAX_DECIMALS - 2))
    }

    /// Takes an integer that counts a token's smallest units.
    pub fn from_smallest(amount: &str, decimals: u32) -> Option<Self> {
        Some(Self(amount.parse::<BigInt>().ok()? * ten_to(MAX_DECIMALS.checked_sub(decimals)?)))
    }

    /// Takes a decimal such as `12.5`. Digits beyond the 38th place are cut off.
    pub fn from_decimal(amount: &str) -> Option<Self> {
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
        let digits: BigInt = [whole, fraction].concat().parse().ok()?;
        Some(Self(digits * ten_to(MAX_DECIMALS) / ten_to(fraction.len().try_into().ok()?)))
    }

    /// The fewest smallest units that make this much.
    pub fn to_smallest(&self, decimals: u32) -> String {
        let step = ten_to(MAX_DECIMALS.saturating_sub(decimals));
        ((&self.0 + &step - 1_u8) / step).to_string()
    }

    pub fn is_positive(&self) -> bool {
        self.0.sign() == Sign::Plus
    }

    /// As a dollar value is shown: rounded to seven places.
    pub fn to_dollars(&self) -> String {
        rounded(&self.0, &ten_to(MAX_DECIMALS), DOLLAR_PLACES)
    }

    /// Rounded, with exactly so many places, which are more than none.
    pub fn to_places(&self, places: u32) -> String {
        let rounded = rounded(&self.0, &ten_to(MAX_DECIMALS), places);
        let (whole, fraction) = rounded.split_once('.').unwrap_or((&rounded, ""));
        format!("{whole}.{fraction:0<0$}", places as usize)
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&decimal(&self.0, MAX_DECIMALS))
    }
}

impl AddAssign<&Self> for Units {
    fn add_assign(&mut self, other: &Self) {
        self.0 += &other.0;
    }
}

impl Add<&Self> for Units {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        Self(self.0 + &other.0)
    }
}

impl Sub for &Units {
    type Output = Units;

    fn sub(self, other: Self) -> Units {
        Units(&self.0 - &other.0)
    }
}

impl Mul<u32> for &Units {
    type Output = Units;

    fn mul(self, times: u32) -> Units {
        Units(&self.0 * times)
    }
}

impl<'a> Sum<&'a Self> for Units {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Whole units of a quote for one of a base: an exact fraction above zero. It is shown rounded to
/// 16 significant digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price(BigRational);

impl Price {
    pub fn one() -> Self {
        Self(BigRational::from_integer(1.into()))
    }

    /// `None` unless both amounts are above zero.
    pub fn of(quote: &Units, base: &Units) -> Option<Self> {
        // Reducing the fraction would cost more than all that is done with it.
        let fraction = || Self(BigRational::new_raw(quote.0.clone(), base.0.clone()));
        (quote.is_positive() && base.is_positive()).then(fraction)
    }

    /// Takes an integer and its decimals, as an oracle publishes them.
    pub fn from_scaled(price: &str, decimals: u32) -> Option<Self> {
        Self::of(&Units::from_smallest(price, decimals)?, &Units::whole(1))
    }

    pub fn inverse(&self) -> Self {
        Self(self.0.recip())
    }

    pub fn times(&self, other: &Self) -> Self {
        Self(&self.0 * &other.0)
    }

    /// What an amount of the base comes to in the quote, rounded down.
    pub fn convert(&self, base: &Units) -> Units {
        Units(&base.0 * self.0.numer() / self.0.denom())
    }

    /// How far it lies above another price, as a fraction of that: `-0.02` is 2% below.
    pub fn change_from(&self, other: &Self) -> String {
        let theirs = other.0.numer() * self.0.denom();
        rounded(&(self.0.numer() * other.0.denom() - &theirs), &theirs, CHANGE_PLACES)
    }

    /// Whether the higher of the two is at most so many percent above the lower.
    pub fn is_within(&self, percent: u32, other: &Self) -> bool {
        let (low, high) = (self.min(other), self.max(other));
        high.0 <= &low.0 * BigRational::new((100 + percent).into(), 100.into())
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (numerator, denominator) = (self.0.numer(), self.0.denom());
        let whole = numerator / denominator;
        let places = if whole.sign() == Sign::Plus {
            SIGNIFICANT_DIGITS.saturating_sub(whole.to_string().len())
        } else {
            // The zeros that follow the point.
            SIGNIFICANT_DIGITS + ((denominator - 1_u8) / numerator).to_string().len() - 1
        };
        f.pad(&rounded(numerator, denominator, u32::try_from(places).map_err(|_| fmt::Error)?))
    }
}

pub(super) fn ten_to(power: u32) -> BigInt {
    static SMALL: LazyLock<Vec<BigInt>> =
        LazyLock::new(|| (0..=MAX_DECIMALS).map(|power| BigInt::from(10).pow(power)).collect());
    SMALL.get(power as usize).cloned().unwrap_or_else(|| BigInt::from(10).pow(power))
}

/// Half away from zero. The denominator is positive.
fn rounded(numerator: &BigInt, denominator: &BigInt, places: u32) -> String {
    let half = if numerator.sign() == Sign::Minus { -denominator } else { denominator.clone() };
    decimal(&((numerator * ten_to(places) * 2_u8 + half) / (denominator * 2_u8)), places)
}

/// `digits / 10^places`, with no trailing zeros.
fn decimal(digits: &BigInt, places: u32) -> String {
    let places = places as usize;
    let padded = format!("{:0>1$}", digits.magnitude().to_string(), places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    let fraction = fraction.trim_end_matches('0');
    let sign = if digits.sign() == Sign::Minus { "-" } else { "" };
    format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
}
