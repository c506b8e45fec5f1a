//! What a new source costs in filled stores, if its contract emits in one ledger of a thousand.

#[path = "../process.rs"]
#[allow(dead_code, reason = "shared with the main benchmark, which uses the rest")]
mod process;
#[path = "../samples.rs"]
#[allow(dead_code, reason = "shared with the main benchmark, which uses the rest")]
mod samples;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{ContractId, LedgerSeq, Limits, Network, extract, layout::Layout};
use ledgerproof_fixtures::{Batching, repeat};
use serde::Serialize;
use sqlx::{Connection, PgConnection};

use self::process::Run;

/// Mainnet's dense ledgers.
const REAL: std::ops::RangeInclusive<u32> = 63_092_982..=63_093_001;
/// It emits in one of them.
const CONTRACT: &str = "CBZ7M5B3Y4WWBZ5XK5UZCAFOEZ23KSSZXYECYX3IXM6E2JOLQC52DK32";
const CYCLE: usize = 1_000;
const ROUNDS: u32 = 3;
const MIN_SPEEDUP: f64 = 50.0;

#[derive(Parser)]
struct Args {
    /// The folder that holds ledgers/pubnet
    #[arg(long, env = "LEDGERPROOF_CORPUS")]
    corpus: PathBuf,
    /// The ledgers of the stores, in thousands
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..1_000))]
    thousands: u32,
    /// What the lake keeps
    #[arg(long, default_value = "all", value_parser = ["all", "index"])]
    lake_keep: String,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Figures {
    ledgers: u32,
    /// The median.
    new_source_seconds: f64,
    full_scan_seconds: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(metered) = process::act_as_meter() {
        return metered;
    }
    let args = Args::parse();
    let ledgers = args.thousands * 1_000;
    let folder = tempfile::tempdir()?;
    let (corpus, chain) = (args.corpus.clone(), folder.path().join("chain"));
    let writer = std::thread::Builder::new().stack_size(Limits::default().stack_bytes());
    let written = writer.spawn(move || write_chain(&corpus, &chain, ledgers))?.join();
    written.ok().context("cannot write the chain")??;

    let stores = TestStores::new();
    let ingest = async |flags: &str| {
        let urls = format!("--lake {} --served {}", stores.lake_url(), stores.served_url());
        let cost =
            Run::new(folder.path(), "ingest chain")?.words(&urls).words(flags).measure().await?;
        anyhow::Ok(cost.seconds)
    };
    ingest(&format!("--source aquarius --lake-keep {}", args.lake_keep)).await?;
    // It has a factory, so it reads every ledger, and it has next to no rows in these.
    let full_scan_seconds = ingest("--source sushiswap_v3").await?;

    let mut served = PgConnection::connect(&stores.served_url()).await?;
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let section = format!("[sources.new{round}]\ncontracts = ['{CONTRACT}']\n");
        fs::write(folder.path().join("new.toml"), section)?;
        rounds.push(ingest("--config new.toml").await?);
        let sql = "SELECT count(DISTINCT ledger) FROM protocol_events WHERE source = $1";
        let found: i64 =
            sqlx::query_scalar(sql).bind(format!("new{round}")).fetch_one(&mut served).await?;
        ensure!(found == i64::from(args.thousands), "the source has rows in {found} ledgers");
    }
    rounds.sort_by(f64::total_cmp);
    let figures =
        Figures { ledgers, new_source_seconds: rounds[rounds.len() / 2], full_scan_seconds };
    println!(
        "{}",
        if args.json { serde_json::to_string_pretty(&figures)? } else { figures.text() }
    );
    Ok(())
}

/// Each cycle has the contract's ledger once, and the other real ones over and over.
fn write_chain(corpus: &Path, out: &Path, ledgers: u32) -> Result<()> {
    let contract: ContractId = CONTRACT.parse()?;
    let layout = Layout::new(1, 64_000).context("no such layout")?;
    let mut with = Vec::new();
    let mut without = Vec::new();
    for ledger in REAL {
        let path = corpus.join("ledgers/pubnet").join(layout.key(LedgerSeq(ledger)));
        let object =
            fs::File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        // A batch begins with its first ledger, its last and their count.
        let xdr = zstd::decode_all(object)?.split_off(12);
        let rows = extract(xdr.clone().into(), &Network::pubnet(), &Limits::default())?;
        let emits = rows.events.iter().any(|event| event.contract == Some(contract));
        if emits { &mut with } else { &mut without }.push(xdr);
    }
    let cycle = with.iter().take(1).chain(without.iter().cycle()).take(CYCLE);
    repeat(out, &Network::pubnet(), Batching::default(), cycle, ledgers)?;
    Ok(())
}

impl Figures {
    fn text(&self) -> String {
        let Self { ledgers, new_source_seconds, full_scan_seconds } = self;
        let speedup = full_scan_seconds / new_source_seconds;
        format!(
            "over {ledgers} ledgers, a new source: {new_source_seconds:.2} s; a full scan: \
             {full_scan_seconds:.1} s\n{speedup:.0} times as fast, against at least {MIN_SPEEDUP}: {}",
            if speedup >= MIN_SPEEDUP { "met" } else { "missed" }
        )
    }
}
