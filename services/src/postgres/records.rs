//! Reading rows back in the form that they are printed in.

use ledgerproof_core::{
    Timestamp,
    table::{Column, Json, Kind, Record, parse_json},
};
use sqlx::{Row, postgres::PgRow};

use crate::statement::integer;

/// A select list that gives every column as text, whatever the session's settings.
pub fn select_list(columns: &[Column]) -> String {
    let as_text = |Column { name, kind, .. }: &Column| match kind {
        Kind::Time => format!(
            "coalesce(to_char({name} AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"'), \
             {name}::text) AS {name}_text"
        ),
        _ => format!("{name}::text AS {name}_text"),
    };
    columns.iter().map(as_text).collect::<Vec<_>>().join(", ")
}

/// Reads a row that begins with the [`select_list`] of these columns.
pub fn read_record(columns: &'static [Column], row: &PgRow) -> sqlx::Result<Record> {
    let mut values = Vec::with_capacity(columns.len());
    for (index, column) in columns.iter().enumerate() {
        // The select list has made it text.
        let text: Option<&str> = row.try_get_unchecked(index)?;
        values.push(text.map_or(Json::Null, |text| value(column.kind, text)));
    }
    Ok(Record::new(columns, values))
}

/// A value that does not parse is kept as text, so it never equals a valid one.
pub(super) fn value(kind: Kind, text: &str) -> Json {
    match kind {
        Kind::Bool => text.starts_with('t').into(),
        Kind::Number => integer(text),
        Kind::Time => text.parse().map_or(text.into(), |time: Timestamp| time.to_string().into()),
        Kind::Json => parse_json(text).unwrap_or_else(|_| text.into()),
        _ => text.into(),
    }
}
