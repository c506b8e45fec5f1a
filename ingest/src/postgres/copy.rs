//! Postgres's binary COPY format, from cells.

use ledgerproof_core::{
    Amount,
    table::{Cell, Column},
};
use sqlx::PgConnection;

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const END: [u8; 2] = (-1_i16).to_be_bytes();
const NULL: [u8; 4] = (-1_i32).to_be_bytes();
const JSONB_VERSION: u8 = 1;
/// Postgres counts time from 2000.
const EPOCH_MILLIS: i64 = 946_684_800_000;
/// Rows are sent in pieces of about this size.
const PIECE_BYTES: usize = 256 << 10;

/// Copies rows into a table. `visit` shows a row's cells to the encoder.
pub(super) async fn copy_in<R: Sync>(
    connection: &mut PgConnection,
    table: &str,
    columns: &[Column],
    rows: &[R],
    visit: impl Fn(&R, &mut dyn FnMut(Cell)) + Send,
) -> sqlx::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let names = columns.iter().map(|column| column.name).collect::<Vec<_>>().join(", ");
    let sql = format!("COPY {table} ({names}) FROM STDIN (FORMAT binary)");
    let mut copy = connection.copy_in_raw(&sql).await?;
    let mut out = SIGNATURE.to_vec();
    for row in rows {
        out.extend_from_slice(&short(columns.len()));
        visit(row, &mut |cell| encode(&cell, &mut out));
        if out.len() >= PIECE_BYTES {
            copy.send(out.as_slice()).await?;
            out.clear();
        }
    }
    out.extend_from_slice(&END);
    copy.send(out).await?;
    copy.finish().await.map(drop)
}

fn encode(cell: &Cell, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&NULL);
    match cell {
        Cell::Null => return,
        Cell::Bool(value) => out.push((*value).into()),
        Cell::Number(value) => out.extend_from_slice(&i64::from(*value).to_be_bytes()),
        Cell::Fee(value) => out.extend_from_slice(&value.to_be_bytes()),
        Cell::Amount(value) => encode_numeric(*value, out),
        Cell::Time(value) => {
            out.extend_from_slice(&((value.millis() - EPOCH_MILLIS) * 1_000).to_be_bytes());
        }
        Cell::Hash(value) => out.extend_from_slice(value.to_string().as_bytes()),
        Cell::Xdr(value) => out.extend_from_slice(value),
        Cell::Address(value) => value.with_strkey(|key| out.extend_from_slice(key.as_bytes())),
        Cell::Text(value) => out.extend_from_slice(value.as_bytes()),
        Cell::Json(value) => {
            out.push(JSONB_VERSION);
            out.extend_from_slice(value.to_string().as_bytes());
        }
    }
    // The server refuses a value of this size long before its length could overflow.
    let len = i32::try_from(out.len() - start - NULL.len()).unwrap_or(i32::MAX);
    out[start..start + NULL.len()].copy_from_slice(&len.to_be_bytes());
}

/// The digit count, the weight of the first digit, the sign and the scale; then base-10000 digits.
fn encode_numeric(value: Amount, out: &mut Vec<u8>) {
    const NEGATIVE: usize = 0x4000;
    let decimal = value.abs().to_string();
    let digits = decimal.as_bytes().rchunks(4).rev();
    let sign = if value.is_negative() { NEGATIVE } else { 0 };
    out.extend([digits.len(), digits.len() - 1, sign, 0].into_iter().flat_map(short));
    for digit in digits {
        out.extend(short(digit.iter().fold(0, |sum, it| sum * 10 + usize::from(it - b'0'))));
    }
}

fn short(value: usize) -> [u8; 2] {
    u16::try_from(value).unwrap_or(u16::MAX).to_be_bytes()
}
