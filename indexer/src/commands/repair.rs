use anyhow::Result;
use ledgerproof_core::LedgerRange;
use ledgerproof_ingest::{Pipeline, bucket::Location};
use ledgerproof_verify::repair;

use super::verify::{AnchorFlags, Position};
use crate::{context::Context, exit::Exit, ledgers::RangeFlags, output};

/// Mend what `verify` finds, and check it again
///
/// Lake ledgers are refilled from the bucket, and served rows are derived again from the lake. Each
/// replacement is read before anything is removed, and the next repair finishes an interrupted one.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof repair ./bucket
  ledgerproof repair pubnet --from 63092990 --to 63092990 --write")]
pub(crate) struct Args {
    /// The bucket to refill the lake from
    bucket: Option<Location>,

    #[command(flatten)]
    range: RangeFlags,

    #[command(flatten)]
    anchors: AnchorFlags,

    /// Instead: stop expecting the ledgers of a range that are not stored, as after a mistyped --to
    #[arg(long, requires_all = ["from", "to"], conflicts_with = "bucket")]
    forget: bool,

    /// Mend, instead of only showing the plan
    #[arg(long)]
    write: bool,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let numbered = self.range.numbered()?;
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        if self.forget {
            return forget(pipeline, numbered, self.write).await;
        }
        let bucket = context.bucket_beside(self.bucket.as_ref(), pipeline).await?;
        let mut options = self.anchors.into_options();
        options.range = self.range.in_stores(pipeline).await?;

        let position = Position::default();
        let note = |progress| position.note(progress);
        let repairing = repair(pipeline, bucket, &options, self.write, &note);
        let repaired = position.show("checking", repairing).await?;
        output::print(&repaired)?;
        // A plan is what was asked for, whatever it holds.
        Ok(Exit::unless_failed(repaired.ok() || !self.write))
    }
}

async fn forget(pipeline: &Pipeline, range: LedgerRange, write: bool) -> Result<Exit> {
    let lacking = pipeline.awaited(range).await?;
    if lacking.is_empty() {
        output::print(format!("the stores lack nothing that they were asked for in {range}"))?;
    } else if write {
        pipeline.forget(&lacking).await?;
        output::print(format!("no longer expecting {lacking:.10}"))?;
    } else {
        output::print(format!("would stop expecting {lacking:.10}; add --write"))?;
    }
    Ok(Exit::Done)
}
