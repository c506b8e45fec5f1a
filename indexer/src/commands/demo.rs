use std::{env, path::Path};

use anyhow::{Context as _, Result, anyhow};
use clap::{CommandFactory, FromArgMatches};
use ledgerproof_containers::Stack;
use ledgerproof_core::{Address, LedgerRange};
use ledgerproof_fixtures::Plan;

use crate::{
    Cli,
    config::{Config, Flags},
    context::Context,
    exit::Exit,
    output,
};

const DELETE_A_TRADE: &str =
    "DELETE FROM trades WHERE id = (SELECT min(id) FROM trades WHERE ledger = 1040)";
const CHANGE_A_FEE: &str =
    "ALTER TABLE transactions UPDATE fee_charged = 1 WHERE ledger = 1050 AND tx_index = 0";

/// Generate a chain, ingest and verify it, print a statement, damage it, and repair it
///
/// It runs on servers of its own in a temporary folder, and leaves nothing behind. It never touches
/// the stores that the settings name.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof demo")]
pub(crate) struct Args {}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let folder = tempfile::Builder::new().prefix("ledgerproof-demo-").tempdir()?;
        env::set_current_dir(&folder)?;
        let own = Context {
            flags: Flags::default(),
            config: Config::default(),
            options: context.options.clone(),
        };
        let played = tokio::select! {
            played = Box::pin(play(&own)) => played.map(|()| Exit::Done),
            _ = tokio::signal::ctrl_c() => Err(Exit::Failed.because(anyhow!("interrupted"))),
        };
        Stack::at(own.home()).down()?;
        env::set_current_dir(Path::new("/"))?;
        played
    }
}

async fn play(context: &Context) -> Result<()> {
    let run = async |args: &[&str], expected| step(context, args, expected).await;
    let digest = async || {
        Ok::<_, anyhow::Error>(context.stores().await?.pipeline().digest(LedgerRange::ALL).await?)
    };

    output::print("# A seeded chain, with failed transactions and impostor contracts in it.")?;
    run(&["fixture", "generate", "--out", "chain", "--ledgers", "40"], Exit::Done).await?;
    output::print("\n# Into ClickHouse and Postgres, and checked against the chain's hashes.")?;
    run(&["ingest", "chain", "--watch", "all"], Exit::Done).await?;
    run(&["verify", "chain"], Exit::Done).await?;
    let original = digest().await?;

    output::print("\n# One trader's XLM, from the opening balance to the closing one.")?;
    let trader = Address::from(&Plan::default().trader(0)).to_string();
    run(&["statement", &trader, "--asset", "native", "--from", "1033", "--to", "1035"], Exit::Done)
        .await?;

    output::print("\n# Someone loses a trade and changes a fee. Finding out needs no bucket.")?;
    run(&["sql", "served", DELETE_A_TRADE], Exit::Done).await?;
    run(&["sql", "lake", CHANGE_A_FEE], Exit::Done).await?;
    run(&["verify", "--gate", "chain,reconcile"], Exit::Failed).await?;

    output::print("\n# The lake is refilled from the bucket, and served rows from the lake.")?;
    run(&["repair", "chain", "--write"], Exit::Done).await?;
    if digest().await? != original {
        return Err(Exit::Failed.because(anyhow!("the repair did not bring back the digest")));
    }
    output::print("\n# Both stores have their original digest again.")
}

/// Shows a command, and runs it as the command line would.
async fn step(context: &Context, args: &[&str], expected: Exit) -> Result<()> {
    let quoted = |arg: &&str| if arg.contains(' ') { format!("\"{arg}\"") } else { (*arg).into() };
    let line = args.iter().map(quoted).collect::<Vec<_>>().join(" ");
    output::print(format!("$ ledgerproof {line}"))?;
    // The user's variables are settings for their own stores.
    let parser = Cli::command().mut_subcommands(|command| command.mut_args(|arg| arg.env(None)));
    let matches = parser.try_get_matches_from(["ledgerproof"].iter().chain(args))?;
    let cli = Cli::from_arg_matches(&matches)?;
    let exit = Box::pin(cli.command.run(context)).await.with_context(|| line.clone())?;
    if exit != expected {
        return Err(Exit::Failed.because(anyhow!("`{line}` did not end as it should have")));
    }
    Ok(())
}
