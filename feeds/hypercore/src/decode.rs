//! Prints a table's rows straight from the files.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use ledgerproof_core::text::printable_json;
use ledgerproof_report::GateReport;

use crate::{
    NodeFiles, Table,
    error::{Error, Result},
    normalise::JsonRow,
};

impl NodeFiles {
    /// Writes the rows of `table` as JSON lines, and returns what [`Self::check`] says of the files
    /// that it read. Nothing is ingested, so a file's modification time stands for `ingest_ts`.
    pub fn decode(&self, table: Table, out: &mut dyn Write) -> Result<GateReport> {
        let wanted = |stream| table.stream().is_none_or(|only| only == stream);
        if let Some(other) = self.files.first().map(|file| file.stream.table())
            && !self.files.iter().any(|file| wanted(file.stream))
        {
            let root = self.root.display();
            return Err(Error::Usage(format!("{root} holds no {table}: try --table {other}")));
        }
        self.read_all(&wanted, &mut |of, batch| {
            if of == table { print(batch, out).map_err(Error::Output) } else { Ok(()) }
        })
    }
}

fn print(batch: &RecordBatch, out: &mut dyn Write) -> io::Result<()> {
    let mut text = String::new();
    for row in JsonRow::all(batch) {
        let json = serde_json::to_string(&row)?;
        let is_plain = json.bytes().all(|byte| byte < 0x7f);
        text += &if is_plain { json } else { printable_json(&json) };
        text.push('\n');
    }
    out.write_all(text.as_bytes())
}
