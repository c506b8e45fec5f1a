//! Statements on a server that has answered.

use std::time::Duration;

use bytes::Bytes;
use clickhouse::{
    Client, Compression, RowOwned, RowRead, error::Error as ClientError,
    insert_formatted::CompressedData,
};

use super::{ClickHouse, error};
use crate::{StoreError, StoreUrl};

/// Every statement covers a bounded window, so one that takes this long has stalled.
const STATEMENT_TIMEOUT: Duration = Duration::from_mins(5);

/// Runs statements under a time limit, with the settings that keep writes and reads consistent.
#[derive(Clone)]
pub struct Connection {
    url: StoreUrl,
    client: Client,
    compression: Compression,
    has_fixed_settings: bool,
}

impl Connection {
    pub(super) fn new(server: &ClickHouse) -> Self {
        let ClickHouse { url, client, compression } = server.clone();
        Self { url, client, compression, has_fixed_settings: false }
    }

    pub(super) fn with_fixed_settings(self) -> Self {
        Self { has_fixed_settings: true, ..self }
    }

    /// Whether the user has `readonly = 1`, and so can neither write nor change a setting.
    pub fn has_fixed_settings(&self) -> bool {
        self.has_fixed_settings
    }

    /// Does nothing for a user whose settings are fixed.
    pub fn with_setting(self, name: &str, value: &str) -> Self {
        if self.has_fixed_settings {
            return self;
        }
        Self { client: self.client.with_setting(name, value), ..self }
    }

    pub fn with_database(self, name: &str) -> Self {
        Self { client: self.client.with_database(name), ..self }
    }

    /// For a request that is streamed. Pass each of its steps to [`Self::finish`].
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// How an insert's body should be compressed.
    pub fn compression(&self) -> Compression {
        self.compression
    }

    pub async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        self.finish(self.client.query_raw(sql).execute()).await
    }

    pub async fn fetch<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, StoreError> {
        self.finish(self.client.query_raw(sql).fetch_all()).await
    }

    /// Inserts RowBinary rows into `target`: a table, then its columns in brackets.
    pub async fn insert(&self, target: &str, rows: Bytes) -> Result<(), StoreError> {
        let sql = format!("INSERT INTO {target} FORMAT RowBinary");
        let mut insert = self.client.insert_formatted_with(sql);
        let sent = async {
            match self.compression {
                Compression::None => insert.send(rows).await?,
                method => insert.send_compressed(CompressedData::new(&rows, method)?).await?,
            }
            insert.end().await
        };
        self.finish(sent).await
    }

    /// Awaits a request under the time limit, and classifies its error.
    pub async fn finish<T>(
        &self,
        request: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, StoreError> {
        let finished = tokio::time::timeout(STATEMENT_TIMEOUT, request).await;
        self.map_error(finished.unwrap_or(Err(ClientError::TimedOut))).await
    }

    /// Classifies the error of a request that has no time limit.
    pub async fn map_error<T>(&self, result: Result<T, ClientError>) -> Result<T, StoreError> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(Box::pin(error::classify(&self.url, error)).await),
        }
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
    #[inline]
    pub fn encode_string(bytes: &[u8], out: &mut Vec<u8>) {
        Self::encode_length(bytes.len(), out);
        out.extend_from_slice(bytes);
    }

    /// Appends a count, seven bits to a byte.
    #[inline]
    pub fn encode_length(mut len: usize, out: &mut Vec<u8>) {
        while len >= 0x80 {
            out.push(len.to_le_bytes()[0] | 0x80);
            len >>= 7;
        }
        out.push(len.to_le_bytes()[0]);
    }
}

fn quote(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace('\\', "\\\\").replace(mark, &format!("\\{mark}")))
}
