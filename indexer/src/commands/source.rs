mod init;
mod search;

use anyhow::Result;
use clap::Subcommand;

use crate::{context::Context, exit::Exit};

/// Declare a source for your own contracts
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  ledgerproof source init shop --contract C… --wasm shop.wasm >> ledgerproof.toml")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Init(init::Args),
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let Action::Init(args) = self.action;
        Box::pin(args.run(context)).await
    }
}
