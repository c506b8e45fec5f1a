//! Says what a file is when it is not ledgers.

use super::Fault;

pub(super) const EMPTY: &str = "an empty file";
pub(super) const TEXT: &str = "plain text";
const ARCHIVE: &str = "a zip, tar, xz or bzip2 archive, which must be unpacked first";

/// What people pass by mistake: an offset, the bytes there, and what such a file is.
const SIGNATURES: [(usize, &[u8], &str); 6] = [
    (0, b"PK\x03\x04", ARCHIVE),
    (0, b"BZh", ARCHIVE),
    (0, b"\xFD7zXZ", ARCHIVE),
    (257, b"ustar", ARCHIVE),
    (0, b"version https://git-lfs", "a Git LFS pointer, whose content was not fetched"),
    (0, b"<", "HTML or XML, perhaps the error page of a download"),
];

/// Refuses a file whose start cannot be base64 or JSON.
pub(super) fn check_is_text(start: &[u8]) -> Result<(), Fault> {
    // Few enough that damage further in does not disguise a text file.
    const SAMPLE_BYTES: usize = 128;
    for (offset, signature, kind) in SIGNATURES {
        if start.get(offset..).is_some_and(|rest| rest.starts_with(signature)) {
            return Err(Fault::Foreign(Some(kind)));
        }
    }
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if start.iter().take(SAMPLE_BYTES).any(is_binary) { Err(Fault::Foreign(None)) } else { Ok(()) }
}

pub(super) fn error_message(kind: Option<&str>) -> String {
    format!(
        "it looks like {}; a ledger file is a galexie object, LedgerCloseMeta as XDR or base64, \
         or a getLedgers reply",
        kind.unwrap_or("binary data of another kind, or UTF-16 that lacks its byte order mark")
    )
}
