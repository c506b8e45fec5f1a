//! Bulk inserts.

use std::sync::Arc;

use ::clickhouse::{Compression, error::Error as ClientError, insert_formatted::CompressedData};
use bytes::Bytes;
use ledgerproof_core::{
    lake::{LakeLedger, LakeTable},
    table::Row,
};
use ledgerproof_services::{Store, StoreError};

use super::{
    ClickHouseLake,
    row_binary::{self, Strkeys},
};
use crate::lake::{IndexTable, Target};

/// A body is encoded and sent in pieces of about this size, so it is never in memory whole.
const PIECE_BYTES: usize = 512 << 10;

enum Piece {
    Plain(Bytes),
    Compressed(CompressedData),
}

impl ClickHouseLake {
    pub(super) async fn insert_rows(
        &self,
        target: Target,
        ledgers: &[Arc<LakeLedger>],
    ) -> Result<(), StoreError> {
        if !ledgers.iter().any(|ledger| has_rows(target, ledger)) {
            return Ok(());
        }
        let sql = format!("INSERT INTO {} ({}) FORMAT RowBinary", target.name(), columns(target));
        let connection = self.connection().await?;
        let mut insert = connection.client().insert_formatted_with(sql);
        let mut rest = Vec::from(ledgers).into_iter();
        while rest.len() > 0 {
            let compression = connection.compression();
            let encoded = self.workers.run(move || (piece(target, &mut rest, compression), rest));
            let piece;
            (piece, rest) =
                encoded.await.map_err(|error| StoreError::refused(Store::Lake, error))?;
            connection
                .finish(async {
                    match piece? {
                        Piece::Plain(bytes) if bytes.is_empty() => Ok(()),
                        Piece::Plain(bytes) => insert.send(bytes).await,
                        Piece::Compressed(block) => insert.send_compressed(block).await,
                    }
                })
                .await?;
        }
        connection.finish(insert.end()).await
    }
}

fn has_rows(target: Target, ledger: &LakeLedger) -> bool {
    match target {
        Target::Rows(table) => ledger.row_count(table) > 0,
        Target::TransactionHashes | Target::Index(IndexTable::Hashes) => {
            !ledger.transactions.is_empty()
        }
        Target::Index(IndexTable::Mentions) => {
            !ledger.transactions.is_empty() || !ledger.changes.is_empty()
        }
    }
}

fn columns(target: Target) -> String {
    let table = match target {
        Target::Rows(table) => table,
        Target::Index(IndexTable::Mentions) => return "ledger, address_prefix, role".to_owned(),
        Target::Index(IndexTable::Hashes) | Target::TransactionHashes => {
            return "ledger, hash_prefix".to_owned();
        }
    };
    let prefix = (table != LakeTable::Ledgers).then_some("digest_prefix");
    table.columns().iter().map(|column| column.name).chain(prefix).collect::<Vec<_>>().join(", ")
}

fn piece(
    target: Target,
    ledgers: &mut impl Iterator<Item = Arc<LakeLedger>>,
    compression: Compression,
) -> Result<Piece, ClientError> {
    // The ledger that fills a piece overshoots it. Untouched capacity costs no memory.
    let mut out = Vec::with_capacity(3 * PIECE_BYTES);
    for ledger in ledgers {
        encode(target, &ledger, &mut out);
        if out.len() >= PIECE_BYTES {
            break;
        }
    }
    if compression == Compression::None || out.is_empty() {
        return Ok(Piece::Plain(out.into()));
    }
    CompressedData::new(&out, compression).map(Piece::Compressed)
}

fn encode(target: Target, ledger: &LakeLedger, out: &mut Vec<u8>) {
    fn children<R: Row>(rows: &[R], ledger: &LakeLedger, out: &mut Vec<u8>) {
        let prefix = ledger.head.digest.prefix().to_le_bytes();
        let mut strkeys = Strkeys::default();
        for row in rows {
            row_binary::encode(row, &mut strkeys, out);
            out.extend_from_slice(&prefix);
        }
    }
    fn entries(table: IndexTable, ledger: &LakeLedger, out: &mut Vec<u8>) {
        for entry in table.entries(ledger) {
            out.extend_from_slice(&entry.ledger.0.to_le_bytes());
            out.extend_from_slice(&entry.prefix.to_le_bytes());
            if table == IndexTable::Mentions {
                out.push(entry.role);
            }
        }
    }
    match target {
        Target::Rows(LakeTable::Ledgers) => {
            row_binary::encode(&ledger.head, &mut Strkeys::default(), out);
        }
        Target::Rows(LakeTable::Transactions) => children(&ledger.transactions, ledger, out),
        Target::Rows(LakeTable::Operations) => children(&ledger.operations, ledger, out),
        Target::Rows(LakeTable::ContractEvents) => children(&ledger.events, ledger, out),
        Target::Rows(LakeTable::EntryChanges) => children(&ledger.changes, ledger, out),
        // A view, which the server would refuse to insert into.
        Target::Rows(LakeTable::OperationResults) => {}
        Target::TransactionHashes => entries(IndexTable::Hashes, ledger, out),
        Target::Index(table) => entries(table, ledger, out),
    }
}
