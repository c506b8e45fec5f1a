//! Parquet, through the crate's column writers: Arrow would add minutes to every build.

use std::{fs::File, mem, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use ledgerproof_core::{
    Timestamp,
    table::{Column, Json, Kind, Record},
};
use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel},
    data_type::{BoolType, ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int64Type},
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    schema::types::Type,
};

use super::writer::TableFile;

/// A row group is held in memory until it takes about this much there.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// What a buffered value takes besides its text.
const VALUE_BYTES: usize = 48;

/// The widest decimal that DuckDB, Spark and Polars read exactly. DuckDB makes a wider one a float.
const DECIMAL_DIGITS: u8 = 38;

pub(super) struct ParquetFile {
    writer: SerializedFileWriter<File>,
    columns: Vec<(Column, Buffer)>,
    buffered_bytes: usize,
    oversized: u64,
}

/// One of the table's columns, in the row group at hand.
enum Buffer {
    Bool(Values<BoolType>),
    Integer(Values<Int64Type>),
    Text(Values<ByteArrayType>),
    /// Two of the file's columns: no numeric type that is widely read holds 256 bits.
    Amount(Values<FixedLenByteArrayType>, Values<ByteArrayType>),
}

struct Values<T: DataType> {
    present: Vec<T::T>,
    /// For each row, 0 if it is null and 1 if not.
    levels: Vec<i16>,
}

impl ParquetFile {
    pub(super) fn new(file: File, columns: &[Column]) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let mut fields = Vec::new();
        let mut buffers = Vec::new();
        for &column in columns {
            if matches!(column.kind, Kind::Xdr | Kind::Json) {
                properties = properties
                    .set_column_dictionary_enabled(column.name.into(), false)
                    .set_column_statistics_enabled(column.name.into(), EnabledStatistics::None);
            }
            buffers.push((column, declare(column, &mut fields)?));
        }
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let writer = SerializedFileWriter::new(file, schema.into(), properties.build().into())?;
        Ok(Self { writer, columns: buffers, buffered_bytes: 0, oversized: 0 })
    }

    fn write_row_group(&mut self) -> Result<()> {
        if mem::take(&mut self.buffered_bytes) == 0 {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        for (_, buffer) in &mut self.columns {
            match buffer {
                Buffer::Bool(values) => values.write(&mut group)?,
                Buffer::Integer(values) => values.write(&mut group)?,
                Buffer::Text(values) => values.write(&mut group)?,
                Buffer::Amount(decimals, texts) => {
                    decimals.write(&mut group)?;
                    texts.write(&mut group)?;
                }
            }
        }
        group.close()?;
        Ok(())
    }
}

impl TableFile for ParquetFile {
    fn push(&mut self, row: Record) -> Result<()> {
        let ledger = row.ledger();
        for ((column, buffer), value) in self.columns.iter_mut().zip(row.into_values()) {
            let pushed = buffer.push(column.kind, value, &mut self.oversized);
            self.buffered_bytes += VALUE_BYTES
                + pushed.ok_or_else(|| {
                    let place = ledger.map(|it| format!(" in ledger {it}")).unwrap_or_default();
                    anyhow!("a stored {}{place} is damaged: run `ledgerproof verify`", column.name)
                })?;
        }
        if self.buffered_bytes >= ROW_GROUP_BYTES { self.write_row_group() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        self.write_row_group()?;
        self.writer.close()?;
        Ok(self.oversized)
    }
}

/// Adds a column to the schema, and gives its buffer.
fn declare(Column { name, kind, .. }: Column, fields: &mut Vec<Arc<Type>>) -> Result<Buffer> {
    let mut add = |name: &str, physical, logical: Option<LogicalType>| {
        let mut field = Type::primitive_type_builder(name, physical);
        if let Some(LogicalType::Decimal { scale, precision }) = logical {
            field = field.with_length(16).with_precision(precision).with_scale(scale);
        }
        let field = field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical);
        field.build().map(|field| fields.push(field.into()))
    };
    Ok(match kind {
        Kind::Bool => {
            add(name, Physical::BOOLEAN, None)?;
            Buffer::Bool(Values::new())
        }
        Kind::Number | Kind::Fee | Kind::Time => {
            let time =
                LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit: TimeUnit::MILLIS };
            add(name, Physical::INT64, (kind == Kind::Time).then_some(time))?;
            Buffer::Integer(Values::new())
        }
        Kind::Amount => {
            let decimal = LogicalType::Decimal { scale: 0, precision: DECIMAL_DIGITS.into() };
            add(name, Physical::FIXED_LEN_BYTE_ARRAY, Some(decimal))?;
            add(&format!("{name}_text"), Physical::BYTE_ARRAY, Some(LogicalType::String))?;
            Buffer::Amount(Values::new(), Values::new())
        }
        _ => {
            let logical = if kind == Kind::Json { LogicalType::Json } else { LogicalType::String };
            add(name, Physical::BYTE_ARRAY, Some(logical))?;
            Buffer::Text(Values::new())
        }
    })
}

