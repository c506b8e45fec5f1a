//! Files against tables against `block_info`.

use std::{cmp::Ordering, collections::BTreeMap};

use futures::TryStreamExt;
use ledgerproof_report::{Fault, Finding, GateReport, Report, Storage};

use super::{PresentFiles, digests::BlockDigests, jumped, of_file, unreadable};
use crate::{
    Mode, NodeFiles, Table, Warehouse, contract,
    error::{Error, Result},
    files::{NodeFile, Position},
    normalise::{CopyPolicy, JsonRow, JumpKind, MAX_EMPTY_BLOCKS, NormaliserState, widen_range},
    warehouse::FileCheckpoint,
};

const INGEST: &str = "ledgerproof hypercore ingest DIR --warehouse WAREHOUSE";
const INGEST_AFRESH: &str = "ledgerproof hypercore ingest DIR --warehouse NEW_WAREHOUSE";

impl Warehouse {
    /// Derives every file's rows afresh, and compares the tables with them. It writes nothing.
    pub async fn verify(&self, files: &NodeFiles) -> Result<Report> {
        let mut run = Verification {
            warehouse: self,
            files: GateReport::new(
                "files",
                "each file is ingested, and is as it was then",
                "files",
            ),
            rows: GateReport::new(
                "rows",
                "the tables hold each block of the files once, and no other rows",
                "rows",
            ),
            blocks: GateReport::new("block_info", "it agrees with files and tables", "blocks"),
            seen: PresentFiles::new(),
        };
        for (path, error) in files.failures() {
            run.files.findings.push(unreadable(path, &error));
        }
        for file in &files.files {
            run.files.checked += 1;
            match run.file(file).await {
                Err(error) if error.affects_one_file() => {
                    run.files.findings.push(unreadable(&file.path, &error));
                }
                Err(Error::Warehouse(why)) => {
                    run.rows.findings.push(of_table(file.stream.table(), Fault::Unreadable, &why));
                }
                other => other?,
            }
        }
        run.totals().await?;
        let losses = self.losses(&run.seen);
        losses.present.into_iter().for_each(|loss| run.rows.findings.push(loss));
        losses.past.into_iter().for_each(|loss| run.rows.warnings.push(loss));
        let absent = self.sources().count() - run.seen.len();
        let subject = format!("{} against {}", files.root.display(), self.location());
        let mut report = Report::new(subject, vec![run.files, run.rows, run.blocks]);
        report.caveats.extend(files.passed_over_note());
        if absent > 0 {
            let note = format!("Ingested files not in the folder, so only counted: {absent}.");
            report.caveats.push(note);
        }
        if self.sources().any(|(_, source, _)| Mode::of_source(source) == Mode::Streaming) {
            report.caveats.push(format!(
                "Not checked: whether streaming files lack lines, or up to {MAX_EMPTY_BLOCKS} \
                 heights in a row. That looks the same as blocks with fewer events, or none."
            ));
        }
        Ok(report)
    }
}

struct Verification<'a> {
    warehouse: &'a Warehouse,
    files: GateReport,
    rows: GateReport,
    blocks: GateReport,
    seen: PresentFiles,
}

