//! A stream that can be looked into ahead of where it has been read.

use std::io::{self, BufRead, Read};

/// The least that is read at a time.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Window<'a> {
    inner: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    position: u64,
    ended: bool,
}

impl<'a> Window<'a> {
    pub(super) fn new(inner: &'a mut dyn Read) -> Self {
        Self { inner, buffer: Vec::new(), start: 0, position: 0, ended: false }
    }

    /// What lies ahead: at least `wanted` bytes, unless the stream ends first.
    pub(super) fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        let held = self.buffer.len() - self.start;
        if held < wanted && !self.ended {
            self.buffer.drain(..self.start);
            self.start = 0;
            // Reading beyond what is wanted keeps the draining above from being done often.
            let more = (wanted - held).saturating_add(CHUNK_BYTES);
            self.ended = self.inner.take(more as u64).read_to_end(&mut self.buffer)? < more;
        }
        Ok(&self.buffer[self.start..])
    }

    /// How many bytes have been consumed.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Consumes bytes while `skip` holds, and counts them.
    pub(super) fn skip_while(&mut self, skip: impl Fn(u8) -> bool) -> io::Result<usize> {
        let mut skipped = 0;
        loop {
            let run = self.peek(1)?.iter().take_while(|byte| skip(**byte)).count();
            if run == 0 {
                return Ok(skipped);
            }
            self.consume(run);
            skipped += run;
        }
    }
}

impl Read for Window<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.peek(1)?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Window<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    fn consume(&mut self, count: usize) {
        let count = count.min(self.buffer.len() - self.start);
        self.start += count;
        self.position += count as u64;
    }
}
