//! The European Central Bank's files of reference rates.

use jiff::civil::Date;
use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};

use super::Result;
use crate::model::{Decimal, Rate, Unreadable};

pub(crate) const REST: &str = "https://www.ecb.europa.eu/stats/eurofxref";

/// The most days in a row without rates: the four of Easter, and a fifth until about 16:00.
pub(crate) const LONGEST_BREAK_DAYS: i32 = 5;
pub(crate) const FIRST_DAY: Date = jiff::civil::date(1999, 1, 4);

/// The path of the smallest file that has every rate from `since` on.
pub(crate) fn file(since: Date, today: Date) -> &'static str {
    match today.duration_since(since).as_hours() / 24 {
        ..=0 => "/eurofxref-daily.xml",
        1..=85 => "/eurofxref-hist-90d.xml",
        _ => "/eurofxref-hist.xml",
    }
}

/// A file that is cut short, or has no rates, is an error.
pub(crate) fn rates(xml: &str) -> Result<Vec<Rate>> {
    let mut reader = Reader::from_str(xml);
    let mut rates = Vec::new();
    let mut date = None;
    let mut depth = 0_usize;
    loop {
        let event = reader.read_event().map_err(Unreadable::new);
        let step = event.and_then(|event| {
            match &event {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth = depth.saturating_sub(1),
                _ => {}
            }
            match event {
                Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == b"Cube" => {
                    rates.extend(cube(&tag, &mut date)?);
                }
                Event::Eof if depth > 0 => return Err(Unreadable::new("the XML is cut short")),
                Event::Eof => return Ok(false),
                _ => {}
            }
            Ok(true)
        });
        match step {
            Ok(true) => {}
            Ok(false) if rates.is_empty() => return Err(Unreadable::new("it has no ECB rates")),
            Ok(false) => return Ok(rates),
            Err(why) => {
                let read = usize::try_from(reader.buffer_position()).unwrap_or(usize::MAX);
                let line = xml.bytes().take(read).filter(|byte| *byte == b'\n').count() + 1;
                return Err(Unreadable::new(format!("line {line}: {why}")));
            }
        }
    }
}

/// A cube either begins a day or is one of its rates.
fn cube(tag: &BytesStart, date: &mut Option<Date>) -> Result<Option<Rate>> {
    if let Some(text) = attribute(tag, "time")? {
        let bad = |_| Unreadable::new(format!("{text:?} is no date, such as 2026-03-01"));
        *date = Some(text.parse().map_err(bad)?);
    }
    let (currency, rate) = match (attribute(tag, "currency")?, attribute(tag, "rate")?) {
        (None, None) => return Ok(None),
        (_, Some(rate)) if rate == "N/A" => return Ok(None),
        (Some(currency), Some(rate)) => (currency, rate.parse::<Decimal>()?),
        _ => return Err(Unreadable::new("a rate needs both `currency` and `rate`")),
    };
    let is_code = currency.len() == 3 && currency.bytes().all(|byte| byte.is_ascii_uppercase());
    if !is_code || rate.is_zero() {
        return Err(Unreadable::new(format!("{rate} {currency:?} is no rate")));
    }
    let date = date.ok_or_else(|| Unreadable::new(format!("{currency} has no date")))?;
    Ok(Some(Rate { date, currency, rate }))
}

fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>> {
    let Some(found) = tag.try_get_attribute(name).map_err(Unreadable::new)? else {
        return Ok(None);
    };
    let value = found.normalized_value(XmlVersion::Implicit1_0).map_err(Unreadable::new)?;
    Ok(Some(value.trim().to_owned()))
}
