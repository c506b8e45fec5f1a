//! JSON values to nullable RowBinary cells, and back. A value is stored exactly, or refused.

use std::{borrow::Cow, ops::Range};

use ethnum::{I256, U256};
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use ledgerproof_services::Connection;
use serde_json::Value;

use super::{field::ColumnType, raw::RawJson};

pub(crate) const NULL: u8 = 1;
pub(crate) const PRESENT: u8 = 0;
/// The years 1900 to 2299, which is what `DateTime64` holds.
const TIME_SECONDS: Range<i64> = -2_208_988_800..10_413_792_000;

pub(crate) fn is_null(value: RawJson<'_>) -> bool {
    value.get() == "null"
}

/// A string's content, or any other value as the source wrote it: a number never meets a float.
pub(crate) fn text(value: RawJson<'_>) -> Option<Cow<'_, str>> {
    let json = value.get();
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(escaped) if escaped.contains('\\') => serde_json::from_str(json).ok().map(Cow::Owned),
        Some(plain) => Some(plain.into()),
        None => Some(json.into()),
    }
}

/// Returns `None` if the column cannot hold the value.
pub(crate) fn encode(storage: ColumnType, value: RawJson<'_>, out: &mut Vec<u8>) -> Option<()> {
    if is_null(value) {
        out.push(NULL);
        return Some(());
    }
    out.push(PRESENT);
    match storage {
        ColumnType::Json => Connection::encode_string(value.get().as_bytes(), out),
        ColumnType::Text => Connection::encode_string(text(value)?.as_bytes(), out),
        ColumnType::Bool => out.push(text(value)?.parse::<bool>().ok()?.into()),
        ColumnType::Int32 => out.extend(text(value)?.parse::<i32>().ok()?.to_le_bytes()),
        ColumnType::Int64 => out.extend(text(value)?.parse::<i64>().ok()?.to_le_bytes()),
        ColumnType::Int256 => out.extend(text(value)?.parse::<I256>().ok()?.to_le_bytes()),
        ColumnType::Uint256 => out.extend(text(value)?.parse::<U256>().ok()?.to_le_bytes()),
        ColumnType::Float64 => out.extend(text(value)?.parse::<f64>().ok()?.to_le_bytes()),
        ColumnType::Time => out.extend(micros(&text(value)?)?.to_le_bytes()),
    }
    Some(())
}

/// A time without an offset is in UTC.
fn micros(text: &str) -> Option<i64> {
    let civil = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(civil)?;
    let fits = TIME_SECONDS.contains(&time.as_second()) && time.subsec_nanosecond() % 1000 == 0;
    fits.then(|| time.as_microsecond())
}

/// Takes one cell off the front, as a person would read it.
pub(crate) fn decode(storage: ColumnType, cells: &mut &[u8]) -> Option<Value> {
    if take(cells)? == [NULL] {
        return Some(Value::Null);
    }
    Some(match storage {
        ColumnType::Text | ColumnType::Json => String::from_utf8_lossy(take_string(cells)?).into(),
        ColumnType::Bool => (take(cells)? != [0]).into(),
        ColumnType::Int32 => i32::from_le_bytes(take(cells)?).into(),
        ColumnType::Int64 => i64::from_le_bytes(take(cells)?).to_string().into(),
        ColumnType::Int256 => I256::from_le_bytes(take(cells)?).to_string().into(),
        ColumnType::Uint256 => U256::from_le_bytes(take(cells)?).to_string().into(),
        ColumnType::Float64 => f64::from_le_bytes(take(cells)?).to_string().into(),
        ColumnType::Time => {
            Timestamp::from_microsecond(i64::from_le_bytes(take(cells)?)).ok()?.to_string().into()
        }
    })
}

fn take<const N: usize>(cells: &mut &[u8]) -> Option<[u8; N]> {
    cells.split_off(..N)?.try_into().ok()
}

fn take_string<'a>(cells: &mut &'a [u8]) -> Option<&'a [u8]> {
    let digits = cells.iter().position(|byte| *byte < 0x80)? + 1;
    let digits = cells.split_off(..digits)?.iter().rev();
    cells.split_off(..digits.fold(0, |len, digit| len << 7 | usize::from(digit & 0x7f)))
}
