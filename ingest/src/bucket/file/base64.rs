//! Splits base64 text into the values that it holds, however it was wrapped or quoted.
//!
//! A line break may be a wrap or the end of a value, and with the padding gone nothing in the text
//! says which. So a value ends at padding, at a stray character, or where a line begins another.

use std::io::{self, BufRead, Read};

use base64::Engine;

use super::{
    Fault, foreign,
    header::{Framing, GUESS_BYTES, HEADER_BYTES},
    index::Index,
    layers,
    window::Window,
};
use crate::bucket::{Damage, rpc::BASE64};

/// How a galexie object begins in base64.
const ZSTD_START: &[u8] = b"KLUv/";
/// Digits decoded at a time.
const CHUNK_DIGITS: usize = 64 << 10;
/// Text that shows no ledger in this many values is of another kind.
const MAX_STRAY_VALUES: usize = 100;

pub(super) fn read(text: &mut Window<'_>, index: &mut Index, depth: usize) -> Result<(), Fault> {
    let mut found_xdr = false;
    let mut damage_seen = None;
    for values in 0.. {
        text.skip_while(|byte| !is_digit(byte))?;
        if text.peek(1)?.is_empty() || (!found_xdr && values == MAX_STRAY_VALUES) {
            break;
        }
        let mut value = Value::new(text)?;
        let damage = match layers::read(&mut value, index, depth + 1) {
            Ok(()) => {
                found_xdr = true;
                continue;
            }
            Err(Fault::Io(error)) => return Err(Fault::Io(error)),
            // After these, the ledgers already indexed from this value cannot be trusted.
            Err(Fault::Damaged(damage @ (Damage::Compression(_) | Damage::TooLarge { .. }))) => {
                return Err(Fault::Damaged(damage));
            }
            Err(Fault::Damaged(damage)) => damage_seen.insert(damage).clone(),
            Err(Fault::Foreign(_) | Fault::Rpc(_)) => Damage::NotALedger,
        };
        io::copy(&mut value, &mut io::sink())?;
        index.mark_damaged(None, damage)?;
    }
    if found_xdr {
        return Ok(());
    }
    Err(damage_seen.map_or(Fault::Foreign(Some(foreign::TEXT)), Fault::Damaged))
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// What may stand between the lines of one value.
fn is_filler(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'' | b',' | b'\\')
}

/// The first `bytes` bytes of the value that would begin at `text`.
fn preview(text: &mut Window<'_>, bytes: usize) -> io::Result<Vec<u8>> {
    // Room for the digits even if most of the text is filler.
    let ahead = text.peek(bytes * 8)?.iter().copied().filter(|byte| !is_filler(*byte));
    let digits: Vec<_> = ahead.take_while(|byte| is_digit(*byte)).take(bytes / 3 * 4).collect();
    Ok(decode(&digits))
}

/// A lone last digit holds no whole byte. The XDR that it was cut from is refused later.
fn decode(digits: &[u8]) -> Vec<u8> {
    let whole = digits.len() - usize::from(digits.len() % 4 == 1);
    BASE64.decode(&digits[..whole]).unwrap_or_default()
}

/// Reads the bytes of one value.
struct Value<'a, 'b> {
    text: &'a mut Window<'b>,
    framing: Option<Framing>,
    compressed: bool,
    digits: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl<'a, 'b> Value<'a, 'b> {
    fn new(text: &'a mut Window<'b>) -> io::Result<Self> {
        let framing = Framing::guess(&preview(text, GUESS_BYTES)?);
        let compressed = text.peek(ZSTD_START.len())?.starts_with(ZSTD_START);
        let decoded = io::Cursor::default();
        Ok(Self { text, framing, compressed, digits: Vec::new(), decoded, ended: false })
    }

    fn decode_chunk(&mut self) -> io::Result<()> {
        while !self.ended && self.digits.len() < CHUNK_DIGITS {
            let ahead = self.text.peek(1)?;
            let run = ahead.iter().take_while(|byte| is_digit(**byte)).count();
            self.digits.extend_from_slice(&ahead[..run]);
            self.text.consume(run);
            if run == 0 {
                self.ended = self.text.skip_while(is_filler)? == 0 || self.another_begins()?;
            }
        }
        let ready = self.digits.len() - if self.ended { 0 } else { self.digits.len() % 4 };
        self.decoded = io::Cursor::new(decode(self.digits.drain(..ready).as_slice()));
        Ok(())
    }

    fn another_begins(&mut self) -> io::Result<bool> {
        if self.compressed && self.text.peek(ZSTD_START.len())?.starts_with(ZSTD_START) {
            return Ok(true);
        }
        if Framing::guess(&preview(self.text, GUESS_BYTES)?).is_none() {
            return Ok(false);
        }
        let Some(next) = Framing::certain(&preview(self.text, HEADER_BYTES)?) else {
            return Ok(false);
        };
        // A wrap can fall just before a ledger that is inside a batch or a record.
        let inside = next == Framing::Bare && self.framing.is_some_and(|own| own != next);
        Ok(!inside || !self.digits.len().is_multiple_of(4))
    }
}

impl Read for Value<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            self.decode_chunk()?;
        }
        self.decoded.read(out)
    }
}
