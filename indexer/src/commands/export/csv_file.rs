use std::fs::File;

use anyhow::Result;
use ledgerproof_core::table::{Column, Json, Kind, Record};

use super::writer::TableFile;
use crate::output::escape_csv_formula;

const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct CsvFile {
    writer: csv::Writer<File>,
    columns: &'static [Column],
}

impl CsvFile {
    pub(super) fn new(file: File, columns: &'static [Column]) -> Result<Self> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(file);
        writer.write_record(columns.iter().map(|column| column.name))?;
        Ok(Self { writer, columns })
    }
}

impl TableFile for CsvFile {
    fn push(&mut self, row: Record) -> Result<()> {
        for (column, value) in self.columns.iter().zip(row.into_values()) {
            let text = match value {
                Json::Null => String::new(),
                Json::String(text) if column.kind != Kind::Json => text,
                other => serde_json::to_string(&other)?,
            };
            self.writer.write_field(escape_csv_formula(&text).as_bytes())?;
        }
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        self.writer.flush()?;
        Ok(0)
    }
}
