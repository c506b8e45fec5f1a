//! Lines that a crash cut short. A restarted node goes on right after the cut, on the same line.

use memchr::memmem;
use serde::de::IgnoredAny;

/// How a line can start, whatever the order of its keys.
const STARTS: [&str; 4] =
    [r#"{"local_time":""#, r#"{"block_time":""#, r#"{"block_number":"#, r#"{"events":["#];
const BLOCK_KEY: &str = r#""block_number":"#;

/// Where another line starts within one that is not JSON.
pub(super) fn next_start(text: &[u8]) -> Option<usize> {
    serde_json::from_slice::<IgnoredAny>(text).err()?;
    let rest = text.get(1..)?;
    STARTS.iter().filter_map(|start| memmem::find(rest, start.as_bytes())).min().map(|at| at + 1)
}

/// Whether it is the start of a JSON object, and no more.
pub(super) fn is_torn(text: &[u8]) -> bool {
    text.starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(text).is_err_and(|it| it.is_eof())
}

/// The block of a torn line, if the cut came after its number.
pub(super) fn block_of(text: &[u8]) -> Option<i64> {
    let rest =
        text[memmem::find(text, BLOCK_KEY.as_bytes())? + BLOCK_KEY.len()..].trim_ascii_start();
    let digits = rest.iter().position(|byte| !byte.is_ascii_digit())?;
    str::from_utf8(&rest[..digits]).ok()?.parse().ok()
}
