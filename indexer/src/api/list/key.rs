//! The columns that order a list, and their values in a cursor.

use ledgerproof_core::table::{Column, Kind};

#[derive(Clone, Copy)]
pub(in crate::api) struct KeyColumn {
    pub(super) name: &'static str,
    sql_type: KeyType,
    nullable: bool,
}

/// How Postgres compares a column, which need not be how a reply shows it.
#[derive(Clone, Copy)]
pub(in crate::api) enum KeyType {
    Integer,
    Time,
    Date,
    Text,
}

impl KeyColumn {
    pub(in crate::api) const fn new(name: &'static str, sql_type: KeyType) -> Self {
        Self { name, sql_type, nullable: false }
    }

    /// What to sort by. A null sorts, and is spelled in a cursor, as empty text.
    pub(super) fn expression(&self) -> String {
        if self.nullable { format!("coalesce({}, '')", self.name) } else { self.name.to_owned() }
    }

    /// What follows a bound value to give it the column's type.
    pub(super) fn cast(&self) -> &'static str {
        match self.sql_type {
            KeyType::Integer => "::bigint",
            KeyType::Time => "::timestamptz",
            KeyType::Date => "::date",
            KeyType::Text => "",
        }
    }

    /// `None` unless Postgres can read the text as the column's type.
    pub(super) fn canonicalize(&self, text: &str) -> Option<String> {
        match self.sql_type {
            KeyType::Integer => text.parse::<i64>().ok().map(|number| number.to_string()),
            KeyType::Time => {
                let time = text.parse::<jiff::Timestamp>().ok();
                time.filter(|time| time.as_second() >= 0).map(|time| time.to_string())
            }
            KeyType::Date => {
                let date = text.parse::<jiff::civil::Date>().ok();
                date.filter(|date| date.year() > 0).map(|date| date.to_string())
            }
            KeyType::Text if text.contains('\0') => None,
            KeyType::Text => Some(text.to_owned()),
        }
    }
}

impl From<&Column> for KeyColumn {
    fn from(column: &Column) -> Self {
        let sql_type = match column.kind {
            Kind::Number => KeyType::Integer,
            Kind::Time => KeyType::Time,
            _ => KeyType::Text,
        };
        Self { name: column.name, sql_type, nullable: column.nullable }
    }
}
