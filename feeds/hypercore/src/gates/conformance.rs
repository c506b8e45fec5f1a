//! Whether files fit the contract.

use std::{collections::BTreeMap, io::ErrorKind};

use arrow_array::RecordBatch;
use ledgerproof_report::{Fault, Finding, GateReport, Storage};

use super::{jumped, of_file, unreadable};
use crate::{
    NodeFiles, Stream, Table,
    error::{Error, Result},
    files::{LastBlock, NodeFile, Position},
    normalise::{JsonRow, KeyCounts, NormaliserState},
};

type Sink<'a> = dyn FnMut(Table, &RecordBatch) -> Result<()> + 'a;

impl NodeFiles {
    /// The `conformance` gate. A line that breaks the contract is a finding. A key that the contract
    /// lacks, a repeated height and a missing one are warnings. The notes give each file's counts.
    pub fn check(&self) -> GateReport {
        // Only the sink can fail the whole run.
        self.read_all(&|_| true, &mut |_, _| Ok(())).unwrap_or_else(|_| gate())
    }

    pub(crate) fn read_all(
        &self,
        wanted: &dyn Fn(Stream) -> bool,
        sink: &mut Sink<'_>,
    ) -> Result<GateReport> {
        let mut run = ConformanceRun {
            gate: gate(),
            last_block: LastBlock::default(),
            unknown: BTreeMap::new(),
        };
        if let Some(note) = self.passed_over_note() {
            run.gate.notes.push(note);
        }
        for (path, error) in self.failures() {
            run.gate.findings.push(unreadable(path, &error));
        }
        for file in self.files.iter().filter(|file| wanted(file.stream)) {
            match run.read(file, sink) {
                Err(error) if error.affects_one_file() => {
                    run.gate.findings.push(unreadable(&file.path, &error));
                }
                // The reader has seen enough, and the gate speaks of the lines so far.
                Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => break,
                other => other?,
            }
        }
        for (table, keys) in &run.unknown {
            for (key, count) in keys.iter() {
                let times = if count == 1 { "once".to_owned() } else { format!("{count} times") };
                let message = format!("the contract lacks this key, seen {times} and kept");
                let warning = Finding::new(Storage::File, table.name(), Fault::Unknown, message);
                run.gate.warnings.push(warning.in_row(key));
            }
        }
        Ok(run.gate)
    }
}

fn gate() -> GateReport {
    GateReport::new("conformance", "every line fits the contract", "lines")
}

struct ConformanceRun {
    gate: GateReport,
    last_block: LastBlock,
    unknown: BTreeMap<Table, KeyCounts>,
}

impl ConformanceRun {
    fn read(&mut self, file: &NodeFile, sink: &mut Sink<'_>) -> Result<()> {
        let table = file.stream.table();
        let now = file.modified()?;
        let cursor = NormaliserState::after(self.last_block.tip_before(file));
        let mut reader = file.read(&file.name, cursor, Position::default())?;
        let mut lines = 0;
        let mut events = 0;
        while let Some(rows) = reader.next(now)? {
            self.gate.checked += rows.lines;
            lines += rows.lines;
            events += rows.events.num_rows();
            for letter in JsonRow::all(&rows.dead_letters) {
                let line = letter.integer("source_line").unwrap_or_default();
                let reason = letter.text("reason").unwrap_or_default();
                let finding = of_file(file, Fault::Unreadable, reason);
                self.gate.findings.push(finding.in_row(format!("line {line}")));
            }
            rows.jumps.iter().for_each(|jump| self.gate.warnings.push(jumped(file, *jump)));
            let unknown = self.unknown.entry(table).or_default();
            rows.unknown_keys.iter().for_each(|(key, count)| unknown.add(key, count));
            sink(table, &rows.events)?;
            sink(Table::BlockInfo, &rows.block_info)?;
            sink(Table::DeadLetters, &rows.dead_letters)?;
        }
        sink(Table::BlockInfo, &reader.open_block()?)?;
        let bytes = reader.position().bytes;
        let sha256 = reader.position().sha256();
        if reader.is_mid_line() {
            let message =
                format!("it ends in the middle of a line, which is unread from byte {bytes}");
            self.gate.warnings.push(of_file(file, Fault::Missing, message));
        }
        let name = &file.name;
        let note =
            format!("{name}: {lines} lines, {events} events, {bytes} bytes, SHA-256 {sha256}");
        self.gate.notes.push(note);
        self.last_block.set(file, reader.cursor().tip);
        Ok(())
    }
}
