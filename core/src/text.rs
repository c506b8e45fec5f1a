//! Text for people, which is safe to show on a terminal.

use std::fmt::Write;

/// The text on one line, with each character spelled out that could steer a terminal or hide
/// other text.
pub fn printable(text: &str) -> String {
    escape(text, is_unsafe)
}

/// The same JSON, as safe as [`printable`] text. Its only line feeds are those between values.
pub fn printable_json(json: &str) -> String {
    escape(json, |c| c != '\n' && is_unsafe(c))
}

/// A count with its noun, in the plural unless it is one.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
