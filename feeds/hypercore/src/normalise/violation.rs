//! Why a line breaks the contract.

use std::fmt;

/// Enough of a value or a key to recognise it.
const SHOWN_CHARS: usize = 60;

pub(super) type Validated<T = ()> = Result<T, Violation>;

/// Boxed, so that the results on the hot path stay small.
pub(super) struct Violation(Box<Located>);

struct Located {
    path: String,
    problem: String,
}

impl Violation {
    #[cold]
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self(Box::new(Located { path: String::new(), problem: problem.into() }))
    }

    #[cold]
    pub(super) fn expected(what: &str, found: &str) -> Self {
        let found = if found.is_empty() { "the end of the line".into() } else { excerpt(found) };
        Self::new(format!("expected {what}, found {found}"))
    }

    #[cold]
    pub(super) fn missing(key: &str) -> Self {
        Self::new("missing or null").under(key)
    }

    #[cold]
    pub(super) fn repeated_key() -> Self {
        Self::new("the key occurs twice")
    }

    /// The same, seen from the object or array that holds it at `step`.
    #[cold]
    pub(super) fn under(mut self, step: &str) -> Self {
        self.0.path = join(&excerpt(step), &self.0.path);
        self
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Located { path, problem } = &*self.0;
        if path.is_empty() { f.write_str(problem) } else { write!(f, "{path}: {problem}") }
    }
}

/// Builds paths such as `order.children[0].sz`, from the inside out.
pub(super) fn join(step: &str, path: &str) -> String {
    let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
    format!("{step}{dot}{path}")
}

pub(super) fn excerpt(text: &str) -> String {
    let mut chars = text.chars().map(|it| if it.is_control() { '\u{FFFD}' } else { it });
    let mut shown: String = chars.by_ref().take(SHOWN_CHARS).collect();
    shown.extend(chars.next().map(|_| '…'));
    shown
}
