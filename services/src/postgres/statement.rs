//! A user's own statement, read back as text so that any type can be shown.

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::TryStreamExt;
use ledgerproof_core::table::{Json, Kind};
use sqlx::{
    AssertSqlSafe, Column, Connection, Executor, Row, SqlSafeStr, Statement, TypeInfo,
    postgres::PgRow,
};

use super::{Postgres, connect, records};
use crate::{StoreError, statement::ResultSink};

impl Postgres {
    /// Runs one statement, on a connection of its own so that no setting of it lingers.
    pub async fn run(&self, sql: &str, sink: &mut dyn ResultSink) -> Result<(), StoreError> {
        self.migrate().await?;
        let run = async {
            let mut connection = connect(&self.0.options).await?;
            connection.execute("SET TimeZone = 'UTC'; SET DateStyle = ISO").await?;
            // Preparing refuses a second statement, and names the columns of an empty result.
            let prepared = connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
            if !prepared.columns().is_empty() {
                sink.columns(prepared.columns().iter().map(|it| it.name().to_owned()).collect());
            }
            let mut rows = connection.fetch(AssertSqlSafe(sql));
            while let Some(row) = rows.try_next().await? {
                // Postgres rolls a write back if its client leaves before the last row.
                if sink.row(values(&row)?).is_break() && is_select(sql) {
                    return Ok(());
                }
            }
            drop(rows);
            connection.close().await
        };
        run.await.map_err(|error| self.map_error(error))
    }
}

fn is_select(sql: &str) -> bool {
    sql.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("select"))
}

fn values(row: &PgRow) -> sqlx::Result<Vec<Json>> {
    let value = |column: &sqlx::postgres::PgColumn| {
        let text: Option<&str> = row.try_get_unchecked(column.ordinal())?;
        Ok(text.map_or(Json::Null, |text| value(column.type_info().name(), text)))
    };
    row.columns().iter().map(value).collect()
}

fn value(sql_type: &str, text: &str) -> Json {
    match sql_type {
        "BOOL" => records::value(Kind::Bool, text),
        "INT2" | "INT4" | "INT8" => records::value(Kind::Number, text),
        "JSON" | "JSONB" => records::value(Kind::Json, &quote_inexact_numbers(text)),
        "TIMESTAMPTZ" => {
            records::value(Kind::Time, &text.replacen(' ', "T", 1).replace("+00", "Z"))
        }
        "BYTEA" => hex::decode(text.trim_start_matches("\\x"))
            .map_or_else(|_| text.into(), |bytes| STANDARD.encode(bytes).into()),
        _ => text.into(),
    }
}

/// The same JSON, with a string in place of each number that reading it would round.
fn quote_inexact_numbers(json: &str) -> String {
    let mut quoted = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(first) = rest.chars().next() {
        let is_number = first == '-' || first.is_ascii_digit();
        let end = match first {
            '"' => end_of_string(rest),
            _ if is_number => rest.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let quote = if is_number && !is_exact(token) { "\"" } else { "" };
        quoted.extend([quote, token, quote]);
    }
    quoted
}

/// Where the string that `json` begins with ends.
fn end_of_string(json: &str) -> Option<usize> {
    let mut is_escaped = false;
    let closing = json.bytes().skip(1).position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    Some(closing? + 2)
}

fn is_exact(number: &str) -> bool {
    let significant_digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    number.parse::<serde_json::Number>().is_ok_and(|read| {
        let is_wide_integer = read.is_f64() && !number.contains(['.', 'e', 'E']);
        !is_wide_integer && significant_digits(&read.to_string()) == significant_digits(number)
    })
}
