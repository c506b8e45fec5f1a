//! Stands in for `hypercore` in a binary that was built without it.

use std::{ffi::OsString, future};

use anyhow::Result;

use crate::{
    context::Context,
    exit::{Exit, usage},
};

const HOW_TO_GET_IT: &str = "\
this binary was built without the HyperCore feed. To get it, run this in the source folder:
  cargo install --locked --path indexer --features hypercore";

/// Land HyperCore node output in Iceberg tables (needs a build with --features hypercore)
#[derive(clap::Args)]
#[command(after_help = format!("Example:\n  ledgerproof hypercore check ~/hl/data\n\nBut {HOW_TO_GET_IT}"))]
pub(crate) struct Args {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    _arguments: Vec<OsString>,
}

impl Args {
    #[expect(clippy::unused_self, reason = "it is called as the real command is")]
    pub(super) fn run(self, _: &Context) -> future::Ready<Result<Exit>> {
        future::ready(Err(usage(HOW_TO_GET_IT)))
    }
}
