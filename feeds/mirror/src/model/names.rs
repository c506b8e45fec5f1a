//! Which names may enter a query, and what they are called in SQL.

use heck::ToSnakeCase;

/// A table's name becomes a file's name, with a suffix.
const LONGEST: usize = 128;
pub(crate) const RAW_TABLE: &str = "raw_entities";

/// GraphQL cannot quote a name, so any other text would be read as part of the query.
pub(crate) fn is_graphql(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && !name.starts_with("__")
        && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric())
}

/// The mirror's own names have a leading or a double underscore, so none of these is one.
pub(crate) fn is_snake_case(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    name.len() <= LONGEST && name.split('_').all(is_word)
}

pub(crate) fn snake_case(name: &str) -> String {
    let snake: String = name.to_snake_case().chars().take(LONGEST - 8).collect();
    match snake.trim_end_matches('_') {
        "" => "unnamed".to_owned(),
        trimmed => trimmed.to_owned(),
    }
}

/// The name in snake case, numbered if that is taken.
pub(crate) fn unused(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let plain = snake_case(name);
    let mut candidate = plain.clone();
    let mut number = 1;
    while is_taken(&candidate) {
        number += 1;
        candidate = format!("{plain}_{number}");
    }
    candidate
}
