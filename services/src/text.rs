//! Text as people and their editors save it.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads UTF-8, or UTF-16 with a byte order mark, as UTF-8 with no mark. Bytes that start with no
/// mark pass unchanged, so binary input is safe.
pub fn reader(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// All of [`reader`]'s text.
pub fn read_to_string(input: impl Read) -> io::Result<String> {
    io::read_to_string(reader(input))
}
