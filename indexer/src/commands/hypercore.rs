use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use clap::{Subcommand, value_parser};
use ledgerproof_hypercore::{
    DEFAULT_MAX_LINE_BYTES, Error, IngestOptions, NodeFiles, Table, Warehouse, WarehouseOptions,
};
use ledgerproof_report::{Finding, GateReport, GateStatus, Report, ReportFormat};

use crate::{
    context::{Context, on_signal},
    exit::Exit,
    output::{self, counted},
};

/// A line of more, as base64, would not fit an Arrow column.
const LONGEST_LINE_BYTES: i64 = 1 << 30;

/// Land a Hyperliquid node's book diffs, order statuses and fills in Iceberg tables
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof hypercore ingest ~/hl/data --warehouse warehouse")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print a table's rows as JSON lines, straight from the files
    #[command(after_help = "Example:\n  ledgerproof hypercore decode ~/hl/data --table fills")]
    Decode {
        #[command(flatten)]
        input: Input,
        #[arg(long, help = "raw_book_diffs, order_statuses, fills, block_info or dead_letters")]
        table: Table,
    },
    /// Check that every line fits the contract, and count the keys that the contract lacks
    #[command(after_help = "Example:\n  ledgerproof hypercore check ~/hl/data")]
    Check {
        #[command(flatten)]
        input: Input,
        /// text, json, junit or html
        #[arg(long, default_value = "text")]
        format: ReportFormat,
    },
    /// Append the lines that the tables lack
    #[command(after_help = "\
Example:
  ledgerproof hypercore ingest ~/hl/data --warehouse s3://market/hyperliquid --follow")]
    Ingest {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        target: Target,
        /// Go on as the files grow, until a signal
        #[arg(long)]
        follow: bool,
        /// How often to look for new lines and commit them, when following
        #[arg(long, value_name = "SECONDS", default_value_t = 10, requires = "follow")]
        #[arg(value_parser = value_parser!(u64).range(1..))]
        interval: u64,
    },
    /// Rebuild the catalog from the warehouse, or fill another one that is to take its place
    #[command(
        after_help = "Example:\n  ledgerproof hypercore recover --warehouse s3://market/hyperliquid"
    )]
    Recover {
        #[command(flatten)]
        target: Target,
    },
    /// Hold the tables and their block counts to the files
    #[command(
        after_help = "Example:\n  ledgerproof hypercore verify ~/hl/data --warehouse warehouse"
    )]
    Verify {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        target: Target,
        /// text, json, junit or html
        #[arg(long, default_value = "text")]
        format: ReportFormat,
    },
}

#[derive(clap::Args)]
struct Input {
    /// A node's data folder, any folder in it, or one file
    #[arg(value_name = "FILE|DIR")]
    path: PathBuf,

    /// Make a dead letter of a line that is longer than this [default: 67108864]
    #[arg(long, value_name = "BYTES", env = "LEDGERPROOF_MAX_LINE_BYTES")]
    #[arg(value_parser = value_parser!(u32).range(1..=LONGEST_LINE_BYTES))]
    max_line_bytes: Option<u32>,
}

#[derive(clap::Args)]
struct Target {
    /// Where the tables are
    #[arg(long, value_name = "FOLDER|s3://…", env = "LEDGERPROOF_WAREHOUSE")]
    #[arg(value_parser = url_or_path)]
    warehouse: String,

    /// A Postgres URL or an SQLite file [default: catalog.db in the warehouse, or for S3 under --home]
    #[arg(long, value_name = "URL|FILE", env = "LEDGERPROOF_CATALOG", hide_env_values = true)]
    #[arg(value_parser = url_or_path)]
    catalog: Option<String>,
}

fn url_or_path(text: &str) -> Result<String> {
    if text.contains("://") {
        return Ok(text.to_owned());
    }
    Ok(crate::config::typed_path(text)?.display().to_string())
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        Box::pin(self.action.run(context)).await.map_err(|error| match error.downcast() {
            Ok(Error::Output(error)) => error.into(),
            Ok(error) => exit_of(&error).because(error),
            Err(other) => other,
        })
    }
}

