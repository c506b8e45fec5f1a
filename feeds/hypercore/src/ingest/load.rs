//! Takes one file from its checkpoint to its last whole line.

use jiff::Timestamp;
use ledgerproof_report::Capped;
use tracing::info;

use super::{IngestOptions, Ingested};
use crate::{
    Rows, Table, Warehouse, contract,
    error::{Error, Result},
    files::{FileReader, NodeFile, Position},
    normalise::{CopyPolicy, JsonRow, NormaliserState, Tip, widen_range},
    warehouse::{Commit, FileCheckpoint, OtherFiles, TableWriter},
};

/// The dead letters and jumps of one commit that are logged. The tables have them all.
const LOGGED_WARNINGS: usize = 10;

pub(super) struct Load<'a> {
    pub(super) file: &'a NodeFile,
    pub(super) stamp: &'a str,
    /// The last block of the previous hour's file.
    pub(super) after: Option<Tip>,
    /// Where this process last left the file, whose bytes up to there need no second hashing.
    pub(super) position: Option<Position>,
    pub(super) options: &'a IngestOptions,
}

/// Where a file was left.
#[derive(Default)]
pub(super) struct Loaded {
    /// Its `source_file`, once it has a line.
    pub(super) source: Option<String>,
    pub(super) tip: Option<Tip>,
    pub(super) position: Option<Position>,
}

impl Load<'_> {
    /// `None` if another writer committed some of the same blocks first.
    pub(super) async fn run(
        &self,
        warehouse: &mut Warehouse,
        total: &mut Ingested,
    ) -> Result<Option<Loaded>> {
        let Some(fingerprint) = self.file.fingerprint()? else {
            return Ok(Some(Loaded { tip: self.after, ..Loaded::default() }));
        };
        let (source, committed) = warehouse.source_of(self.file, &fingerprint);
        let mut committed = committed.cloned();
        let start = FileCheckpoint {
            sha256: Position::default().sha256(),
            fingerprint,
            contract: contract::version(),
            max_line_bytes: self.file.max_line_bytes,
            after: self.after,
            cursor: NormaliserState::after(self.after),
            ..FileCheckpoint::default()
        };
        let mut reader = self.resume(&source, committed.as_ref().unwrap_or(&start))?;
        let others = warehouse.other_files(self.file.stream.table(), &source);
        reader.set_copy_policy(CopyPolicy::Skip(others.runs()));
        let mut is_at_end = false;
        while !is_at_end && !self.options.stop.is_cancelled() {
            let from = committed.as_ref().unwrap_or(&start);
            let mut part = PendingCommit::new(warehouse, self.file.stream.table(), from.clone())?;
            is_at_end = self.fill(warehouse, &mut part, &mut reader).await?;
            if (reader.position().bytes, reader.cursor()) == (from.bytes, &from.cursor) {
                break;
            }
            let is_open = !is_at_end || reader.is_mid_line() || reader.cursor().has_open_block();
            part.checkpoint.stamp = (!is_open).then(|| self.stamp.to_owned());
            if !part.commit(warehouse, &source, committed.as_ref(), &others, &reader).await? {
                return Ok(None);
            }
            self.report(&source, from, &part, total);
            committed = Some(part.checkpoint);
        }
        if is_at_end && reader.is_mid_line() && self.options.follow.is_none() {
            total.warn(self.file, "it ends in the middle of a line, which a later run will read");
        }
        let position = Some(reader.position().clone());
        Ok(Some(Loaded { source: Some(source), tip: reader.cursor().tip, position }))
    }

    /// Opens the file after the checkpoint, once sure that the bytes before it are the same.
    fn resume(&self, source: &str, from: &FileCheckpoint) -> Result<FileReader<'_>> {
        let known = self.position.clone().filter(|position| position.sha256() == from.sha256);
        let mut reader = self.file.read(source, from.cursor.clone(), known.unwrap_or_default())?;
        reader.limit_lines(from.max_line_bytes);
        reader.skip(from.bytes - reader.position().bytes)?;
        if reader.position().sha256() == from.sha256 {
            return Ok(reader);
        }
        let path = self.file.path.clone();
        Err(Error::Changed { path, source_file: source.to_owned(), bytes: from.bytes })
    }

    /// Reads one commit's worth, and returns whether that reached the end.
    async fn fill(
        &self,
        warehouse: &Warehouse,
        part: &mut PendingCommit,
        reader: &mut FileReader<'_>,
    ) -> Result<bool> {
        let end = part.checkpoint.bytes.saturating_add(self.options.commit_bytes.max(1));
        while reader.position().bytes < end && !self.options.stop.is_cancelled() {
            let Some(rows) = reader.next(Timestamp::now().as_microsecond())? else {
                return Ok(true);
            };
            part.write(&rows).await?;
            match rows.wanted_block {
                // The rows to compare with may be this part's own, so they are committed first.
                Some(_) if part.heights.is_some() => break,
                Some(block) => {
                    reader.supply_stored_blocks(warehouse.stored_blocks(part.table, block).await?);
                }
                None => {}
            }
            tokio::task::yield_now().await;
        }
        Ok(false)
    }

    fn report(
        &self,
        source: &str,
        from: &FileCheckpoint,
        part: &PendingCommit,
        total: &mut Ingested,
    ) {
        let to = &part.checkpoint;
        let events = to.events - from.events;
        info!("{source}: {events} events, to byte {}", to.bytes);
        total.commits += 1;
        total.events += events;
        total.dead_letters += to.dead_letters - from.dead_letters;
        for warnings in [&part.jumps, &part.dead_letters] {
            let logged = warnings.kept().iter().take(LOGGED_WARNINGS);
            let rest = warnings.count() - logged.len() as u64;
            logged.for_each(|warning| total.warn(self.file, warning));
            if rest > 0 {
                total.warn(self.file, &format!("{rest} more of that kind"));
            }
        }
    }
}

