//! ClickHouse's Native format, from cells. The server takes columns for a third less CPU than rows.

use std::collections::HashMap;

use ledgerproof_core::{
    Address,
    table::{Cell, Column, Kind, Row},
};
use ledgerproof_services::Connection;

use super::row_binary::sql_type;

/// Rows that are being gathered into columns.
pub(super) struct Block {
    columns: Vec<BlockColumn>,
    rows: usize,
    /// Rows repeat the same few addresses, and encoding one computes a checksum.
    strkeys: HashMap<Address, Vec<u8>>,
}

pub(super) struct BlockColumn {
    name: &'static str,
    sql_type: String,
    /// A byte for each row, if the column is nullable.
    nulls: Vec<u8>,
    values: Vec<u8>,
}

impl BlockColumn {
    pub(super) fn new(name: &'static str, sql_type: impl Into<String>) -> Self {
        Self { name, sql_type: sql_type.into(), nulls: Vec::new(), values: Vec::new() }
    }

    /// A label goes as plain text, of which the server makes its own dictionary.
    pub(super) fn of(column: &Column) -> Self {
        Self::new(column.name, sql_type(column).replace("LowCardinality(String)", "String"))
    }
}

impl Block {
    pub(super) fn new(columns: Vec<BlockColumn>) -> Self {
        Self { columns, rows: 0, strkeys: HashMap::new() }
    }

    /// The names of its columns, as an `INSERT` lists them.
    pub(super) fn names(&self) -> String {
        self.columns.iter().map(|column| column.name).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.nulls.len() + column.values.len()).sum()
    }

    /// Adds a row of encoded values. Any beyond the block's columns are left out.
    pub(super) fn add_values(&mut self, values: &[&[u8]]) {
        for (column, value) in self.columns.iter_mut().zip(values) {
            column.values.extend_from_slice(value);
        }
        self.rows += 1;
    }

    /// Adds a row's cells, and then `mark` if the block has a column beyond them.
    pub(super) fn add_row<R: Row>(&mut self, row: &R, mark: u64) {
        let mut columns = R::COLUMNS.iter().zip(&mut self.columns);
        row.visit(
            #[inline(always)]
            |cell| {
                let Some((declared, column)) = columns.next() else { return };
                if declared.nullable {
                    column.nulls.push(u8::from(matches!(cell, Cell::Null)));
                }
                encode(cell, declared.kind, &mut self.strkeys, &mut column.values);
            },
        );
        if let Some(column) = self.columns.get_mut(R::COLUMNS.len()) {
            column.values.extend_from_slice(&mark.to_le_bytes());
        }
        self.rows += 1;
    }

    /// The rows so far, encoded: nothing if there are none. The block is left empty, with its
    /// memory, for the next ones.
    pub(super) fn take(&mut self) -> Vec<u8> {
        /// Ample for a column's name and type.
        const HEADER_BYTES: usize = 64;
        if self.rows == 0 {
            return Vec::new();
        }
        let mut out = Vec::with_capacity(self.bytes() + HEADER_BYTES * self.columns.len());
        Connection::encode_length(self.columns.len(), &mut out);
        Connection::encode_length(std::mem::take(&mut self.rows), &mut out);
        for column in &mut self.columns {
            Connection::encode_string(column.name.as_bytes(), &mut out);
            Connection::encode_string(column.sql_type.as_bytes(), &mut out);
            out.append(&mut column.nulls);
            out.append(&mut column.values);
        }
        out
    }
}

#[inline]
fn encode(cell: Cell, kind: Kind, strkeys: &mut HashMap<Address, Vec<u8>>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.resize(out.len() + empty_bytes(kind), 0),
        Cell::Bool(value) => out.push(value.into()),
        Cell::Number(value) => out.extend_from_slice(&value.to_le_bytes()),
        Cell::Fee(value) => out.extend_from_slice(&value.to_le_bytes()),
        Cell::Time(value) => out.extend_from_slice(&value.millis().to_le_bytes()),
        Cell::Hash(value) => out.extend_from_slice(&value.0),
        Cell::Xdr(value) => Connection::encode_string(&value, out),
        Cell::Text(value) => Connection::encode_string(value.as_bytes(), out),
        Cell::Address(value) => {
            let strkey = || value.with_strkey(|key| key.as_bytes().to_vec());
            Connection::encode_string(strkeys.entry(value).or_insert_with(strkey), out);
        }
        Cell::Amount(value) => Connection::encode_string(value.to_string().as_bytes(), out),
        Cell::Json(value) => Connection::encode_string(value.to_string().as_bytes(), out),
    }
}

/// A null still takes the place of a value: this many zeros.
fn empty_bytes(kind: Kind) -> usize {
    match kind {
        Kind::Number => 4,
        Kind::Fee | Kind::Time => 8,
        Kind::Hash => 32,
        Kind::Bool
        | Kind::Label
        | Kind::Xdr
        | Kind::Address
        | Kind::Text
        | Kind::Amount
        | Kind::Json => 1,
    }
}
