mod decode;
mod load;

use anyhow::Result;
use clap::Subcommand;

use crate::{context::Context, exit::Exit};

/// Read the ledger's whole state at a checkpoint, from a history archive's buckets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof state decode ./archive --table accounts")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Decode(decode::Args),
    Load(load::Args),
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        match self.action {
            Action::Decode(args) => args.run(context).await,
            Action::Load(args) => args.run(context).await,
        }
    }
}
