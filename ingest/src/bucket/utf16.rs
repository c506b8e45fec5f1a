//! Text as Windows saves it.

use std::io::{self, Read};

pub(super) const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

type ByteOrder = fn([u8; 2]) -> u16;

/// Reads UTF-16 as UTF-8. A byte order mark stays, as [`UTF8_BOM`].
pub(super) struct Utf16<R> {
    inner: R,
    order: ByteOrder,
    decoded: io::Cursor<String>,
}

/// The byte order of text that starts so, if it is UTF-16.
pub(super) fn byte_order(start: &[u8]) -> Option<ByteOrder> {
    match start {
        [0xFF, 0xFE, ..] | [b'\t'..=b'~', 0, b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] => {
            Some(u16::from_le_bytes)
        }
        [0xFE, 0xFF, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

impl<R: Read> Utf16<R> {
    pub(super) fn new(inner: R, order: ByteOrder) -> Self {
        Self { inner, order, decoded: io::Cursor::default() }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // Even, and longer than any manifest: only there could a split surrogate pair matter.
        const CHUNK_BYTES: u64 = 64 << 10;
        let waiting = self.decoded.read(out)?;
        if waiting > 0 || out.is_empty() {
            return Ok(waiting);
        }
        let mut chunk = Vec::new();
        (&mut self.inner).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
        let units: Vec<_> = chunk.as_chunks().0.iter().copied().map(self.order).collect();
        self.decoded = io::Cursor::new(String::from_utf16_lossy(&units));
        self.decoded.read(out)
    }
}
