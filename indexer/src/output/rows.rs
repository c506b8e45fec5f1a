//! Rows as a table, CSV or JSON lines.

use std::{
    borrow::Cow,
    io::{self, BufWriter, Stdout, Write},
    ops::ControlFlow,
};

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{Table, presets};
use ledgerproof_core::table::Json;
use ledgerproof_core::text::printable;
use ledgerproof_services::statement::ResultSink;
use serde::{Serialize, Serializer};

use super::{ignore_closed, json_line, write_error};

/// A table is laid out this many rows at a time, so that a long result is never held whole.
const ROWS_PER_TABLE: usize = 1_000;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum RowFormat {
    #[default]
    Table,
    Csv,
    Jsonl,
}

/// Aligned columns under a header.
pub(crate) fn table<T: ToString>(
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = T>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header.into_iter().map(|name| printable(&name.to_string())));
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(&cell.to_string())));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Prints rows to standard output as they come.
pub(crate) struct RowPrinter {
    format: RowFormat,
    names: Vec<String>,
    /// Rows of a table that is yet to be laid out.
    pending: Option<Vec<Vec<String>>>,
    out: BufWriter<Stdout>,
    written: Result<()>,
}

impl RowPrinter {
    pub(crate) fn new(format: RowFormat) -> Self {
        let out = BufWriter::new(io::stdout());
        Self { format, names: Vec::new(), pending: None, out, written: Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let written = std::mem::replace(&mut self.written, Ok(())).and_then(|()| self.lay_out());
        ignore_closed(written.and_then(|()| self.out.flush().map_err(write_error)))
    }

    fn write(&mut self, values: &[Json]) -> Result<()> {
        match self.format {
            RowFormat::Table => {
                let rows = self.pending.get_or_insert_default();
                rows.push(values.iter().map(text).collect());
                if rows.len() == ROWS_PER_TABLE { self.lay_out() } else { Ok(()) }
            }
            RowFormat::Csv => self.write_csv(values.iter().map(text)),
            RowFormat::Jsonl => {
                let mut line = String::new();
                json_line(&Object(&self.names, values), &mut line)?;
                self.out.write_all(line.as_bytes()).map_err(write_error)
            }
        }
    }

    fn write_csv(&mut self, fields: impl Iterator<Item = String>) -> Result<()> {
        let mut line = csv::Writer::from_writer(Vec::new());
        line.write_record(fields.map(|field| escape_csv_formula(&field).into_owned()))?;
        self.out.write_all(&line.into_inner()?).map_err(write_error)
    }

    fn lay_out(&mut self) -> Result<()> {
        match self.pending.take() {
            Some(rows) => writeln!(self.out, "{}", table(&self.names, rows)).map_err(write_error),
            None => Ok(()),
        }
    }
}

impl ResultSink for RowPrinter {
    fn columns(&mut self, names: Vec<String>) {
        match self.format {
            RowFormat::Table => self.pending = Some(Vec::new()),
            RowFormat::Csv => self.written = self.write_csv(names.iter().cloned()),
            RowFormat::Jsonl => {}
        }
        self.names = names;
    }

    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()> {
        if self.written.is_ok() {
            self.written = self.write(&values);
        }
        if self.written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

struct Object<'a>(&'a [String], &'a [Json]);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}

fn text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A spreadsheet runs a field that starts like a formula, so such a field gets a `'` in front.
/// Line breaks are CSV's to quote; other control characters are spelled out.
pub(crate) fn escape_csv_formula(field: &str) -> Cow<'_, str> {
    let is_number = field.strip_prefix('-').is_some_and(|digits| {
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    });
    let guard = if field.starts_with(['=', '+', '-', '@']) && !is_number { "'" } else { "" };
    if guard.is_empty() && field.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return field.into();
    }
    (guard.to_owned() + &field.split('\n').map(printable).collect::<Vec<_>>().join("\n")).into()
}
