//! Measures the release binary beside it against each target. `cargo xtask bench` builds both.

mod alone;
mod archived;
mod buckets;
mod cpu;
mod export;
mod history;
mod live;
mod process;
mod process_tree;
mod report;
mod rounds;
mod rows;
mod s3;
mod samples;
mod stores;

use std::{num::NonZeroU32, path::PathBuf};

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use self::{rounds::Bench, rows::Row};

/// Measure speed, size and memory against their targets
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
#[command(after_help = "Example:\n  cargo xtask bench --only extract,sources --corpus ./corpus")]
struct Options {
    /// A folder with ledgers/pubnet, ledgers/testnet-batched and load-test
    #[arg(long, value_name = "DIR", env = "LEDGERPROOF_CORPUS")]
    corpus: PathBuf,

    /// Only these rows
    #[arg(long, value_name = "ROW", value_delimiter = ',')]
    only: Vec<Row>,

    /// How often each contender runs
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroU32,

    /// Print the rows and every sample as JSON
    #[arg(long)]
    json: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(metered) = process::act_as_meter() {
        return metered;
    }
    let options = Options::parse();
    // Dropping the run stops its servers and deletes its files.
    tokio::select! {
        done = Box::pin(run(&options)) => done,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}

async fn run(options: &Options) -> Result<()> {
    let rows = if options.only.is_empty() { Row::value_variants() } else { &options.only };
    let samples = Bench::new(&options.corpus, rows)?.run(options.rounds).await?;
    let report = report::Report::new(rows, &samples)?;
    let text = if options.json { serde_json::to_string_pretty(&report)? } else { report.table() };
    println!("{text}");
    Ok(())
}