impl Verification<'_> {
    async fn file(&mut self, file: &NodeFile) -> Result<()> {
        let Some(fingerprint) = file.fingerprint()? else { return Ok(()) };
        let table = file.stream.table();
        let (source, checkpoint) = self.warehouse.source_of(file, &fingerprint);
        let Some(checkpoint) = checkpoint else {
            let finding = of_file(file, Fault::Missing, "it has not been ingested");
            self.files.findings.push(finding.mended_by(INGEST));
            return Ok(());
        };
        self.seen.insert((table, source.clone()), checkpoint.cursor.runs());
        let Some(derived) = self.derive(file, &source, checkpoint).await? else { return Ok(()) };

        let mut stored = Vec::new();
        for (of, derived) in [table, Table::BlockInfo, Table::DeadLetters].into_iter().zip(derived)
        {
            let gate = if of == Table::BlockInfo { &mut self.blocks } else { &mut self.rows };
            gate.checked += derived.rows();
            match digests(self.warehouse, of, table, &source).await {
                Ok(found) => {
                    // A later contract has more columns, so only the counts compare.
                    let by_content = checkpoint.contract == contract::version();
                    compare(gate, of, &source, &derived, &found, by_content);
                    stored.push((of, found));
                }
                Err(Error::Warehouse(why)) => {
                    gate.findings.push(of_table(of, Fault::Unreadable, &why).in_row(&source));
                }
                Err(error) => return Err(error),
            }
        }
        if let [(first, events), (Table::BlockInfo, info), ..] = &*stored
            && *first == table
        {
            for (block, info, events) in info.beside(events) {
                if info.events != events.rows {
                    let message = format!("it does not count the rows that {table} has");
                    let finding = of_table(Table::BlockInfo, Fault::Different, &message);
                    let finding = finding.column("event_count", events.rows, info.events);
                    self.blocks.findings.push(finding.in_row(place(&source, block)));
                }
            }
        }
        self.find_duplicate_blocks(table, &source, checkpoint).await
    }

    /// Finds the blocks among a file's heights that have more rows than `log_index` values.
    async fn find_duplicate_blocks(
        &mut self,
        table: Table,
        source: &str,
        checkpoint: &FileCheckpoint,
    ) -> Result<()> {
        let Some((first, last)) = checkpoint.cursor.heights else { return Ok(()) };
        let mut blocks = BTreeMap::<i64, (i64, Option<(i64, i64)>)>::new();
        let mut batches = self.warehouse.scan_block_info(table, &(first..=last)).await?;
        while let Some(batch) = batches.try_next().await? {
            for row in JsonRow::all(&batch) {
                let (events, indices) =
                    blocks.entry(row.integer("block_number").unwrap_or(0)).or_default();
                *events += row.integer("event_count").unwrap_or(0);
                for index in ["log_index_min", "log_index_max"]
                    .map(|it| row.integer(it))
                    .into_iter()
                    .flatten()
                {
                    *indices = Some(widen_range(*indices, index));
                }
            }
        }
        for (block, (events, indices)) in blocks {
            if indices.is_some_and(|(min, max)| events > max - min + 1) {
                let finding = of_table(table, Fault::Phantom, "it has a block more than once");
                self.rows.findings.push(finding.in_row(place(source, Some(block))));
            }
        }
        Ok(())
    }

    /// The events, blocks and dead letters of the ingested bytes, if those are still the file's.
    async fn derive(
        &mut self,
        file: &NodeFile,
        source: &str,
        checkpoint: &FileCheckpoint,
    ) -> Result<Option<[BlockDigests; 3]>> {
        let mut reader =
            file.read(source, NormaliserState::after(checkpoint.after), Position::default())?;
        reader.limit_lines(checkpoint.max_line_bytes);
        reader.stop_after(checkpoint.bytes, !checkpoint.cursor.has_open_block());
        reader.set_copy_policy(CopyPolicy::Replay(checkpoint.cursor.edits.clone()));
        let table = file.stream.table();
        let mut first_unheld = None;
        let [mut events, mut blocks, mut letters] = <[BlockDigests; 3]>::default();
        while let Some(rows) = reader.next(0)? {
            events.add(&rows.events);
            blocks.add(&rows.block_info);
            letters.add(&rows.dead_letters);
            for jump in rows.jumps.iter().filter(|jump| jump.kind == JumpKind::Back) {
                self.blocks.warnings.push(jumped(file, *jump));
            }
            first_unheld = first_unheld.or(rows.unstored_copy_lines.first().copied());
            if let Some(block) = rows.wanted_block {
                reader.supply_stored_blocks(self.warehouse.stored_blocks(table, block).await?);
            }
        }
        blocks.add(&reader.open_block()?);
        let sha256 = reader.position().sha256();
        if sha256 != checkpoint.sha256 {
            let finding = of_file(file, Fault::Different, "it is not what was ingested");
            let finding = finding.column("sha256", &*checkpoint.sha256, sha256);
            self.files.findings.push(finding.mended_by("restore the file"));
            return Ok(None);
        }
        self.seen.insert((table, source.to_owned()), reader.cursor().runs());
        if let Some(line) = first_unheld {
            let message = "it was left out as a copy, and the table does not hold its events";
            self.rows
                .findings
                .push(of_file(file, Fault::Different, message).in_row(format!("line {line}")));
        }
        reader.read_to_end();
        while let Some(rows) = reader.next(0)? {
            if rows.lines > 0 {
                let message =
                    format!("its lines from byte {} on are not ingested", checkpoint.bytes);
                self.files.findings.push(of_file(file, Fault::Missing, message).mended_by(INGEST));
                break;
            }
        }
        Ok(Some([events, blocks, letters]))
    }

    /// Catches rows that name no ingested file, and losses among files that are gone.
    async fn totals(&mut self) -> Result<()> {
        for table in Table::ALL {
            let expected: u64 =
                self.warehouse.sources().map(|(of, _, it)| it.rows_in(table, of)).sum();
            let finding = match self.warehouse.count(table).await {
                Ok(found) if found == expected => continue,
                Ok(found) => {
                    let fault = if found < expected { Fault::Missing } else { Fault::Phantom };
                    let message = "it does not have as many rows as were committed";
                    of_table(table, fault, message).column("rows", expected, found)
                }
                Err(Error::Warehouse(why)) => of_table(table, Fault::Unreadable, &why),
                Err(error) => return Err(error),
            };
            let gate = if table == Table::BlockInfo { &mut self.blocks } else { &mut self.rows };
            gate.findings.push(finding);
        }
        Ok(())
    }
}

async fn digests(
    warehouse: &Warehouse,
    table: Table,
    stream: Table,
    source: &str,
) -> Result<BlockDigests> {
    let mut digests = BlockDigests::default();
    let mut batches = warehouse.scan(table, stream, source).await?;
    while let Some(batch) = batches.try_next().await? {
        digests.add(&batch);
    }
    Ok(digests)
}

fn compare(
    gate: &mut GateReport,
    table: Table,
    source: &str,
    derived: &BlockDigests,
    stored: &BlockDigests,
    by_content: bool,
) {
    for (block, expected, found) in derived.beside(stored) {
        let counted =
            |fault, why| of_table(table, fault, why).column("rows", expected.rows, found.rows);
        let finding = match found.rows.cmp(&expected.rows) {
            Ordering::Less => counted(Fault::Missing, "it lacks rows of the file"),
            Ordering::Greater => counted(Fault::Phantom, "it has more rows than the file"),
            Ordering::Equal if by_content && found.digest != expected.digest => {
                let [expected, found] = [expected, found].map(|it| format!("{:032x}", it.digest));
                let message = "its rows have other values than the file";
                of_table(table, Fault::Different, message).column("digest", expected, found)
            }
            Ordering::Equal => continue,
        };
        gate.findings.push(finding.in_row(place(source, block)));
    }
}

fn of_table(table: Table, fault: Fault, message: &str) -> Finding {
    Finding::new(Storage::Warehouse, table.name(), fault, message).mended_by(INGEST_AFRESH)
}

fn place(source: &str, block: Option<i64>) -> String {
    block.map_or_else(|| source.to_owned(), |block| format!("{source} block {block}"))
}
