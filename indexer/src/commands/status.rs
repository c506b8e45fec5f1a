use anyhow::Result;
use ledgerproof_core::LedgerRange;

use crate::{context::Context, exit::Exit, output};

/// Show what each store and source covers, and what is stale
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof status")]
pub(crate) struct Args {}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores = context.stores().await?;
        if let Some(lake) = stores.pipeline().lake() {
            output::print(format!(
                "lake: {:.3}",
                lake.coverage(&LedgerRange::ALL.into()).await?.held
            ))?;
        }
        let state = stores.pipeline().served().state().await?;
        let row = |(name, _)| {
            [
                String::from(name),
                format!("{:.3}", state.fresh(name)),
                format!("{:.3}", state.stale(name)),
            ]
        };
        output::print(output::table(["source", "covered", "stale"], state.enabled().map(row)))?;
        Ok(Exit::Done)
    }
}
