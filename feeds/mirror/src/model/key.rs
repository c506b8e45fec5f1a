//! A row's key: its id, or `N:id` where the source serves an id once for each `N`, such as a chain.

pub(crate) fn join(number: &str, id: &str) -> String {
    format!("{number}:{id}")
}

/// The number and the id of a key that has both.
pub(crate) fn split(key: &str) -> (&str, &str) {
    key.split_once(':').unwrap_or(("", key))
}

/// The id in such a key, in SQL.
pub(crate) const ID_SQL: &str = "substring(_key, position(_key, ':') + 1)";
