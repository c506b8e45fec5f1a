use anyhow::Result;
use ledgerproof_core::LedgerRange;
use ledgerproof_ingest::{BucketHealth, bucket::Location};

use crate::{
    context::{Context, hint_at_stored},
    exit::Exit,
    ledgers::held_by,
    output::{self, Format},
    status::{BucketSighting, Monitor, now},
};

/// Show coverage, lag, staleness and the last verdict
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ledgerproof status\n  ledgerproof status pubnet --format json"
)]
pub(crate) struct Args {
    /// Compare with this bucket now, instead of with what a follower last saw
    bucket: Option<Location>,

    #[arg(long, default_value = "text")]
    format: Format,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores = context.unchecked_stores().await?;
        let pipeline = stores.pipeline().clone();
        let monitor = Monitor::new(stores);
        let status = match &self.bucket {
            None => monitor.status().await?,
            Some(location) => {
                let bucket = context.bucket(location).await?;
                // A store that is down is reported below.
                _ = hint_at_stored(&*bucket, &pipeline).await;
                let sighting = BucketSighting {
                    name: bucket.name().to_owned(),
                    health: BucketHealth::Readable,
                    newest: held_by(context, &[&bucket]).await?.map(LedgerRange::last),
                    grew_at: None,
                    holes: 0,
                    seen_at: now(),
                };
                monitor.status_against(sighting).await?.into()
            }
        };
        match self.format {
            Format::Json => output::print_json(&status)?,
            Format::Text => output::print(&status)?,
        }
        status.lake_error.iter().for_each(|error| tracing::error!("{error}"));
        Ok(if status.lake_error.is_some() { Exit::Unreachable } else { Exit::Done })
    }
}
