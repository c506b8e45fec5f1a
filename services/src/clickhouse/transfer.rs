//! Whole tables to and from files, in ClickHouse's Native format. They take as long as they need.

use std::io::{self, Read, Write};

use clickhouse::{Compression, insert_formatted::CompressedData};

use super::Connection;
use crate::StoreError;

const PIECE_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    File(#[from] io::Error),
}

impl Connection {
    /// Writes a query's result. Results that are written one after another can be uploaded as one.
    pub async fn download(&self, select: &str, mut out: impl Write) -> Result<(), TransferError> {
        let cursor = self.client().query_raw(select).fetch_bytes("Native");
        let mut cursor = self.map_error(cursor).await?;
        while let Some(chunk) = self.finish(cursor.next()).await? {
            out.write_all(&chunk)?;
        }
        Ok(())
    }

    /// Inserts what [`Self::download`] wrote.
    pub async fn upload(&self, table: &str, mut rows: impl Read) -> Result<(), TransferError> {
        // A block of sparse history can span any number of partitions.
        let client = self.client().clone().with_setting("max_partitions_per_insert_block", "0");
        let mut insert = client.insert_formatted_with(format!("INSERT INTO {table} FORMAT Native"));
        loop {
            let mut piece = Vec::new();
            if rows.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? == 0 {
                return Ok(self.finish(insert.end()).await?);
            }
            let sent = async {
                match self.compression() {
                    Compression::None => insert.send(piece.into()).await,
                    method => insert.send_compressed(CompressedData::new(&piece, method)?).await,
                }
            };
            self.finish(sent).await?;
        }
    }
}
