//! Says what a file is when it is not ledgers.

pub(super) const EMPTY: &str = "an empty file";
pub(super) const TEXT: &str = "plain text";

const SIGNATURES: [(&[u8], &str); 12] = [
    (b"PK\x03\x04", "a zip archive, which must be unpacked first"),
    (b"BZh", "a bzip2 file, which must be decompressed first"),
    (b"\xFD7zXZ", "an xz file, which must be decompressed first"),
    (b"version https://git-lfs", "a Git LFS pointer, whose content was not fetched"),
    (b"<", "HTML or XML, perhaps the error page of a download"),
    (b"%PDF", "a PDF document"),
    (b"\x89PNG", "a PNG image"),
    (b"\xFF\xD8\xFF", "a JPEG image"),
    (b"\0asm", "a WebAssembly module"),
    (b"\x7FELF", "a program"),
    (b"PAR1", "a Parquet file"),
    (b"SQLite format", "an SQLite database"),
];

/// What a file that starts so is, if it has a well-known signature.
pub(super) fn recognise(start: &[u8]) -> Option<&'static str> {
    const TAR_MAGIC_AT: usize = 257;
    if start.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar")) {
        return Some("a tar archive, which must be unpacked first");
    }
    SIGNATURES.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| *kind)
}

pub(super) fn is_text(start: &[u8]) -> bool {
    // Few enough that damage further in does not disguise a text file.
    const SAMPLE_BYTES: usize = 128;
    start
        .iter()
        .take(SAMPLE_BYTES)
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

pub(super) fn explain(kind: Option<&str>) -> String {
    format!(
        "it looks like {}; a ledger file is a galexie object, LedgerCloseMeta as XDR or base64, \
         or a getLedgers reply",
        kind.unwrap_or("binary data of another kind")
    )
}
