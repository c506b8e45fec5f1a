//! Whether a statement's time follows the ledgers that mention the account, and not the lake's
//! length; and the peak memory of a very long one.

#[path = "../process.rs"]
#[allow(dead_code, reason = "shared with the main benchmark, which uses the rest")]
mod process;
#[path = "../samples.rs"]
#[allow(dead_code, reason = "shared with the main benchmark, which uses the rest")]
mod samples;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Parser;
use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{Address, LedgerSeq, Network};
use ledgerproof_fixtures::{Batching, Chain, Op, Tx, id, write_bucket};
use serde::Serialize;
use stellar_xdr::Asset;

use self::process::{Cost, Run};

const FIRST: u32 = 1_024;
/// The shorter lake mentions one account in every tenth ledger, and another in every fifth.
const ACCOUNTS: [(&str, u32); 2] = [("seldom", 10), ("often", 5)];
const LONGER_BY: u32 = 10;
const OPS_PER_TX: u32 = 100;
const TXS_PER_BUSY_LEDGER: u32 = 10;
const ROUNDS: usize = 3;

/// What "the same" allows for noise.
const MAX_SLOWDOWN: f64 = 1.2;
const MAX_PEAK_MIB: f64 = 256.0;

#[derive(Parser)]
struct Args {
    /// The ledgers of the shorter lake
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(10..1_000_000))]
    ledgers: u32,
    /// The payments of the long statement
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    lines: u32,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Figures {
    mentions: u32,
    seconds: f64,
    seconds_for_twice_the_mentions: f64,
    seconds_in_longer_lake: f64,
    lines: u32,
    long_statement: Cost,
}

/// Empty stores, and a folder to run in.
struct Deployment {
    stores: TestStores,
    folder: tempfile::TempDir,
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(metered) = process::act_as_meter() {
        return metered;
    }
    let args = Args::parse();

    let quiet = Deployment::new()?;
    write_quiet_chain(&quiet.folder.path().join("chain"), args.ledgers)?;
    quiet.run(&format!("ingest chain --source sdex --to {}", FIRST + args.ledgers - 1)).await?;
    let seconds = quiet.fastest("seldom").await?;
    let seconds_for_twice_the_mentions = quiet.fastest("often").await?;
    quiet.run("ingest chain").await?;
    let seconds_in_longer_lake = quiet.fastest("seldom").await?;

    let busy = Deployment::new()?;
    let lines = write_busy_chain(&busy.folder.path().join("chain"), args.lines)?;
    busy.run("ingest chain --source sdex").await?;
    let figures = Figures {
        mentions: args.ledgers.div_ceil(ACCOUNTS[0].1),
        seconds,
        seconds_for_twice_the_mentions,
        seconds_in_longer_lake,
        lines,
        long_statement: busy.statement("often").await?,
    };
    println!(
        "{}",
        if args.json { serde_json::to_string_pretty(&figures)? } else { figures.text() }
    );
    Ok(())
}

impl Deployment {
    fn new() -> Result<Self> {
        Ok(Self { stores: TestStores::new(), folder: tempfile::tempdir()? })
    }

    async fn run(&self, words: &str) -> Result<Cost> {
        let stores =
            format!("--lake {} --served {}", self.stores.lake_url(), self.stores.served_url());
        Run::new(self.folder.path(), words)?.words(&stores).measure().await
    }

    /// Over the whole lake. It fails unless the statement is complete.
    async fn statement(&self, account: &str) -> Result<Cost> {
        let address = Address::from(&id::account(account));
        self.run(&format!("statement {address} --format json")).await
    }

    async fn fastest(&self, account: &str) -> Result<f64> {
        let mut seconds = f64::INFINITY;
        for _ in 0..ROUNDS {
            seconds = seconds.min(self.statement(account).await?.seconds);
        }
        Ok(seconds)
    }
}

fn payment(to: &str) -> Op {
    Op::payment(id::account(to), &Asset::Native, 1)
}

/// Every ledger has a payment to a new account. Only the first `short` mention [`ACCOUNTS`].
fn write_quiet_chain(folder: &Path, short: u32) -> Result<()> {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    let ledgers = (0..short * LONGER_BY).map(|age| {
        let named = ACCOUNTS.iter().filter(|(_, every)| age < short && age % every == 0);
        let payments = named.map(|(name, _)| payment(name)).chain([payment(&age.to_string())]);
        chain.close([Tx::new(id::account("payer"), payments)])
    });
    let batching = Batching { ledgers_per_batch: 64, batches_per_partition: 1_000 };
    write_bucket(folder, &Network::generated(), batching, ledgers).context("cannot write a chain")
}

/// Gives the number of payments, which is `lines` rounded up to whole ledgers.
fn write_busy_chain(folder: &Path, lines: u32) -> Result<u32> {
    const PER_LEDGER: u32 = OPS_PER_TX * TXS_PER_BUSY_LEDGER;
    let tx = Tx::new(id::account("payer"), (0..OPS_PER_TX).map(|_| payment("often")));
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    let count = lines.div_ceil(PER_LEDGER);
    let ledgers = (0..count).map(|_| chain.close((0..TXS_PER_BUSY_LEDGER).map(|_| tx.clone())));
    write_bucket(folder, &Network::generated(), Batching::default(), ledgers)?;
    Ok(count * PER_LEDGER)
}

impl Figures {
    fn text(&self) -> String {
        let result = |is_met| if is_met { "met" } else { "missed" };
        let Self { mentions, seconds, lines, .. } = self;
        let twice = self.seconds_for_twice_the_mentions;
        let slowdown = self.seconds_in_longer_lake / seconds;
        let Cost { seconds: long_seconds, peak_mib, .. } = self.long_statement;
        format!(
            "{mentions} ledgers with a mention: {seconds:.2} s; twice as many: {twice:.2} s\n\
             in a lake {LONGER_BY} times as long: {slowdown:.2} of that time, \
             against at most {MAX_SLOWDOWN}: {}\n\
             {lines} lines in {long_seconds:.1} s: {peak_mib:.0} MiB, against under {MAX_PEAK_MIB}: {}",
            result(slowdown <= MAX_SLOWDOWN),
            result(peak_mib < MAX_PEAK_MIB),
        )
    }
}
