use anyhow::Result;
use ledgerproof_core::{LedgerRange, LedgerSeq, project::Watch};
use ledgerproof_ingest::{
    Pipeline,
    archive::ArchiveLocation,
    archive::checkpoint_of,
    bucket::Location,
    state::{Load, LoadReport},
};

use crate::{
    commands::checkpoint::{ARCHIVE_HELP, CheckpointFlags},
    commands::{summary::print_summary, watching},
    config::SourceFlags,
    context::Context,
    exit::{Exit, usage},
    output::{self, Format, counted},
    progress,
};

/// Give the stores their starting state: watched balances, contracts, code and pools
///
/// It replaces the state that was loaded before, and the same command resumes an interrupted one.
/// Without --at, it reads the checkpoint that was loaded before, or else the first that the stored
/// ledgers reach, or else the newest.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof state load ./archive --watch native
  ledgerproof state load https://history.stellar.org/prd/core-live/core_live_001 --at 63092991 --validators pubnet")]
pub(super) struct Args {
    #[arg(required = true, help = ARCHIVE_HELP)]
    archive: Vec<ArchiveLocation>,

    #[command(flatten)]
    checkpoint: CheckpointFlags,

    #[command(flatten)]
    sources: SourceFlags,

    /// Read to derive rows again, for the ledgers that the lake does not keep
    #[arg(long)]
    bucket: Option<Location>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let at = self.checkpoint.at()?;
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        let bucket = context.bucket_beside(self.bucket.as_ref(), pipeline).await?;
        let at = if at.is_some() { at } else { default_checkpoint(pipeline).await? };
        let opened = self.checkpoint.open(context, &self.archive, at).await?;
        let network = opened.network.clone().or(pipeline.network().await?).ok_or_else(|| {
            usage(format!("cannot tell the network of {}: name it with --network", opened.archive))
        })?;
        let load = Load {
            checkpoint: opened.checkpoint.clone(),
            settings: self.sources.change(&context.config, &network)?,
            network,
            is_anchored: opened.anchor.is_some(),
        };
        let loading = pipeline.retrying(|| load.run(pipeline));
        let report = progress::of_archive(&opened.archive, loading).await?;
        opened.log_checked();
        print_report(&report)?;
        watching::warn_misspelt(pipeline, &self.sources.assets(&context.config)).await?;

        let derived = progress::of_pipeline("deriving", pipeline, pipeline.rebuild_stale(bucket));
        let derived = derived.await?;
        if derived.is_clean() && derived.rederived.is_empty() && derived.ingested.is_empty() {
            return Ok(Exit::Done);
        }
        print_summary(&derived, Format::Text)
    }
}

async fn default_checkpoint(pipeline: &Pipeline) -> Result<Option<LedgerSeq>> {
    let served = pipeline.served();
    if let Some(loaded) = served.loaded_state().await? {
        return Ok(Some(loaded.checkpoint.ledger));
    }
    let first = served.state().await?.covered_by_any().span().map(LedgerRange::first);
    Ok(first.map(|first| checkpoint_of(first.previous().unwrap_or(first))))
}

fn print_report(report: &LoadReport) -> Result<()> {
    if report.resumed_rows > 0 {
        let rows = counted(report.resumed_rows.into(), "row");
        tracing::info!("an interrupted load had written {rows} already");
    }
    if report.scope.assets == Watch::None && report.scope.accounts.is_empty() {
        tracing::warn!("nothing is watched, so no balance was loaded: give --watch");
    }
    let rows = report.tables.iter().map(|it| [it.table.to_owned(), it.rows.to_string()]);
    let table = output::table(["table", "rows"], rows);
    output::print(format!("loaded the state after ledger {}\n{table}", report.ledger))
}
