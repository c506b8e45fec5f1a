//! A user's own statement, read back as text so that any type can be shown.

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::TryStreamExt;
use ledgerproof_core::table::{Json, Kind};
use sqlx::{
    AssertSqlSafe, Column, Connection, Executor, Row, SqlSafeStr, Statement, TypeInfo,
    postgres::PgRow,
};

use super::{Postgres, records};
use crate::{StoreError, statement::ResultSink};

impl Postgres {
    /// Runs one statement, on a connection of its own so that no setting of it lingers.
    pub async fn run(&self, sql: &str, sink: &mut dyn ResultSink) -> Result<(), StoreError> {
        self.migrate().await?;
        let run = async {
            let mut connection = Self::connect(&self.0.options).await?;
            connection.execute("SET TimeZone = 'UTC'; SET DateStyle = ISO").await?;
            // Preparing refuses a second statement, and names the columns of an empty result.
            let prepared = connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
            if !prepared.columns().is_empty() {
                sink.columns(prepared.columns().iter().map(|it| it.name().to_owned()).collect());
            }
            let mut rows = connection.fetch(AssertSqlSafe(sql));
            while let Some(row) = rows.try_next().await? {
                if sink.row(values(&row)?).is_break() {
                    return Ok(());
                }
            }
            drop(rows);
            connection.close().await
        };
        run.await.map_err(|error| self.explain(error))
    }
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
        "JSON" | "JSONB" => records::value(Kind::Json, text),
        "TIMESTAMPTZ" => {
            records::value(Kind::Time, &text.replacen(' ', "T", 1).replace("+00", "Z"))
        }
        "BYTEA" => hex::decode(text.trim_start_matches("\\x"))
            .map_or_else(|_| text.into(), |bytes| STANDARD.encode(bytes).into()),
        _ => text.into(),
    }
}
