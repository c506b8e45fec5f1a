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
    native::{Block, BlockColumn},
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
        let mut block = empty_block(target);
        // A ledger's own rows have distinct keys, so there is nothing to merge as they go in.
        let optimize = u8::from(!matches!(target, Target::Rows(_)));
        let sql = format!(
            "INSERT INTO {} ({}) SETTINGS optimize_on_insert = {optimize} FORMAT Native",
            target.name(),
            block.names(),
        );
        let connection = self.connection().await?;
        let mut insert = connection.client().insert_formatted_with(sql);
        let mut rest = Vec::from(ledgers).into_iter();
        while rest.len() > 0 {
            let compression = connection.compression();
            let encoded = self
                .workers
                .run(move || (piece(target, &mut rest, &mut block, compression), rest, block));
            let piece;
            (piece, rest, block) =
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

fn empty_block(target: Target) -> Block {
    let ledger = BlockColumn::new("ledger", "UInt32");
    let prefix = |name| BlockColumn::new(name, "UInt64");
    Block::new(match target {
        Target::Rows(table) => {
            let digest = (table != LakeTable::Ledgers).then(|| prefix("digest_prefix"));
            table.columns().iter().map(BlockColumn::of).chain(digest).collect()
        }
        Target::Index(IndexTable::Mentions) => {
            vec![ledger, prefix("address_prefix"), BlockColumn::new("role", "UInt8")]
        }
        Target::Index(IndexTable::Hashes) | Target::TransactionHashes => {
            vec![ledger, prefix("hash_prefix")]
        }
    })
}

fn piece(
    target: Target,
    ledgers: &mut impl Iterator<Item = Arc<LakeLedger>>,
    block: &mut Block,
    compression: Compression,
) -> Result<Piece, ClientError> {
    for ledger in ledgers {
        add_ledger(target, &ledger, block);
        if block.bytes() >= PIECE_BYTES {
            break;
        }
    }
    let out = block.take();
    if compression == Compression::None || out.is_empty() {
        return Ok(Piece::Plain(out.into()));
    }
    CompressedData::new(&out, compression).map(Piece::Compressed)
}

fn add_ledger(target: Target, ledger: &LakeLedger, block: &mut Block) {
    fn rows<R: Row>(rows: &[R], ledger: &LakeLedger, block: &mut Block) {
        let prefix = ledger.head.digest.prefix();
        for row in rows {
            block.add_row(row, prefix);
        }
    }
    fn entries(table: IndexTable, ledger: &LakeLedger, block: &mut Block) {
        for entry in table.entries(ledger) {
            let (ledger, prefix) = (entry.ledger.0.to_le_bytes(), entry.prefix.to_le_bytes());
            block.add_values(&[&ledger, &prefix, &[entry.role]]);
        }
    }
    match target {
        Target::Rows(LakeTable::Ledgers) => rows(std::slice::from_ref(&ledger.head), ledger, block),
        Target::Rows(LakeTable::Transactions) => rows(&ledger.transactions, ledger, block),
        Target::Rows(LakeTable::Operations) => rows(&ledger.operations, ledger, block),
        Target::Rows(LakeTable::ContractEvents) => rows(&ledger.events, ledger, block),
        Target::Rows(LakeTable::EntryChanges) => rows(&ledger.changes, ledger, block),
        // A view, which the server would refuse to insert into.
        Target::Rows(LakeTable::OperationResults) => {}
        Target::TransactionHashes => entries(IndexTable::Hashes, ledger, block),
        Target::Index(table) => entries(table, ledger, block),
    }
}
