//! `export`: an input makes batches of rows, and a thread of its own writes them into a folder.

mod csv_file;
mod folder;
mod input;
mod manifest;
mod parquet_file;
mod plan;
mod served;
mod stores;
mod writer;

use std::{
    num::NonZeroU32,
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::Result;
use ledgerproof_core::RangeSet;
use ledgerproof_ingest::bucket::Location;
use tokio::sync::mpsc;

use self::{
    folder::Folder,
    input::Input,
    plan::Plan,
    writer::{Format, Totals, Writer},
};
use crate::{
    context::Context,
    exit::Exit,
    ledgers::RangeFlags,
    output::{self, counted},
    progress,
    tables::{Batch, RowFlags, Table},
};

/// Lets the input go on while a row group is being compressed.
const BATCHES_AHEAD: usize = 4;

/// Write one table as Parquet or CSV files, from the stores or from a bucket
///
/// Each file is named by its ledgers. Run it again, and it adds only what the folder lacks.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof export --table trades --out data
  ledgerproof export pubnet --from 63092982 --to 63093001 --table calls --out data
  ledgerproof export ./bucket --table movements --watch native --format csv --out xlm")]
pub(crate) struct Args {
    /// Read this bucket, and use no services [default: read the stores]
    bucket: Option<Location>,

    /// Any table of `decode`, such as ledgers, calls, trades or movements
    #[arg(long)]
    table: Table,

    /// The folder for the files. Tables can share one
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    #[arg(long, default_value = "parquet")]
    format: Format,

    /// Start a new file at every multiple of this
    #[arg(long, value_name = "N", default_value = "10000")]
    ledgers_per_file: NonZeroU32,

    #[command(flatten)]
    range: RangeFlags,

    #[command(flatten)]
    rows: RowFlags,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        self.range.numbered()?;
        let input = match &self.bucket {
            Some(location) => Input::of_bucket(&self, location, context).await?,
            None => Input::of_stores(&self, context).await?,
        };
        let mut folder = Folder::open(&self.out, self.table, self.format, input.settings()?)?;
        folder.distrust(&input.failed);
        input.mark_changes(&mut folder).await?;
        let held = folder.held().intersection(&input.wanted);

        // A pass can learn of a contract that an existing file was written without.
        let mut totals = Totals::default();
        let mut lacking = RangeSet::new();
        while let Some(plan) = Plan::new(&folder, &input.wanted, &lacking, self.ledgers_per_file)? {
            let writer = Writer::new(folder, plan.clone(), totals);
            (folder, totals) = write(&input, &plan, writer, context).await?;
            let current = folder.held().difference(&folder.outdated());
            lacking = lacking.union(&plan.ledgers.difference(&current));
        }

        let elsewhere = folder.outdated().difference(&lacking);
        if !elsewhere.is_empty() {
            tracing::warn!(
                "the files of ledgers {elsewhere:.10} are out of date: export them again"
            );
        }
        folder.save()?;
        self.report(&input, &totals, &held.difference(&totals.ledgers).difference(&lacking))?;
        if !lacking.is_empty() {
            tracing::error!("not exported: {}, {lacking:.10}", counted(lacking.len(), "ledger"));
        }
        Ok(Exit::unless_failed(lacking.is_empty() && input.failed.is_empty()))
    }

    fn report(&self, input: &Input, totals: &Totals, skipped: &RangeSet) -> Result<()> {
        if totals.oversized > 0 {
            tracing::warn!(
                "{} of more than 38 digits: such a value is null as a decimal, so sum the column \
                 that ends in _text",
                counted(totals.oversized, "amount")
            );
        }
        if !input.failed.is_empty() {
            tracing::error!(
                "ledgers {:.10} failed their last check, so their rows may be wrong: run \
                 `ledgerproof repair`, and export again",
                input.failed
            );
        }
        let skipped = match skipped.len() {
            0 => String::new(),
            count => format!("; {} there already", counted(count, "ledger")),
        };
        output::print(format_args!(
            "{} of {} written to {} in {}{skipped}",
            counted(totals.rows, "row"),
            counted(totals.ledgers.len(), "ledger"),
            counted(totals.files, "file"),
            self.out.display(),
        ))
    }
}

/// One pass over a plan. If it fails, the files that it had finished stay.
async fn write(
    input: &Input,
    plan: &Plan,
    mut writer: Writer,
    context: &Context,
) -> Result<(Folder, Totals)> {
    let derivation = input.derivation(writer.folder(), context);
    let (batches, mut queue) = mpsc::channel(BATCHES_AHEAD);
    let writing = tokio::task::spawn_blocking(move || {
        while let Some(batch) = queue.blocking_recv() {
            writer.push(batch)?;
        }
        anyhow::Ok(writer)
    });
    let done = &AtomicU64::new(0);
    let send = async move |batch: Batch| {
        done.fetch_add(batch.ledgers.len(), Ordering::Relaxed);
        batches.send(batch).await.map_err(|_| anyhow::anyhow!("the writer has stopped"))
    };
    let position = || (done.load(Ordering::Relaxed), plan.ledgers.len());
    let reading = Box::pin(input.read(plan, derivation, context, send));
    let read = progress::show("exporting", position, reading).await;
    // If the writer failed, that is the cause.
    let writer = writing.await??;
    read?;
    writer.finish()
}
