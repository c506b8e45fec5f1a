//! One thing that a gate found.

use ledgerproof_core::{LedgerRange, LedgerSeq, table::Json};
use serde::Serialize;
use serde_json::Map;

/// Enough for a hash, an address or an event's fields. An XDR column can run to megabytes.
const SHOWN_CHARS: usize = 240;
/// How much of two long values is shown before the place where they differ.
const LEAD_CHARS: usize = 24;

/// Where the thing at fault is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Bucket,
    Lake,
    Served,
    File,
    Warehouse,
    Mirror,
}

impl Storage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bucket => "bucket",
            Self::Lake => "lake",
            Self::Served => "served",
            Self::File => "file",
            Self::Warehouse => "warehouse",
            Self::Mirror => "mirror",
        }
    }
}

/// The kind of thing that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// It should be stored and is not.
    Missing,
    /// It is stored and should not be.
    Phantom,
    /// It is stored with other values.
    Different,
    /// Two things contradict each other, and only the bucket can tell which is right.
    Disputed,
    /// What is stored is no value of its kind.
    Unreadable,
    /// It is stored, but the code does not know what to make of it.
    Unknown,
    /// It comes from code that no audit lists.
    Unattested,
}

/// What is wrong, where, and what mends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// `None` for a row that belongs to no ledger.
    pub ledger: Option<LedgerSeq>,
    /// The last ledger, if the finding is about several.
    pub through: Option<LedgerSeq>,
    pub store: Storage,
    pub table: String,
    pub source: Option<String>,
    /// The row's key.
    pub row: Option<String>,
    pub fault: Fault,
    pub message: String,
    /// By column. Long values are cut down to where they differ.
    pub expected: Map<String, Json>,
    pub found: Map<String, Json>,
    /// The command that mends it.
    pub mend: String,
    /// Lines that `mend` says to add to the settings file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
}

impl Finding {
    pub fn new(
        store: Storage,
        table: impl Into<String>,
        fault: Fault,
        message: impl Into<String>,
    ) -> Self {
        Self {
            ledger: None,
            through: None,
            store,
            table: table.into(),
            source: None,
            row: None,
            fault,
            message: message.into(),
            expected: Map::new(),
            found: Map::new(),
            mend: String::new(),
            settings: None,
        }
    }

    pub fn in_ledgers(self, range: LedgerRange) -> Self {
        let through = (range.len() > 1).then_some(range.last());
        Self { ledger: Some(range.first()), through, ..self }
    }

    pub fn of_source(self, source: &str) -> Self {
        Self { source: Some(source.to_owned()), ..self }
    }

    pub fn in_row(self, key: impl Into<String>) -> Self {
        Self { row: Some(key.into()), ..self }
    }

    pub fn mended_by(self, command: impl Into<String>) -> Self {
        Self { mend: command.into(), ..self }
    }

    /// Adds a column's two values.
    pub fn column(mut self, name: &str, expected: impl Into<Json>, found: impl Into<Json>) -> Self {
        let expected = expected.into();
        let found = found.into();
        let shared = as_text(&expected)
            .chars()
            .zip(as_text(&found).chars())
            .take_while(|(a, b)| a == b)
            .count();
        let from = shared.saturating_sub(LEAD_CHARS);
        self.expected.insert(name.to_owned(), excerpt(expected, from));
        self.found.insert(name.to_owned(), excerpt(found, from));
        self
    }

    pub fn ledgers(&self) -> Option<LedgerRange> {
        LedgerRange::new(self.ledger?, self.through.or(self.ledger)?)
    }
}

/// A value as a person reads it: a string has no quotes.
pub fn as_text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The value, or if it is long, a part of its text.
pub fn excerpt(value: Json, from: usize) -> Json {
    let text = as_text(&value);
    let len = text.chars().count();
    if len <= SHOWN_CHARS {
        return value;
    }
    let part: String = text.chars().skip(from).take(SHOWN_CHARS).collect();
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{part}{}", dots(from > 0), dots(from + SHOWN_CHARS < len)).into()
}
