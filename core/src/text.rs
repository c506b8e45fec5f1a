//! Text on its way in from files that people saved, and on its way out to terminals.

use std::fmt::Write;

/// Reads UTF-8, or UTF-16 as Windows tools save it, without its byte order mark. The text must
/// begin with that mark or with an ASCII character.
pub fn from_saved(bytes: &[u8]) -> Option<String> {
    let utf16 = |order: fn([u8; 2]) -> u16| {
        let (pairs, []) = bytes.as_chunks() else { return None };
        String::from_utf16(&pairs.iter().copied().map(order).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).ok()?.to_owned(),
    };
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

/// The text on one line, with each character spelled out that could steer a terminal or hide
/// other text.
pub fn printable(text: &str) -> String {
    escape(text, is_unsafe)
}

/// The same JSON, as safe as [`printable`] text. Its only line feeds are those between values.
pub fn printable_json(json: &str) -> String {
    escape(json, |c| c != '\n' && is_unsafe(c))
}

/// Control characters, invisible ones, those that reorder text, and those that XML forbids.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn escape(text: &str, must: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if must(c) {
            let _infallible = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}
