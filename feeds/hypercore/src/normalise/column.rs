//! Arrow buffers under construction. Unlike Arrow's builders, they can take back a bad line.

use std::{mem, sync::Arc};

use arrow_array::{
    ArrayRef, BooleanArray, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::ArrowError;

use crate::contract::{ColumnSpec, Form, Table, UTC};

/// A value for a column that is not nested.
#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Bool(bool),
}

pub(super) struct Column {
    pub(super) spec: &'static ColumnSpec,
    valid: Vec<bool>,
    /// Where each text or list ends, after a leading 0.
    offsets: Vec<i32>,
    /// Text, or one byte for each boolean.
    bytes: Vec<u8>,
    integers: Vec<i64>,
    /// A struct's fields, or a list's one column of items.
    pub(super) children: Vec<Column>,
}

impl Column {
    pub(super) fn new(spec: &'static ColumnSpec) -> Self {
        let children = spec.children.iter().map(Self::new).collect();
        Self { spec, valid: vec![], offsets: vec![0], bytes: vec![], integers: vec![], children }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.valid.len()
    }

    #[inline]
    pub(super) fn push(&mut self, cell: Cell<'_>) {
        match cell {
            Cell::Null => return self.push_null(),
            Cell::Text(text) => {
                self.bytes.extend_from_slice(text.as_bytes());
                self.end_at(self.bytes.len());
            }
            Cell::Integer(value) => self.integers.push(value),
            Cell::Bool(value) => self.bytes.push(value.into()),
        }
        self.valid.push(true);
    }

    /// Closes a struct or a list over what its children have gained.
    pub(super) fn push_nested(&mut self) {
        if self.spec.form == Form::List {
            self.end_at(self.items());
        }
        self.valid.push(true);
    }

    fn push_null(&mut self) {
        match self.spec.form {
            Form::Text | Form::Decimal | Form::Overflow => self.end_at(self.bytes.len()),
            Form::Integer | Form::Time | Form::Millis => self.integers.push(0),
            Form::Bool => self.bytes.push(0),
            Form::Object => self.children.iter_mut().for_each(Self::push_null),
            Form::List => self.end_at(self.items()),
        }
        self.valid.push(false);
    }

    fn items(&self) -> usize {
        self.children.first().map_or(0, Self::len)
    }

    #[inline]
    fn end_at(&mut self, end: usize) {
        self.offsets.push(i32::try_from(end).unwrap_or(i32::MAX));
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.valid.truncate(len);
        self.integers.truncate(len);
        self.offsets.truncate(len + 1);
        let end = match self.spec.form {
            Form::Bool | Form::Object => len,
            _ => self.offsets.last().map_or(0, |end| end.unsigned_abs() as usize),
        };
        self.bytes.truncate(end);
        self.children.iter_mut().for_each(|child| child.truncate(end));
    }

    fn take(&mut self) -> Result<ArrayRef, ArrowError> {
        if self.offsets.last() == Some(&i32::MAX) {
            return Err(ArrowError::OffsetOverflowError(self.bytes.len()));
        }
        let valid = NullBuffer::from(&*self.valid);
        let nulls = (valid.null_count() > 0).then_some(valid);
        self.valid.clear();
        let offsets = OffsetBuffer::new(renew(&mut self.offsets).into());
        self.offsets.push(0);
        let bytes = renew(&mut self.bytes);
        let integers = renew(&mut self.integers);
        let mut children =
            self.children.iter_mut().map(Self::take).collect::<Result<Vec<_>, _>>()?;
        let mut fields = self.spec.children.iter().map(|child| child.field.clone());
        Ok(match self.spec.form {
            Form::Text | Form::Decimal | Form::Overflow => {
                Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?)
            }
            Form::Integer => Arc::new(Int64Array::try_new(integers.into(), nulls)?),
            Form::Time | Form::Millis => Arc::new(
                TimestampMicrosecondArray::try_new(integers.into(), nulls)?.with_timezone(UTC),
            ),
            Form::Bool => {
                let values: BooleanBuffer = bytes.iter().map(|byte| *byte != 0).collect();
                Arc::new(BooleanArray::new(values, nulls))
            }
            Form::Object => Arc::new(StructArray::try_new(fields.collect(), children, nulls)?),
            Form::List => {
                let untyped = || ArrowError::SchemaError("a list has no item type".into());
                let (field, items) = fields.next().zip(children.pop()).ok_or_else(untyped)?;
                Arc::new(ListArray::try_new(field, offsets, items, nulls)?)
            }
        })
    }
}

/// Takes a buffer, and leaves one with room for a slightly larger batch.
fn renew<T>(buffer: &mut Vec<T>) -> Vec<T> {
    mem::replace(buffer, Vec::with_capacity(buffer.len() + buffer.len() / 8))
}

/// Empties a table's columns, given in the contract's order, into a batch.
pub(super) fn take_batch<'a>(
    table: Table,
    columns: impl Iterator<Item = &'a mut Column>,
) -> Result<RecordBatch, ArrowError> {
    let arrays = columns.map(Column::take).collect::<Result<_, _>>()?;
    RecordBatch::try_new(table.spec().schema.clone(), arrays)
}

/// A derived table, whose rows are few enough to be filled by column name.
pub(super) struct NamedRows {
    table: Table,
    columns: Vec<Column>,
}

impl NamedRows {
    pub(super) fn new(table: Table) -> Self {
        Self { table, columns: table.spec().columns.iter().map(Column::new).collect() }
    }

    pub(super) fn push(&mut self, cells: &[(&str, Cell<'_>)]) {
        for column in &mut self.columns {
            let cell = cells.iter().find(|(name, _)| *name == column.spec.name());
            column.push(cell.map_or(Cell::Null, |(_, cell)| *cell));
        }
    }

    pub(super) fn take(&mut self) -> Result<RecordBatch, ArrowError> {
        take_batch(self.table, self.columns.iter_mut())
    }
}
