//! Frames and rates that someone saved in a file.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;
use ledgerproof_services::text;
use serde_json::value::RawValue;

use super::Result;
use crate::{
    Error, Pair, Rate, Trade, Unreadable, Venue,
    model::{Frame, ecb, excerpt},
};

/// Enough to tell a file's compression and layout.
const HEAD_BYTES: u64 = 4_096;

/// What a file holds, in its order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decoded {
    Trade(Trade),
    Rate(Rate),
    /// A frame that gives no rows and should have, or in which the venue reports an error.
    Problem {
        line: usize,
        why: String,
    },
}

type Input<'a> = Box<dyn Read + 'a>;

/// Reads frames, one a line or pretty-printed or in an array, or the ECB's XML. The file may be
/// gzipped or UTF-16. `known` helps to split symbols that have no separator.
pub fn decode(
    venue: Venue,
    input: impl Read,
    known: &[Pair],
    max_bytes: usize,
    mut each: impl FnMut(Decoded) -> io::Result<()>,
) -> Result<()> {
    let (start, mut input) = peek(Box::new(input))?;
    if start.starts_with(&[0x1f, 0x8b]) {
        input = Box::new(MultiGzDecoder::new(input));
    }
    let (head, input) = peek(Box::new(text::reader(input)))?;
    let Some(dialect) = venue.dialect() else {
        let rates = ecb::rates(&whole(input, max_bytes)?);
        let rates = rates.map_err(|why| Error::Unusable(format!("not the ECB's XML: {why}")))?;
        return Ok(rates.into_iter().map(Decoded::Rate).try_for_each(each)?);
    };
    let mut is_recognised = false;
    let mut first_problem = None;
    let mut frame = |line: usize, text: &str| {
        let why = match dialect.frame(text, known) {
            Err(why) => {
                first_problem.get_or_insert_with(|| format!("line {line}: {why}"));
                why.to_string()
            }
            Ok(frame) => {
                is_recognised = true;
                match frame {
                    Frame::Trades(trades) => {
                        let trades = trades.into_iter().filter(|trade| !trade.is_void());
                        return trades.map(Decoded::Trade).try_for_each(&mut each);
                    }
                    Frame::Error(why) => format!("{venue} says: {}", excerpt(&why)),
                    _ => return Ok(()),
                }
            }
        };
        each(Decoded::Problem { line, why })
    };
    if is_plain_lines(&head) {
        lines(input, max_bytes, &mut frame)?;
    } else {
        let text = whole(input, max_bytes)?;
        match values(&text) {
            Ok(values) => values.into_iter().try_for_each(|(line, text)| frame(line, text))?,
            Err(_) => lines(Box::new(text.as_bytes()), max_bytes, &mut frame)?,
        }
    }
    if is_recognised {
        return Ok(());
    }
    let why = first_problem.as_deref().unwrap_or("it is empty");
    Err(Error::Unusable(format!("it has no frame of {venue}: {why}")))
}

fn peek(mut input: Input<'_>) -> io::Result<(Vec<u8>, Input<'_>)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

/// Only such a file can be read a line at a time, and so be of any size.
fn is_plain_lines(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let text = text.trim_start();
    let first = text.split(['\r', '\n']).next().unwrap_or_default();
    !first.starts_with('[') && first.trim() != "{"
}

fn whole(input: Input, max_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    input.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(Error::Unusable(format!("it exceeds max-bytes, {max_bytes}")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Each JSON value, or each item of an array, with the line that it starts on.
fn values(text: &str) -> std::result::Result<Vec<(usize, &str)>, Unreadable> {
    let mut found = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value?;
        found.extend(serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]));
    }
    let mut line = 1;
    let mut counted = 0;
    let placed = found.into_iter().map(RawValue::get).map(|value| {
        let start = value.as_ptr().addr() - text.as_ptr().addr();
        line += text.get(counted..start).unwrap_or_default().matches('\n').count();
        counted = start;
        (line, value)
    });
    Ok(placed.collect())
}

fn lines(
    input: Input,
    max_bytes: usize,
    frame: &mut impl FnMut(usize, &str) -> io::Result<()>,
) -> Result<()> {
    let mut input = BufReader::new(input);
    let mut bytes = Vec::new();
    let mut line = 0;
    let limit = (max_bytes as u64).saturating_add(1);
    while input.by_ref().take(limit).read_until(b'\n', &mut bytes)? > 0 {
        if bytes.len() > max_bytes {
            return Err(Error::Unusable(format!(
                "line {} exceeds max-bytes, {max_bytes}",
                line + 1
            )));
        }
        // Old Macs end a line with a carriage return alone, and DOS ends a file with Ctrl-Z.
        for text in String::from_utf8_lossy(&bytes).trim_end().split('\r') {
            line += 1;
            let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{1a}');
            if !text.is_empty() {
                frame(line, text)?;
            }
        }
        bytes.clear();
    }
    Ok(())
}
