//! Decodes a file down to plain XDR. Each layer (compression, base64, JSON) is recognised by its
//! first bytes.

use std::{
    cell::Cell,
    fs::File,
    io::{self, Read},
    rc::Rc,
};

use ledgerproof_services::text;

use super::{
    Fault, base64, foreign, frames,
    header::{Framing, HEADER_BYTES},
    index::Index,
    json,
    window::Window,
};
use crate::bucket::Damage;

/// Enough for gzipped base64 of a galexie object. It stops a file that contains itself.
const MAX_LAYERS: usize = 4;

pub(super) fn read_file(mut file: &File, index: &mut Index) -> Result<(), Fault> {
    // A pipe cannot be read twice.
    if !file.metadata()?.is_file() {
        index.spool()?;
    }
    read(&mut file, index, 0)
}

/// Adds the ledgers of `source`, which lies inside `depth` layers, to the index.
pub(super) fn read(source: &mut dyn Read, index: &mut Index, depth: usize) -> Result<(), Fault> {
    let mut input = Window::new(source);
    let start = input.peek(HEADER_BYTES)?;
    if Framing::expected(start).is_some() {
        return frames::read(&mut input, index, None);
    }
    if depth == MAX_LAYERS {
        return Err(Fault::Foreign(None));
    }
    match start {
        // The second is a skippable frame, which parallel compressors write first.
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
            decompress(&mut zstd::Decoder::with_buffer(input)?, index, depth)
        }
        [0x1F, 0x8B, ..] => {
            decompress(&mut flate2::bufread::MultiGzDecoder::new(input), index, depth)
        }
        _ => read_text(Window::new(&mut text::reader(input)), index, depth),
    }
}

fn read_text(mut input: Window<'_>, index: &mut Index, depth: usize) -> Result<(), Fault> {
    foreign::check_is_text(input.peek(HEADER_BYTES)?)?;
    index.spool()?;
    input.skip_while(|byte| byte.is_ascii_whitespace())?;
    match input.peek(1)?.first() {
        None => Err(Fault::Foreign(Some(foreign::EMPTY))),
        // The JSON parser holds a whole string in memory, so its input must be limited.
        Some(b'{' | b'[') => {
            json::read(&mut Window::new(&mut BombLimit::new(&mut input, index)), index)
        }
        Some(_) => base64::read(&mut input, index, depth),
    }
}

fn decompress(decoder: &mut dyn Read, index: &mut Index, depth: usize) -> Result<(), Fault> {
    index.spool()?;
    let mut plain = Decompressed { decoder, truncated: false };
    let mut limited = BombLimit::new(&mut plain, index);
    let outcome = read(&mut limited, index, depth + 1);

    let is_unrecognised = match &outcome {
        Err(Fault::Damaged(damage)) => !matches!(damage, Damage::Compression(_)),
        Err(Fault::Foreign(kind)) => matches!(*kind, None | Some(foreign::TEXT | foreign::EMPTY)),
        _ => false,
    };
    if is_unrecognised && index.is_empty() {
        // Read on: "too large" or "corrupt" is a more useful error than "not a ledger".
        limited.allowance = index.limits.ledger_bytes as u64;
        io::copy(&mut limited, &mut io::sink())?;
    }
    match outcome {
        Ok(()) if plain.truncated => index.mark_damaged(None, Damage::Truncated),
        Err(Fault::Foreign(_)) if plain.truncated => Err(Fault::Damaged(Damage::Truncated)),
        outcome => outcome,
    }
}

/// Treats truncation as the end of the data, since the bytes before it are valid. Any other fault,
/// such as a wrong checksum, is an error, since it could have changed any byte.
struct Decompressed<'a> {
    decoder: &'a mut dyn Read,
    truncated: bool,
}

impl Read for Decompressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.decoder.read(out) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.truncated = true;
                Ok(0)
            }
            Err(error) if error.raw_os_error().is_none() => {
                let damage = error.downcast().unwrap_or_else(|it| Damage::from_decompressor(&it));
                Err(io::Error::other(damage))
            }
            read => read,
        }
    }
}

/// Stops a decompression bomb: fails once far more than one ledger's worth has been read with
/// no ledger found.
struct BombLimit<'a> {
    inner: &'a mut dyn Read,
    limit: usize,
    allowance: u64,
    progress: Rc<Cell<u64>>,
    progress_seen: u64,
    read_since: u64,
}

impl<'a> BombLimit<'a> {
    fn new(inner: &'a mut dyn Read, index: &Index) -> Self {
        // Base64 in UTF-16 takes almost three bytes for each byte of XDR.
        const WIDEST_ENCODING: u64 = 3;
        // More than all the layers together read ahead.
        const READ_AHEAD: u64 = 32 << 20;
        let limit = index.limits.ledger_bytes;
        let allowance = (limit as u64).saturating_mul(WIDEST_ENCODING).saturating_add(READ_AHEAD);
        let progress = index.progress.clone();
        Self { inner, limit, allowance, progress_seen: progress.get(), progress, read_since: 0 }
    }
}

impl Read for BombLimit<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.progress.get() != self.progress_seen {
            self.progress_seen = self.progress.get();
            self.read_since = 0;
        }
        if self.read_since > self.allowance {
            return Err(io::Error::other(Damage::TooLarge { limit: self.limit }));
        }
        let count = self.inner.read(out)?;
        self.read_since += count as u64;
        Ok(count)
    }
}
