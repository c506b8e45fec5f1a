use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, exit::Exit, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(ledgerproof completions bash)")]
pub(crate) struct Args {
    shell: Shell,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ledgerproof", &mut script);
        output::ignore_closed(output::write(&String::from_utf8(script)?))?;
        Ok(Exit::Done)
    }
}
