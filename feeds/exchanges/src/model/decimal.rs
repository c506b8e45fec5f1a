use std::{fmt, str::FromStr};

use bigdecimal::{BigDecimal, Signed, ToPrimitive};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::value::RawValue;

use super::Unreadable;

/// On either side of the point. Without a limit, a short exponent could ask for gigabytes.
const MAX_DIGITS: i64 = 40;
const MAX_TEXT_BYTES: usize = 200;

/// An exact number that is not negative, written with no exponent and no trailing zeros.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(BigDecimal);

impl Decimal {
    pub(super) fn is_zero(&self) -> bool {
        !self.0.is_positive()
    }

    /// The whole part of this times `factor`.
    pub(super) fn times(&self, factor: u32) -> Option<i64> {
        (&self.0 * BigDecimal::from(factor)).with_scale(0).to_i64()
    }
}

impl FromStr for Decimal {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let exponent = text.split_once(['e', 'E']).map_or("0", |(_, exponent)| exponent);
        let is_plain = text.len() <= MAX_TEXT_BYTES
            && exponent.parse::<i16>().is_ok()
            && text.bytes().all(|byte| byte.is_ascii_digit() || b".eE+-".contains(&byte));
        let fits = |value: &BigDecimal| {
            let fraction = value.fractional_digit_count();
            let digits = value.digits().cast_signed();
            !value.is_negative() && fraction <= MAX_DIGITS && digits - fraction <= MAX_DIGITS
        };
        let value = is_plain.then(|| text.parse::<BigDecimal>().ok()).flatten();
        value.map(|value| value.normalized()).filter(fits).map(Self).ok_or_else(|| {
            Unreadable::new(format!("{text:?} is no amount of up to {MAX_DIGITS} digits a side"))
        })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_plain_string())
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// From the text of a JSON string or number, so that no float comes between.
impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        raw.get().trim_matches('"').parse().map_err(D::Error::custom)
    }
}