impl Buffer {
    /// Returns the length of the value's text, or `None` if the column cannot hold it.
    fn push(&mut self, kind: Kind, value: Json, oversized: &mut u64) -> Option<usize> {
        let value = Some(value).filter(|value| !value.is_null());
        match self {
            Self::Bool(values) => values.push(convert(value, |it| it.as_bool())?),
            Self::Integer(values) => values.push(convert(value, |it| integer(kind, &it))?),
            Self::Text(values) => {
                return Some(values.push_text(convert(value, |it| text(kind, it))?));
            }
            Self::Amount(decimals, texts) => {
                let digits = convert(value, |it| text(kind, it).filter(|it| is_integer(it)))?;
                let decimal = digits.as_deref().and_then(decimal);
                *oversized += u64::from(digits.is_some() && decimal.is_none());
                decimals.push(decimal.map(|it| ByteArray::from(it.to_be_bytes().to_vec()).into()));
                return Some(VALUE_BYTES + texts.push_text(digits));
            }
        }
        Some(0)
    }
}

/// Null stays null. `None` if `read` refuses the value.
#[allow(clippy::option_option, reason = "a refusal, around a value that may be null")]
fn convert<T>(value: Option<Json>, read: impl FnOnce(Json) -> Option<T>) -> Option<Option<T>> {
    value.map_or(Some(None), |value| read(value).map(Some))
}

fn integer(kind: Kind, value: &Json) -> Option<i64> {
    match value {
        Json::String(text) if kind == Kind::Time => text.parse().ok().map(Timestamp::millis),
        Json::String(text) => text.parse().ok(),
        other => other.as_i64(),
    }
}

fn text(kind: Kind, value: Json) -> Option<String> {
    match value {
        Json::String(text) if kind != Kind::Json => Some(text),
        other => serde_json::to_string(&other).ok(),
    }
}

fn is_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// `None` if it has too many digits.
fn decimal(digits: &str) -> Option<i128> {
    digits.parse().ok().filter(|it: &i128| it.unsigned_abs() < 10_u128.pow(DECIMAL_DIGITS.into()))
}

impl<T: DataType> Values<T> {
    fn new() -> Self {
        Self { present: Vec::new(), levels: Vec::new() }
    }

    fn push(&mut self, value: Option<T::T>) {
        self.levels.push(value.is_some().into());
        self.present.extend(value);
    }

    fn write(&mut self, group: &mut SerializedRowGroupWriter<File>) -> Result<()> {
        let mut column = group.next_column()?.context("the schema lacks a column")?;
        column.typed::<T>().write_batch(&self.present, Some(&self.levels), None)?;
        self.present.clear();
        self.levels.clear();
        Ok(column.close()?)
    }
}

impl Values<ByteArrayType> {
    /// Returns the memory that the text takes.
    fn push_text(&mut self, text: Option<String>) -> usize {
        let bytes = text.as_ref().map_or(0, String::capacity);
        self.push(text.map(|text| text.into_bytes().into()));
        bytes
    }
}
