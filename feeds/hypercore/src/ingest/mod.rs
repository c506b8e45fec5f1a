//! Moves files into the warehouse, each block exactly once.

mod load;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    time::{Duration, Instant},
};

use ledgerproof_report::{Capped, Finding};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use self::load::{Load, Loaded};
use crate::{
    NodeFiles, Warehouse,
    error::{Error, Result},
    files::{LastBlock, NodeFile, Position},
    gates::PresentFiles,
};

/// How to ingest.
#[derive(Clone, Debug)]
pub struct IngestOptions {
    /// Goes on until stopped, and looks for new lines this often.
    pub follow: Option<Duration>,
    /// Commits after this many plain bytes of a file, which is the most that a crash sets back.
    pub commit_bytes: u64,
    /// Commits what has been read, and returns.
    pub stop: CancellationToken,
}

impl Default for IngestOptions {
    fn default() -> Self {
        // A gigabyte of statuses is about one full data file.
        Self { follow: None, commit_bytes: 1 << 30, stop: CancellationToken::new() }
    }
}

/// What a run added.
#[derive(Debug, Default)]
pub struct Ingested {
    pub commits: u64,
    pub events: u64,
    pub dead_letters: u64,
    /// Repeated and missing heights, dead letters, and unfinished lines.
    pub warnings: Capped<String>,
    /// Files that could not be taken in. The others were.
    pub failures: Capped<Error>,
    /// What the tables lack of these files, also from earlier runs: dead letters, differing copies
    /// and holes.
    pub losses: Vec<Finding>,
}

impl Ingested {
    fn warn(&mut self, file: &NodeFile, what: &str) {
        let warning = format!("{}: {what}", file.path.display());
        warn!("{warning}");
        self.warnings.push(warning);
    }

    fn set_losses(&mut self, losses: Vec<Finding>) {
        for loss in losses.iter().filter(|loss| !self.losses.contains(loss)) {
            error!("{}: {}", loss.row.as_deref().unwrap_or_default(), loss.message);
        }
        self.losses = losses;
    }

    fn fail(&mut self, failure: Error) {
        error!("{failure}");
        self.failures.push(failure);
    }
}

/// What this run knows of a file, which spares it a second reading.
struct KnownFile {
    stamp: String,
    is_sealed: bool,
    loaded: Loaded,
}

impl KnownFile {
    /// Where to go on in a file that is untouched or has grown. Any other is hashed again.
    fn position_in(self, file: &NodeFile, stamp: &str) -> Option<Position> {
        let has_grown = |from: u64| file.stored_bytes().is_ok_and(|bytes| bytes > from);
        self.loaded.position.filter(|position| self.stamp == stamp || has_grown(position.bytes))
    }
}

impl Warehouse {
    /// Appends the lines that the tables lack, a file at a time and in each stream's order.
    ///
    /// It parses on the calling task, a megabyte between awaits, and reads no faster than it writes.
    /// While it follows, it outlasts a catalog or a store that is unreachable.
    pub async fn ingest(
        &mut self,
        mut files: NodeFiles,
        options: &IngestOptions,
    ) -> Result<Ingested> {
        if let Some(note) = files.passed_over_note() {
            info!("{note}");
        }
        let mut ingested = Ingested::default();
        let mut known = HashMap::new();
        let mut reported = HashSet::new();
        loop {
            let started = Instant::now();
            for (_, failure) in files.failures().filter(|it| reported.insert(it.0.to_owned())) {
                ingested.fail(failure);
            }
            let round = self.round(&files, options, &mut known, &mut ingested).await;
            let Some(period) = options.follow else {
                round?;
                return self.ensure_no_commit_dropped().await.map(|()| ingested);
            };
            match round {
                Err(error @ Error::Unreachable { .. }) => warn!("{error}; trying again"),
                other => other?,
            }
            let pause = tokio::time::sleep(period.saturating_sub(started.elapsed()));
            if options.stop.run_until_cancelled(pause).await.is_none() {
                return Ok(ingested);
            }
            files = files.find_again()?;
        }
    }

    /// A follower needs no such check, since its next round reads again what was dropped.
    async fn ensure_no_commit_dropped(&mut self) -> Result<()> {
        self.catch_up().await?;
        if !self.take_was_behind() {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "{} fell behind the warehouse during this run, so some of its commits may be dropped: \
             give all writers the same --catalog, and run this again",
            self.catalog_name()
        )))
    }

    async fn round(
        &mut self,
        files: &NodeFiles,
        options: &IngestOptions,
        known: &mut HashMap<PathBuf, KnownFile>,
        ingested: &mut Ingested,
    ) -> Result<()> {
        self.catch_up().await?;
        if self.take_was_behind() {
            known.clear();
        }
        let mut earlier = std::mem::take(known);
        let mut last_block = LastBlock::default();
        let mut present = PresentFiles::new();
        for file in &files.files {
            let stamp = match file.stamp() {
                Ok(stamp) => stamp,
                Err(error) => {
                    // The node's pruner may have just deleted it.
                    ingested.warn(file, &error.to_string());
                    continue;
                }
            };
            let is_sealed = file.is_sealed;
            let now = match (earlier.remove(&file.path), self.finished(file, &stamp)) {
                (Some(known), _) if (&known.stamp, known.is_sealed) == (&stamp, is_sealed) => known,
                (_, Some((source, done))) => {
                    let loaded =
                        Loaded { source: Some(source), tip: done.cursor.tip, position: None };
                    KnownFile { stamp, is_sealed, loaded }
                }
                (_, None) if options.stop.is_cancelled() => continue,
                (known, None) => {
                    let position = known.and_then(|known| known.position_in(file, &stamp));
                    let after = last_block.tip_before(file);
                    let load = Load { file, stamp: &stamp, after, position, options };
                    match self.load(load, ingested).await {
                        Ok(loaded) => {
                            // A backfill's one round may take days.
                            self.clean_up_if_due(&options.stop).await?;
                            KnownFile { stamp, is_sealed, loaded }
                        }
                        Err(failure) if failure.affects_one_file() => {
                            // No stamp matches an empty one, so the next round tries again.
                            let stamp = if failure.is_transient() { String::new() } else { stamp };
                            ingested.fail(failure);
                            KnownFile { stamp, is_sealed, loaded: Loaded::default() }
                        }
                        Err(error) => return Err(error),
                    }
                }
            };
            last_block.set(file, now.loaded.tip);
            let table = file.stream.table();
            if let Some(source) = &now.loaded.source
                && let Some(checkpoint) = self.checkpoint(table, source)
            {
                present.insert((table, source.clone()), checkpoint.cursor.runs());
            }
            known.insert(file.path.clone(), now);
        }
        ingested.set_losses(self.losses(&present).present);
        self.clean_up_if_due(&options.stop).await
    }

    async fn load(&mut self, load: Load<'_>, ingested: &mut Ingested) -> Result<Loaded> {
        loop {
            if let Some(loaded) = load.run(self, ingested).await? {
                return Ok(loaded);
            }
            info!("{}: another writer is ahead", load.file.name);
        }
    }
}
