use std::{fmt, str::FromStr};

use ethnum::{I256, U256};

use super::{ParseError, written_as_text};

/// An exact integer in a token's smallest unit, wide enough for every integer on the chain.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Amount {
    /// Never set for zero.
    negative: bool,
    magnitude: U256,
}

impl Amount {
    pub fn is_zero(self) -> bool {
        self.magnitude == 0
    }

    pub fn is_negative(self) -> bool {
        self.negative
    }

    pub fn is_positive(self) -> bool {
        !self.negative && !self.is_zero()
    }

    pub fn abs(self) -> Self {
        Self { negative: false, ..self }
    }

    pub(crate) fn to_i128(self) -> Option<i128> {
        let magnitude = u128::try_from(self.magnitude).ok()?;
        if self.negative {
            0_i128.checked_sub_unsigned(magnitude)
        } else {
            magnitude.try_into().ok()
        }
    }
}

impl From<U256> for Amount {
    fn from(magnitude: U256) -> Self {
        Self { negative: false, magnitude }
    }
}

impl From<I256> for Amount {
    fn from(value: I256) -> Self {
        Self { negative: value < 0, magnitude: value.unsigned_abs() }
    }
}

macro_rules! from_primitive {
    ($($type:ty),*) => {$(
        impl From<$type> for Amount {
            fn from(value: $type) -> Self {
                I256::from(value).into()
            }
        }
    )*};
}
from_primitive!(i32, u32, i64, u64, i128, u128);

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad_integral(!self.negative, "", &self.magnitude.to_string())
    }
}

impl FromStr for Amount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let magnitude: U256 = digits.parse().map_err(|_| ParseError::new(text, "an integer"))?;
        Ok(Self { negative: digits != text && magnitude != 0, magnitude })
    }
}

written_as_text!(Amount);