impl Action {
    async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Decode { input, table } => decode(&input.find(NodeFiles::find)?, table),
            Self::Check { input, format } => {
                let gate = input.find(NodeFiles::find)?.check();
                show(&Report::new(input.path.to_string_lossy(), vec![gate]), format)
            }
            Self::Ingest { input, target, follow, interval } => {
                let files =
                    input.find(if follow { NodeFiles::find_any } else { NodeFiles::find })?;
                let follow = if follow { Some(Duration::from_secs(interval)) } else { None };
                ingest(files, &target.options(context), follow).await
            }
            Self::Recover { target } => {
                let warehouse = Warehouse::recover(&target.options(context)).await?;
                output::print(format!("the tables are in {}", warehouse.catalog_name()))?;
                Ok(Exit::Done)
            }
            Self::Verify { input, target, format } => {
                let files = input.find(NodeFiles::find)?;
                let warehouse = Warehouse::open(&target.options(context)).await?;
                show(&warehouse.verify(&files).await?, format)
            }
        }
    }
}

impl Input {
    fn find(&self, find: fn(&Path) -> Result<NodeFiles, Error>) -> Result<NodeFiles> {
        let limit = self.max_line_bytes.map_or(DEFAULT_MAX_LINE_BYTES, |bytes| bytes as usize);
        Ok(find(&self.path)?.with_max_line_bytes(limit))
    }
}

impl Target {
    fn options(self, context: &Context) -> WarehouseOptions {
        let mut options = WarehouseOptions::new(self.warehouse);
        options.catalog = self.catalog;
        context.home().clone_into(&mut options.home);
        options.s3 = context.bucket_options().s3;
        options
    }
}

fn decode(files: &NodeFiles, table: Table) -> Result<Exit> {
    let gate = files.decode(table, &mut io::stdout().lock())?;
    for Finding { table: place, row, message, .. } in
        gate.findings.kept().iter().chain(gate.warnings.kept())
    {
        let row = row.as_ref().map(|row| format!(", {row}")).unwrap_or_default();
        tracing::warn!("{place}{row}: {message}");
    }
    if gate.status() != GateStatus::Failed
        || (table == Table::DeadLetters && is_only_of_lines(&gate))
    {
        return Ok(Exit::Done);
    }
    let faults = counted(gate.findings.count(), "fault");
    output::error(&format!(
        "{faults} in the files; --table dead_letters prints the lines left out"
    ));
    Ok(Exit::Failed)
}

/// A finding with no row is of a whole file that could not be read.
fn is_only_of_lines(gate: &GateReport) -> bool {
    gate.findings.kept().iter().all(|finding| finding.row.is_some())
}

async fn ingest(
    files: NodeFiles,
    target: &WarehouseOptions,
    follow: Option<Duration>,
) -> Result<Exit> {
    let options = IngestOptions { follow, ..IngestOptions::default() };
    let stop = options.stop.clone();
    on_signal(move || stop.cancel())?;
    let mut warehouse = Warehouse::create(target).await?;
    tracing::info!("the tables are in {}", warehouse.catalog_name());
    let added = warehouse.ingest(files, &options).await?;
    output::print(format!(
        "added {} and {} in {}",
        counted(added.events, "event"),
        counted(added.dead_letters, "dead letter"),
        counted(added.commits, "commit"),
    ))?;
    let is_cut_short = follow.is_none() && options.stop.is_cancelled();
    Ok(Exit::unless_failed(added.failures.count() == 0 && added.losses.is_empty() && !is_cut_short))
}

fn show(report: &Report, format: ReportFormat) -> Result<Exit> {
    output::print(report.render(format))?;
    Ok(Exit::unless_failed(report.ok()))
}

fn exit_of(error: &Error) -> Exit {
    match error {
        Error::Usage(_) => Exit::Usage,
        Error::Unreachable { .. } => Exit::Unreachable,
        _ => Exit::Failed,
    }
}
