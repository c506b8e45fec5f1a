//! Times and decimals as a node writes them.

use std::borrow::Cow;

use jiff::civil::{Date, date};

use super::{
    scan::Scanner,
    violation::{Validated, Violation},
};

/// Microseconds since 1970, in UTC.
pub(crate) type Micros = i64;

/// The first moment of 9999, well inside what every reader can show.
const END_MILLIS: i64 = 253_370_764_800_000;

/// Reads `2026-05-05T17:39:13.024084407`, and drops what is finer than a microsecond.
#[inline]
pub(super) fn time(scanner: &mut Scanner<'_>) -> Validated<Micros> {
    let text = scanner.string()?;
    parse_time(&text)
        .ok_or_else(|| Violation::expected("a time like 2026-05-05T17:39:13.024", &text))
}

pub(super) fn parse_time(text: &str) -> Option<Micros> {
    let text = text.strip_suffix('Z').unwrap_or(text);
    let (whole, fraction) = text.as_bytes().split_first_chunk::<19>()?;
    if [whole[4], whole[7], whole[10], whole[13], whole[16]] != *b"--T::" {
        return None;
    }
    let two = |at: usize, end: i64| digits(&whole[at..at + 2]).filter(|value| *value < end);
    let year = i16::try_from(digits(&whole[..4])?).ok()?;
    let day = Date::new(year, two(5, 13)?.try_into().ok()?, two(8, 32)?.try_into().ok()?).ok()?;
    let midnight = day.duration_since(date(1970, 1, 1)).as_secs();
    let seconds = midnight + two(11, 24)? * 3600 + two(14, 60)? * 60 + two(17, 60)?;
    let nanos = match fraction {
        [] => 0,
        [b'.', fraction @ ..] if (1..=9).contains(&fraction.len()) => {
            (fraction.len()..9).fold(digits(fraction)?, |nanos, _| nanos * 10)
        }
        _ => return None,
    };
    (0..END_MILLIS / 1000).contains(&seconds).then_some(seconds * 1_000_000 + nanos / 1000)
}

/// The value of at most nine digits.
#[inline]
fn digits(text: &[u8]) -> Option<i64> {
    text.iter().try_fold(0, |value, byte| {
        byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0'))
    })
}

#[inline]
pub(super) fn millis(scanner: &mut Scanner<'_>) -> Validated<Micros> {
    match scanner.integer()? {
        millis @ 0..END_MILLIS => Ok(millis * 1000),
        other => Err(Violation::expected("milliseconds since 1970", &other.to_string())),
    }
}

/// Reads a string that spells a number, and leaves it as it is.
#[inline]
pub(super) fn decimal<'a>(scanner: &mut Scanner<'a>) -> Validated<Cow<'a, str>> {
    let text = scanner.string()?;
    match after_decimal(text.as_bytes()) {
        Some([]) => Ok(text),
        _ => Err(Violation::expected("a decimal number", &format!("\"{text}\""))),
    }
}

#[inline]
fn after_decimal(text: &[u8]) -> Option<&[u8]> {
    let mut rest = after_digits(text.strip_prefix(b"-").unwrap_or(text))?;
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'-' | b'+', power @ ..] | [b'e' | b'E', power @ ..] => after_digits(power),
        _ => Some(rest),
    }
}

#[inline]
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if count == 0 { None } else { text.get(count..) }
}
