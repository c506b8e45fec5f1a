use anyhow::Result;
use ledgerproof_core::LedgerRange;
use ledgerproof_ingest::{Anchor, Pipeline, bucket::Location};
use ledgerproof_verify::repair;

use super::verify::{AnchorFlags, Position};
use crate::{context::Context, exit::Exit, ledgers::RangeFlags, output};

/// Mend what `verify` finds, and check it again
///
/// Lake ledgers are refilled from the bucket, and served rows are derived again from the lake. Each
/// replacement is read before anything is removed, and the next repair finishes an interrupted one.
/// A bucket of another history is refused, unless a trusted hash sides with it.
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

    /// Instead: withdraw the range's stored anchors, as after a trusted hash that proved wrong
    #[arg(long, conflicts_with_all = ["bucket", "forget"])]
    forget_anchors: bool,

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
        if self.forget_anchors {
            let range = self.range.in_stores(pipeline).await?;
            return forget_anchors(pipeline, range, self.write).await;
        }
        let bucket = context.bucket_beside(self.bucket.as_ref(), pipeline).await?;
        let mut options = self.anchors.into_options(context).await?;
        options.range = self.range.in_stores(pipeline).await?;

        let position = Position::default();
        let note = |progress| position.note(progress);
        // A repair that starts again finishes what the last attempt left.
        let repairing =
            pipeline.retrying(|| repair(pipeline, bucket.clone(), &options, self.write, &note));
        let repaired = position.show("checking", repairing).await?;
        output::print(&repaired)?;
        // A plan is what was asked for, whatever it holds.
        Ok(Exit::unless_failed(repaired.ok() || !self.write))
    }
}

async fn forget(pipeline: &Pipeline, range: LedgerRange, write: bool) -> Result<Exit> {
    let lacking = pipeline.requests().outstanding(range).await?;
    if lacking.is_empty() {
        output::print(format!("the stores lack nothing that they were asked for in {range}"))?;
    } else if write {
        pipeline.requests().forget(&lacking).await?;
        let again = pipeline.requests().outstanding(range).await?.intersection(&lacking);
        output::print(format!("no longer expecting {:.10}", lacking.difference(&again)))?;
        if !again.is_empty() {
            tracing::error!("a running ingest has asked for {again:.10} again");
            return Ok(Exit::Failed);
        }
    } else {
        output::print(format!("would stop expecting {lacking:.10}; add --write"))?;
    }
    Ok(Exit::Done)
}

async fn forget_anchors(pipeline: &Pipeline, range: LedgerRange, write: bool) -> Result<Exit> {
    let anchors = pipeline.anchors().within(range).await?;
    let verb = if write { "forgetting" } else { "would forget" };
    for Anchor { ledger, hash } in &anchors {
        output::print(format!("{verb} {ledger}:{hash}"))?;
    }
    if anchors.is_empty() {
        output::print("no anchor is stored in that range")?;
    } else if write {
        pipeline.anchors().forget(range).await?;
    } else {
        tracing::info!("nothing was written: add --write");
    }
    Ok(Exit::Done)
}