/// The rows of one commit.
struct PendingCommit {
    table: Table,
    events: TableWriter,
    blocks: TableWriter,
    letters: TableWriter,
    checkpoint: FileCheckpoint,
    /// The lowest and highest block that it adds rows to.
    heights: Option<(i64, i64)>,
    jumps: Capped<String>,
    dead_letters: Capped<String>,
}

impl PendingCommit {
    fn new(warehouse: &Warehouse, table: Table, checkpoint: FileCheckpoint) -> Result<Self> {
        Ok(Self {
            table,
            events: warehouse.writer(table)?,
            blocks: warehouse.writer(Table::BlockInfo)?,
            letters: warehouse.writer(Table::DeadLetters)?,
            checkpoint,
            heights: None,
            jumps: Capped::default(),
            dead_letters: Capped::default(),
        })
    }

    async fn write(&mut self, rows: &Rows) -> Result<()> {
        self.events.write(&rows.events).await?;
        self.blocks.write(&rows.block_info).await?;
        self.letters.write(&rows.dead_letters).await?;
        self.checkpoint.events += rows.events.num_rows() as u64;
        self.checkpoint.complete_blocks += rows.block_info.num_rows() as u64;
        self.checkpoint.dead_letters += rows.dead_letters.num_rows() as u64;
        if let Some((low, high)) = rows.heights {
            self.heights = Some(widen_range(Some(widen_range(self.heights, low)), high));
        }
        rows.jumps.iter().for_each(|jump| self.jumps.push(format!("line {}: {jump}", jump.line)));
        for letter in JsonRow::all(&rows.dead_letters) {
            let line = letter.integer("source_line").unwrap_or_default();
            let reason = letter.text("reason").unwrap_or_default();
            self.dead_letters.push(format!("line {line} is a dead letter: {reason}"));
        }
        Ok(())
    }

    async fn commit(
        &mut self,
        warehouse: &mut Warehouse,
        source: &str,
        from: Option<&FileCheckpoint>,
        others: &OtherFiles,
        reader: &FileReader<'_>,
    ) -> Result<bool> {
        let blocks = self.blocks.finish().await?;
        self.blocks.write(&reader.open_block()?).await?;
        let open_block = self.blocks.finish().await?.pop();
        self.checkpoint.open_block_file = open_block.as_ref().map(|file| file.file_path().into());
        self.checkpoint.bytes = reader.position().bytes;
        self.checkpoint.sha256 = reader.position().sha256();
        self.checkpoint.cursor = reader.cursor().clone();
        let files = [self.events.finish().await?, blocks, self.letters.finish().await?];
        let Self { table, heights, ref checkpoint, .. } = *self;
        let commit =
            Commit { table, source, from, to: checkpoint, others, heights, files, open_block };
        warehouse.commit(&commit).await
    }
}
