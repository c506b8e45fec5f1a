use std::{fmt, str::FromStr};

use super::{ParseError, written_as_text};

/// A time in milliseconds since 1970, written as RFC 3339 in UTC.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Late in the year 9999, where RFC 3339 ends.
    const LAST: Self = Self(253_402_207_200_000);

    /// Times beyond the year 9999 become its end.
    pub fn from_millis(millis: u64) -> Self {
        i64::try_from(millis).map_or(Self::LAST, Self).min(Self::LAST)
    }

    /// Times beyond the year 9999 become its end.
    pub fn from_seconds(seconds: u64) -> Self {
        Self::from_millis(seconds.saturating_mul(1_000))
    }

    /// `None` before 1970 and beyond the year 9999.
    pub fn checked_from_millis(millis: i64) -> Option<Self> {
        (0..=Self::LAST.0).contains(&millis).then_some(Self(millis))
    }

    pub fn millis(self) -> i64 {
        self.0
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let time = text.parse::<jiff::Timestamp>().ok();
        time.filter(|time| time.subsec_nanosecond() % 1_000_000 == 0)
            .and_then(|time| Self::checked_from_millis(time.as_millisecond()))
            .ok_or_else(|| ParseError::new(text, "an RFC 3339 time in whole milliseconds"))
    }
}

written_as_text!(Timestamp);
