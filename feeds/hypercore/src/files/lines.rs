//! Cuts plain bytes into runs of whole lines, and hashes what it hands out.

use std::io::{self, Read, Take};

use memchr::{memchr, memrchr};
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::plain::Plain;
use crate::normalise::BYTE_ORDER_MARK;

/// A run of lines and its batch then stay in the processor's cache.
const CHUNK_BYTES: usize = 1 << 20;
/// How much of a line over the limit its dead letter keeps.
const KEPT_OF_LONG_LINE: usize = 4 << 10;

/// A place in a file's plain bytes, and the hash of all before it.
#[derive(Clone, Default)]
pub(crate) struct Position {
    pub(crate) bytes: u64,
    hasher: Sha256,
}

impl Position {
    pub(crate) fn sha256(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }

    fn pass(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.hasher.update(bytes);
    }
}

pub(super) enum Piece<'a> {
    Lines(&'a [u8]),
    /// The start of one line that is over the limit.
    TooLong(Vec<u8>),
}

pub(super) struct Lines {
    pub(super) source: Take<Plain>,
    pub(super) position: Position,
    /// Whether the source's end is final, so that a torn last line will never be finished.
    pub(super) is_final: bool,
    pub(super) max_line_bytes: usize,
    buffer: Vec<u8>,
    /// How much of the buffer has been handed out.
    given: usize,
    /// Where the last piece began.
    piece_start: Position,
}

impl Lines {
    pub(super) fn new(source: Plain, position: Position, is_final: bool, max: usize) -> Self {
        let source = source.take(u64::MAX);
        let piece_start = position.clone();
        Self {
            source,
            position,
            is_final,
            max_line_bytes: max,
            buffer: Vec::new(),
            given: 0,
            piece_start,
        }
    }

    /// Hashes up to `bytes` more, before any line is read.
    pub(super) fn skip(&mut self, bytes: u64) -> io::Result<()> {
        let mut skipped = self.source.by_ref().take(bytes);
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match skipped.read(&mut chunk)? {
                0 => return Ok(()),
                len => self.position.pass(&chunk[..len]),
            }
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Piece<'_>>> {
        self.buffer.drain(..self.given);
        self.given = 0;
        let mut searched = 0;
        let end = loop {
            let line_end = memchr(b'\n', &self.buffer[searched..]).map(|at| searched + at);
            if line_end.unwrap_or(self.buffer.len()) > self.max_line_bytes {
                return self.pass_long_line();
            } else if line_end.is_some() {
                break memrchr(b'\n', &self.buffer).map_or(0, |at| at + 1);
            }
            searched = self.buffer.len();
            if self.fill()? == 0 {
                break if self.is_final || is_whole(&self.buffer) { searched } else { 0 };
            }
        };
        self.given = end;
        self.piece_start = self.position.clone();
        self.position.pass(&self.buffer[..end]);
        Ok((end > 0).then(|| Piece::Lines(&self.buffer[..end])))
    }

    /// Takes back all but the first `used` bytes of the last run of lines.
    pub(super) fn keep_only(&mut self, used: usize) {
        if used < self.given {
            self.given = used;
            self.position = self.piece_start.clone();
            self.position.pass(&self.buffer[..used]);
        }
    }

    /// After the last piece: whether part of a line is left.
    pub(super) fn is_mid_line(&self) -> bool {
        !self.buffer[self.given..].trim_ascii().is_empty()
    }

    /// Reads at most the longest allowed line, so only the buffer's first line can be too long.
    fn fill(&mut self) -> io::Result<usize> {
        let len = CHUNK_BYTES.min(self.max_line_bytes).max(1);
        self.buffer.reserve(len);
        self.source.by_ref().take(len as u64).read_to_end(&mut self.buffer)
    }

    fn pass_long_line(&mut self) -> io::Result<Option<Piece<'_>>> {
        let start = self.buffer[..self.buffer.len().min(KEPT_OF_LONG_LINE)].to_vec();
        let mut after = self.position.clone();
        loop {
            if let Some(at) = memchr(b'\n', &self.buffer) {
                self.given = at + 1;
                after.pass(&self.buffer[..self.given]);
                break;
            }
            after.pass(&self.buffer);
            self.buffer.clear();
            match self.fill()? {
                0 if self.is_final => break,
                0 => {
                    self.buffer = start;
                    return Ok(None);
                }
                _ => {}
            }
        }
        self.position = after;
        Ok(Some(Piece::TooLong(start)))
    }
}

/// A closed JSON object cannot be the start of a longer line: it lacks only its line feed.
fn is_whole(tail: &[u8]) -> bool {
    let tail = tail.strip_prefix(BYTE_ORDER_MARK).unwrap_or(tail).trim_ascii();
    tail.ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(tail).is_ok()
}
