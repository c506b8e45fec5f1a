//! Saved frames and rates, through the public interface. Following is tested with the binary.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod files;
mod frames;

use ledgerproof_exchanges::{Decoded, Error, Venue, decode};

const KRAKEN: &str = r#"{"channel":"trade","type":"update","data":[{"symbol":"XLM/USD","side":"sell","price":0.12345678901234567890123,"qty":1.5e-7,"ord_type":"market","trade_id":9007199254740993,"timestamp":"2026-03-01T12:00:00.123456Z"}]}"#;
const KRAKEN_ROW: &str = "XLM/USD 9007199254740993 2026-03-01T12:00:00.123456Z 0.12345678901234567890123 0.00000015 Sell";

/// Each row or problem as a line.
fn read(venue: Venue, file: impl AsRef<[u8]>) -> Result<Vec<String>, Error> {
    let mut lines = Vec::new();
    decode(venue, file.as_ref(), &["XLM/ODD".parse().unwrap()], 4_096, |decoded| {
        lines.push(match decoded {
            Decoded::Trade(it) => format!(
                "{} {} {} {} {} {:?}",
                it.pair, it.trade_id, it.traded_at, it.price, it.amount, it.side
            ),
            Decoded::Rate(it) => format!("{} {} {}", it.date, it.currency, it.rate),
            Decoded::Problem { line, why } => format!("line {line}: {why}"),
        });
        Ok(())
    })?;
    Ok(lines)
}

#[track_caller]
fn check(venue: Venue, file: impl AsRef<[u8]>, expected: &[&str]) {
    assert_eq!(read(venue, file).unwrap(), expected);
}

#[track_caller]
fn refused(venue: Venue, file: impl AsRef<[u8]>, cause: &str) {
    let error = read(venue, file).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}
