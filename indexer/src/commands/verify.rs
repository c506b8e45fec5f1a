use std::sync::Mutex;

use anyhow::Result;
use ledgerproof_ingest::{Anchor, archive::ArchiveLocation, bucket::Location};
use ledgerproof_report::{AuditSection, Report, ReportFormat, VerdictSection};
use ledgerproof_verify::{Gate, PassProgress, VerifyOptions, parse_anchor, verify};

use crate::{context::Context, exit::Exit, ledgers::RangeFlags, output, progress};

/// Check both stores against the chain's hashes
///
/// It is safe beside a live ingest. The verdict is stored, and `status` shows it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof verify ./bucket
  ledgerproof verify --gate chain --history-archive https://history.stellar.org/prd/core-live/core_live_001
  ledgerproof verify pubnet --incremental --format html > report.html")]
pub(crate) struct Args {
    /// The bucket that was ingested. Without it, `census` is skipped
    bucket: Option<Location>,

    #[command(flatten)]
    range: RangeFlags,

    #[arg(long, value_name = "GATE", value_delimiter = ',', help = gate_help())]
    gate: Vec<Gate>,

    /// Fail on warnings too, such as unattested or unknown code
    #[arg(long)]
    strict: bool,

    /// Only what was written since the last run, and what has gone unverified for longest
    #[arg(long)]
    incremental: bool,

    #[command(flatten)]
    anchors: AnchorFlags,

    /// text, json, junit or html
    #[arg(long, default_value = "text")]
    format: ReportFormat,
}

fn gate_help() -> String {
    format!("Only these, which then may not be skipped: {}", Gate::names())
}

/// Where hashes come from that do not depend on the bucket.
#[derive(clap::Args)]
pub(super) struct AnchorFlags {
    /// A ledger's hash from a source that you trust. It vouches for all that links up to it
    #[arg(long, value_name = "LEDGER:HASH", value_parser = parse_anchor)]
    trusted: Vec<Anchor>,

    /// A history archive to take hashes from, under the validators' votes. Several are pooled
    #[arg(long, value_name = "URL|FOLDER")]
    history_archive: Vec<ArchiveLocation>,

    /// Whose votes the archive must have: pubnet, testnet, or a stellar-core.cfg
    #[arg(long, value_name = "LIST", requires = "history_archive")]
    validators: Option<String>,
}

impl AnchorFlags {
    pub(super) async fn into_options(self, context: &Context) -> Result<VerifyOptions> {
        let validators = self.validators.map(|list| context.validators(&list)).transpose()?;
        let history_archive = match &self.history_archive[..] {
            [] => None,
            locations => Some(context.archive(locations).await?),
        };
        let trusted = self.trusted;
        Ok(VerifyOptions { trusted, history_archive, validators, ..VerifyOptions::default() })
    }
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        self.range.numbered()?;
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        let bucket = context.bucket_beside(self.bucket.as_ref(), pipeline).await?;
        let mut options = self.anchors.into_options(context).await?;
        options.range = self.range.in_stores(pipeline).await?;
        (options.since, options.until) = self.range.times();
        (options.gates, options.strict) = (self.gate, self.strict);
        options.incremental = self.incremental;

        let position = Position::default();
        let note = |progress| position.note(progress);
        let report = position.show("verifying", verify(pipeline, bucket, &options, &note)).await?;
        print_report(&report, self.format)
    }
}

/// Prints a report, and gives the exit status that it means.
pub(super) fn print_report(
    report: &Report<impl AuditSection, impl VerdictSection>,
    format: ReportFormat,
) -> Result<Exit> {
    output::print(report.render(format))?;
    Ok(Exit::unless_failed(report.ok()))
}

/// How far the gates are, for the progress bar.
#[derive(Default)]
pub(super) struct Position(Mutex<(u64, u64)>);

impl Position {
    pub(super) fn note(&self, progress: PassProgress) {
        if let Ok(mut position) = self.0.lock() {
            *position = (progress.done, progress.total);
        }
    }

    pub(super) async fn show<T>(&self, doing: &'static str, work: impl Future<Output = T>) -> T {
        progress::show(doing, || self.0.lock().map_or((0, 0), |it| *it), Box::pin(work)).await
    }
}
