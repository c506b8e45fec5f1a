//! ClickHouse's RowBinary format, read as cells.

use std::borrow::Cow;

use bytes::Bytes;
use ledgerproof_core::{
    Hash, LedgerSeq, Timestamp,
    table::{Cell, Column, Kind, Row},
};
use ledgerproof_services::{Store, StoreError};

use crate::lake::Stored;

/// The type that a column must have for these encodings to be right.
pub(super) fn sql_type(column: &Column) -> String {
    let plain = match column.kind {
        Kind::Bool => "Bool",
        Kind::Number => "UInt32",
        Kind::Fee => "Int64",
        Kind::Time => "DateTime64(3, 'UTC')",
        Kind::Hash => "FixedString(32)",
        Kind::Label => "LowCardinality(String)",
        Kind::Xdr | Kind::Address | Kind::Text | Kind::Amount | Kind::Json => "String",
    };
    if column.nullable { format!("Nullable({plain})") } else { plain.to_owned() }
}

/// Reads rows that each begin with their ledger and end with a 64-bit mark. XDR cells share the
/// body's memory.
pub(super) fn decode<R: Row>(body: &Bytes) -> Result<Vec<Stored<R>>, StoreError> {
    let mut reader = Reader { body, rest: body };
    let mut rows = Vec::new();
    let mut cells = Vec::with_capacity(R::COLUMNS.len());
    while !reader.rest.is_empty() {
        let row = reader.row(&mut cells);
        rows.push(row.ok_or_else(|| StoreError::refused(Store::Lake, "a reply ends in mid-row"))?);
    }
    Ok(rows)
}

struct Reader<'a> {
    body: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn row<R: Row>(&mut self, cells: &mut Vec<Cell<'a>>) -> Option<Stored<R>> {
        let ledger = LedgerSeq(u32::from_le_bytes(*self.rest.first_chunk()?));
        for column in R::COLUMNS {
            cells.push(self.cell(column)?);
        }
        let row = R::from_cells(cells.drain(..)).map_err(Box::new);
        Some(Stored { ledger, mark: u64::from_le_bytes(self.array()?), row })
    }

    /// An invalid value comes back as a cell of the wrong kind, so that its row fails to convert.
    fn cell(&mut self, column: &Column) -> Option<Cell<'a>> {
        if column.nullable && self.array()? == [1] {
            return Some(Cell::Null);
        }
        Some(match column.kind {
            Kind::Bool => match self.array()? {
                [flag @ (0 | 1)] => Cell::Bool(flag == 1),
                [other] => Cell::Number(other.into()),
            },
            Kind::Number => Cell::Number(u32::from_le_bytes(self.array()?)),
            Kind::Fee => Cell::Fee(i64::from_le_bytes(self.array()?)),
            Kind::Time => {
                let millis = i64::from_le_bytes(self.array()?);
                Timestamp::checked_from_millis(millis).map_or(Cell::Fee(millis), Cell::Time)
            }
            Kind::Hash => Cell::Hash(Hash(self.array()?)),
            Kind::Xdr => Cell::Xdr(Cow::Owned(self.body.slice_ref(self.string()?))),
            Kind::Address => match self.text()? {
                Cell::Text(text) => text.parse().map_or(Cell::Text(text), Cell::Address),
                other => other,
            },
            Kind::Label | Kind::Text | Kind::Amount | Kind::Json => self.text()?,
        })
    }

    fn text(&mut self) -> Option<Cell<'a>> {
        let bytes = self.string()?;
        let as_bytes = |_| Cell::Xdr(Cow::Owned(self.body.slice_ref(bytes)));
        Some(str::from_utf8(bytes).map_or_else(as_bytes, Cell::Text))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let mut len = 0_usize;
        for shift in (0..usize::BITS).step_by(7) {
            let [byte] = self.array()?;
            len |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return self.rest.split_off(..len);
            }
        }
        None
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }
}
