//! A row as JSON, in the shape that the generated JSON Schema describes.

use arrow_array::{
    Array, RecordBatch,
    cast::AsArray,
    types::{Int64Type, TimestampMicrosecondType},
};
use arrow_schema::{DataType, TimeUnit};
use jiff::Timestamp;
use serde::{Serialize, Serializer, ser::Error};
use sha2::{Digest, Sha256};

/// One row of a batch.
#[derive(Clone, Copy)]
pub(crate) struct JsonRow<'a> {
    batch: &'a RecordBatch,
    row: usize,
    left_out: &'a [&'a str],
}

impl<'a> JsonRow<'a> {
    pub(crate) fn all(batch: &'a RecordBatch) -> impl Iterator<Item = Self> {
        (0..batch.num_rows()).map(move |row| Self { batch, row, left_out: &[] })
    }

    pub(crate) fn without(self, columns: &'a [&'a str]) -> Self {
        Self { left_out: columns, ..self }
    }

    pub(crate) fn integer(&self, column: &str) -> Option<i64> {
        let values = self.batch.column_by_name(column)?.as_primitive_opt::<Int64Type>()?;
        values.is_valid(self.row).then(|| values.value(self.row))
    }

    pub(super) fn time(&self, column: &str) -> Option<i64> {
        let values =
            self.batch.column_by_name(column)?.as_primitive_opt::<TimestampMicrosecondType>()?;
        values.is_valid(self.row).then(|| values.value(self.row))
    }

    /// Half the SHA-256 of its JSON.
    pub(crate) fn digest(&self) -> u128 {
        let mut json = Vec::with_capacity(1024);
        // A stored value that cannot be written ends the text early, and so changes the digest.
        _ = serde_json::to_writer(&mut json, self);
        Sha256::digest(&json).iter().fold(0, |sum, byte| sum << 8 | u128::from(*byte))
    }

    pub(crate) fn text(&self, column: &str) -> Option<&'a str> {
        let values = self.batch.column_by_name(column)?.as_string_opt::<i32>()?;
        values.is_valid(self.row).then(|| values.value(self.row))
    }
}

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let names = self.batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let cells = names.zip(self.batch.columns().iter().map(|array| Json(array, self.row)));
        serializer.collect_map(cells.filter(|(name, _)| !self.left_out.contains(name)))
    }
}

struct Json<'a>(&'a dyn Array, usize);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(array, row) = *self;
        match array.data_type() {
            _ if array.is_null(row) => serializer.serialize_none(),
            DataType::Utf8 => array.as_string::<i32>().value(row).serialize(serializer),
            DataType::Int64 => array.as_primitive::<Int64Type>().value(row).serialize(serializer),
            DataType::Boolean => array.as_boolean().value(row).serialize(serializer),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
                let time = Timestamp::from_microsecond(micros).map_err(S::Error::custom)?;
                serializer.collect_str(&format_args!("{time:.6}"))
            }
            DataType::Struct(fields) => {
                let values = array.as_struct().columns().iter().map(|array| Json(array, row));
                serializer.collect_map(fields.iter().map(|field| field.name()).zip(values))
            }
            DataType::List(_) => {
                let items = array.as_list::<i32>().value(row);
                serializer.collect_seq((0..items.len()).map(|item| Json(&items, item)))
            }
            other => Err(S::Error::custom(format!("the contract has no column of type {other}"))),
        }
    }
}
