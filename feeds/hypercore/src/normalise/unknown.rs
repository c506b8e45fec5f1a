//! Keys that the contract lacks: kept with their row, and counted.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    scan::Scanner,
    violation::{Validated, Violation, excerpt, join},
};

/// A node's event has about twenty keys in all.
const MAX_KEYS_OF_EVENT: usize = 1000;
/// Further names are counted together, under [`OTHER_KEYS`].
const MAX_COUNTED_NAMES: usize = 1000;
const OTHER_KEYS: &str = "…";

/// The unknown keys of one event or envelope: each one's path, and its value as written.
#[derive(Default)]
pub(super) struct UnknownKeys<'a>(Vec<(String, &'a str)>);

impl<'a> UnknownKeys<'a> {
    #[cold]
    pub(super) fn read(&mut self, scanner: &mut Scanner<'a>, key: &str) -> Validated {
        if self.0.len() == MAX_KEYS_OF_EVENT {
            return Err(Violation::new(format!("over {MAX_KEYS_OF_EVENT} unknown keys")));
        }
        if self.0.iter().any(|(known, _)| known == key) {
            return Err(Violation::repeated_key());
        }
        self.0.push((key.to_owned(), scanner.raw()?));
        Ok(())
    }

    /// Runs `read` on a nested value, and files the keys that it finds under `step`.
    #[inline]
    pub(super) fn within<S: AsRef<str>>(
        &mut self,
        step: impl FnOnce() -> S,
        read: impl FnOnce(&mut Self) -> Validated,
    ) -> Validated {
        let mut inner = Self::default();
        read(&mut inner)?;
        if !inner.is_empty() {
            self.adopt(step().as_ref(), inner);
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, step: &str, inner: Self) {
        self.0.extend(inner.0.into_iter().map(|(path, value)| (join(step, &path), value)));
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts the keys, and returns them as one JSON object.
    #[cold]
    pub(super) fn keep(&self, counts: &mut KeyCounts) -> String {
        let members = self.0.iter().map(|(path, value)| {
            counts.add(&without_indices(path), 1);
            format!("{}:{value}", Value::from(path.as_str()))
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    }
}

/// `a[0].b` and `a[1].b` are one key to the contract.
fn without_indices(path: &str) -> String {
    let parts = path.split('[').enumerate().map(|(nth, part)| match nth {
        0 => part,
        _ => part.trim_start_matches(|it: char| it.is_ascii_digit()),
    });
    excerpt(&parts.collect::<Vec<_>>().join("["))
}

/// How often each unknown key occurred.
#[derive(Debug, Default)]
pub(crate) struct KeyCounts(BTreeMap<String, u64>);

impl KeyCounts {
    pub(crate) fn add(&mut self, path: &str, count: u64) {
        let has_room = self.0.len() < MAX_COUNTED_NAMES || self.0.contains_key(path);
        *self.0.entry(if has_room { path } else { OTHER_KEYS }.to_owned()).or_default() += count;
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(path, count)| (path.as_str(), *count))
    }
}
