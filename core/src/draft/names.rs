//! Names from the chain, mended into ones that patterns and Postgres take.

use std::collections::BTreeSet;

use heck::ToSnakeCase;

use crate::decoder::shape::parse::is_in_word;

/// Leaves room in Postgres's 63 for a number, and for the `_` that a view may add.
const MAX_FIELD_CHARS: usize = 56;

/// In lower snake case. One that has no letter to start with gets `prefix` before it.
pub(super) fn mend(name: &[u8], prefix: &str) -> String {
    let name = if is_plain(name) { word(name) } else { word(name).to_snake_case() };
    match name.chars().next() {
        None => prefix.to_owned(),
        Some('0'..='9') => format!("{prefix}_{name}"),
        Some(_) => name,
    }
}

/// With `_` for each byte that cannot be in a word.
pub(super) fn word(name: &[u8]) -> String {
    let keep = |c| if is_in_word(c) { c } else { '_' };
    name.iter().map(|byte| keep(char::from(*byte))).collect()
}

/// The text, if it can stand between these quotes in a pattern.
pub(super) fn quotable(text: &[u8], quote: u8) -> Option<&str> {
    let is_plain = text.iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != quote);
    str::from_utf8(text).ok().filter(|_| is_plain)
}

fn is_plain(name: &[u8]) -> bool {
    name.first().is_some_and(u8::is_ascii_lowercase)
        && name.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// `name`, `name_2`, `name_3` and so on, each cut to fit. The name must be ASCII.
pub(super) fn numbered(name: &str, max_chars: usize) -> impl Iterator<Item = String> {
    (1_u32..).map(move |number| {
        let suffix = if number == 1 { String::new() } else { format!("_{number}") };
        let kept = name.get(..max_chars.saturating_sub(suffix.len())).unwrap_or(name);
        format!("{kept}{suffix}")
    })
}

/// Hands out each name once.
#[derive(Default)]
pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub(super) fn take(&mut self, wanted: &str) -> String {
        let free = numbered(wanted, MAX_FIELD_CHARS).find(|name| !self.0.contains(name));
        let name = free.unwrap_or_default();
        self.0.insert(name.clone());
        name
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(taken: I) -> Self {
        Self(taken.into_iter().map(str::to_owned).collect())
    }
}
