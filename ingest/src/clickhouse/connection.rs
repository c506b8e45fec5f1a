//! The server itself, for a feed that keeps a database of its own beside the lake's.

use ::clickhouse::{Client, Compression, RowOwned, RowRead, insert_formatted::CompressedData};
use bytes::Bytes;

use super::{ClickHouse, FIRST_CONTACT, SETTINGS, quote, row_binary};
use crate::StoreError;

/// Runs statements under the lake's settings and time limits, in no database.
#[derive(Clone)]
pub struct Connection {
    lake: ClickHouse,
    pub(super) client: Client,
}

impl ClickHouse {
    /// Reaches the server, and creates nothing.
    pub async fn connect(&self) -> Result<Connection, StoreError> {
        let newer_settings = self
            .server
            .query_raw("SELECT name FROM system.settings WHERE name = 'deduplicate_insert'");
        let newer_settings: Vec<String> =
            self.finish_within(FIRST_CONTACT, newer_settings.fetch_all()).await?;

        let mut client = self.server.clone();
        for (name, value) in SETTINGS {
            client = client.with_setting(*name, *value);
        }
        // Where it exists, this setting overrides `insert_deduplicate`.
        for name in newer_settings {
            client = client.with_setting(name, "disable");
        }
        Ok(Connection { lake: self.clone(), client })
    }
}

impl Connection {
    pub fn with_setting(self, name: &str, value: &str) -> Self {
        Self { client: self.client.with_setting(name, value), ..self }
    }

    pub async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        self.lake.finish(self.client.query_raw(sql).execute()).await
    }

    pub async fn fetch<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, StoreError> {
        self.lake.finish(self.client.query_raw(sql).fetch_all()).await
    }

    /// Inserts RowBinary rows into `target`: a table, then its columns in brackets.
    pub async fn insert(&self, target: &str, rows: Bytes) -> Result<(), StoreError> {
        let sql = format!("INSERT INTO {target} FORMAT RowBinary");
        let mut insert = self.client.insert_formatted_with(sql);
        let sent = async {
            match self.lake.compression {
                Compression::None => insert.send(rows).await?,
                method => insert.send_compressed(CompressedData::new(&rows, method)?).await?,
            }
            insert.end().await
        };
        self.lake.finish(sent).await
    }

    /// Text as a string literal.
    pub fn literal(text: &str) -> String {
        quote(text, '\'')
    }

    /// Text as the name of a database, table or column.
    pub fn name(text: &str) -> String {
        quote(text, '`')
    }

    /// Appends a RowBinary string.
    pub fn encode_string(bytes: &[u8], out: &mut Vec<u8>) {
        row_binary::encode_string(bytes, out);
    }
}
