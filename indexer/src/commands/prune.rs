use std::time::Duration;

use anyhow::{Result, ensure};
use ledgerproof_ingest::{Floors, Pipeline, Retention, describe};

use crate::{context::Context, exit::Exit, ledgers::When, output};

/// A floor moves once a day, so this is often enough.
const FOLLOWING_INTERVAL: Duration = Duration::from_hours(1);

/// Delete old ledgers from either store, a whole UTC day at a time
///
/// The store remembers its floor, so what is pruned is never taken for missing, and is not written
/// again. The tables contracts, assets and holdings are never pruned.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof prune --keep-lake 30d --write")]
pub(crate) struct Args {
    #[command(flatten)]
    retention: RetentionFlags,

    /// Delete, instead of only showing the new floors
    #[arg(long)]
    write: bool,
}

#[derive(clap::Args)]
pub(super) struct RetentionFlags {
    /// Keep the lake from this date, or for this long, and prune the rest
    #[arg(long, value_name = "WHEN", env = "LEDGERPROOF_KEEP_LAKE")]
    keep_lake: Option<When>,

    /// Keep the served tier from this date, or for this long, and prune the rest
    #[arg(long, value_name = "WHEN", env = "LEDGERPROOF_KEEP_SERVED")]
    keep_served: Option<When>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let retention = self.retention.now(context);
        ensure!(retention != Retention::default(), "give --keep-lake, --keep-served or both");
        let stores = context.stores().await?;
        let floors = stores.pipeline().floors(retention).await?;
        if self.write {
            stores.pipeline().prune(floors).await?;
        }
        let verb = if self.write { "is pruned" } else { "would be pruned" };
        for (store, floor) in [("the lake", floors.lake), ("the served tier", floors.served)] {
            output::print(match floor {
                Some(floor) => format!("{store} {verb} below ledger {floor}"),
                None => format!("{store} has nothing to prune"),
            })?;
        }
        if !self.write && floors != Floors::default() {
            tracing::info!("nothing was deleted: add --write");
        }
        Ok(Exit::Done)
    }
}

impl RetentionFlags {
    fn now(&self, context: &Context) -> Retention {
        Retention {
            lake: self.keep_lake.or(context.config.keep_lake).map(When::start),
            served: self.keep_served.or(context.config.keep_served).map(When::start),
        }
    }

    pub(super) async fn apply(&self, context: &Context, pipeline: &Pipeline) -> Result<()> {
        Ok(pipeline.prune(pipeline.floors(self.now(context)).await?).await?)
    }

    /// Never returns.
    pub(super) async fn keep_applying(&self, context: &Context, pipeline: &Pipeline) {
        loop {
            if let Err(error) = self.apply(context, pipeline).await {
                tracing::warn!("pruning will be tried again: {}", describe(error.as_ref()));
            }
            tokio::time::sleep(FOLLOWING_INTERVAL).await;
        }
    }
}
