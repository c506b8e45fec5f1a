//! Gunzips record-marked XDR within bounds, so that no file can take endless time or memory.

use std::io::{self, BufRead, BufReader, Read};

use flate2::read::MultiGzDecoder;
use ledgerproof_core::Hash;
use sha2::{Digest, Sha256};

const RECORD_MARK: u32 = 1 << 31;
const BUFFER_BYTES: usize = 128 << 10;
/// Far more than gzip's headers and the decoder's reading ahead.
const MAX_OVERHEAD_BYTES: u64 = 1 << 20;
/// Real buckets shrink to about a quarter.
const MAX_BUCKET_RATIO: u64 = 250;
/// Several times all of mainnet's state.
const MAX_BUCKET_BYTES: u64 = 64 << 30;

/// The network allows an entry 128 KiB.
const MAX_ENTRY_BYTES: usize = 4 << 20;

/// How far a file may expand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Bound {
    /// To this many bytes.
    Fixed(usize),
    /// To this many, and beyond them in proportion to its own size.
    Bucket(usize),
}

impl Bound {
    fn record_bytes(self) -> usize {
        match self {
            Self::Fixed(bytes) => bytes,
            Self::Bucket(_) => MAX_ENTRY_BYTES,
        }
    }

    fn total_bytes(self, stored: u64) -> u64 {
        match self {
            Self::Fixed(bytes) => bytes as u64,
            Self::Bucket(bytes) => {
                (stored * MAX_BUCKET_RATIO).saturating_add(bytes as u64).min(MAX_BUCKET_BYTES)
            }
        }
    }
}

/// An error's text says what is wrong with the file.
pub(super) struct Records<R> {
    reader: BufReader<Gunzip<R>>,
    record: Vec<u8>,
}

impl<R: Read> Records<R> {
    pub(super) fn new(stored: R, bound: Bound) -> Self {
        let decoder = MultiGzDecoder::new(Metered { inner: stored, read: 0, inflated: 0 });
        let gunzip = Gunzip { decoder, bound, hasher: Sha256::new() };
        Self { reader: BufReader::with_capacity(BUFFER_BYTES, gunzip), record: Vec::new() }
    }

    /// Moves to the next record. `false` at the end, once gzip's own checksum has held.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        self.read_record().map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it is truncated"),
            io::ErrorKind::InvalidInput => io::Error::other(format!("it does not gunzip: {error}")),
            _ => error,
        })
    }

    fn read_record(&mut self) -> io::Result<bool> {
        if self.reader.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut mark = [0; 4];
        self.reader.read_exact(&mut mark)?;
        let len = u32::from_be_bytes(mark).checked_sub(RECORD_MARK).filter(|len| *len > 0);
        let len = len.ok_or_else(|| io::Error::other("it is not record-marked XDR"))? as usize;
        let limit = self.reader.get_ref().bound.record_bytes();
        if len > limit {
            return Err(io::Error::other(format!("a record is longer than {limit} bytes")));
        }
        // The buffer grows with what arrives, and not with what the mark claims.
        self.record.clear();
        while self.record.len() < len {
            let available = self.reader.fill_buf()?;
            if available.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let taken = available.len().min(len - self.record.len());
            self.record.extend_from_slice(&available[..taken]);
            self.reader.consume(taken);
        }
        Ok(true)
    }

    /// The current record, without its mark.
    pub(super) fn record(&self) -> &[u8] {
        &self.record
    }

    /// At the end, the hash of all records with their marks.
    pub(super) fn hash(&self) -> Hash {
        Hash(self.reader.get_ref().hasher.clone().finalize().into())
    }
}

struct Gunzip<R> {
    decoder: MultiGzDecoder<Metered<R>>,
    bound: Bound,
    hasher: Sha256,
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.decoder.read(buffer)?;
        self.hasher.update(&buffer[..len]);
        let meter = self.decoder.get_mut();
        meter.inflated += len as u64;
        let limit = self.bound.total_bytes(meter.read);
        if meter.inflated > limit {
            return Err(io::Error::other(format!(
                "it expands beyond {limit} bytes, or has no end"
            )));
        }
        Ok(len)
    }
}

/// Stops a gzip that goes on and on and gives nothing, inside which the decoder would never return.
struct Metered<R> {
    inner: R,
    read: u64,
    inflated: u64,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read > 2 * self.inflated + MAX_OVERHEAD_BYTES {
            return Err(io::Error::other("it is mostly padding, or has no end"));
        }
        let len = self.inner.read(buffer)?;
        self.read += len as u64;
        Ok(len)
    }
}
