//! Times `getEvents` for one contract on the real server, in a short lake and in a long one.

#[path = "../process.rs"]
#[allow(dead_code, reason = "shared with the main benchmark, which uses the rest")]
mod process;
#[path = "../samples.rs"]
#[allow(dead_code, reason = "shared with the main benchmark, which uses the rest")]
mod samples;

use std::{num::NonZeroU32, path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{Address, ContractId, lake::EXTRACTOR_VERSION};
use ledgerproof_ingest::{ClickHouseLake, Workers, lake::LakeStore};
use ledgerproof_services::http;
use serde::Serialize;
use serde_json::{Value, json};

use self::process::Run;

const TARGET_MS: f64 = 50.0;

/// The dense ledgers of the corpus, which are repeated to make the chain.
const FIRST: u32 = 63_092_982;
const CYCLE: u32 = 20;
const LEDGERS: u32 = 10 * CYCLE;
const WARM_UPS: u32 = 5;

#[derive(Parser)]
struct Args {
    /// A folder with ledgers/pubnet
    #[arg(long, value_name = "DIR", env = "LEDGERPROOF_CORPUS")]
    corpus: PathBuf,
    /// The synthetic ledgers that make the lake long
    #[arg(long, default_value_t = 6_000_000, value_parser = clap::value_parser!(u32).range(1..60_000_000))]
    history: u32,
    /// How many calls of each kind are timed
    #[arg(long, default_value = "100")]
    calls: NonZeroU32,
    #[arg(long)]
    json: bool,
}

/// A contract, and how many ledgers have the first page of its events.
struct Case {
    contract: ContractId,
    ledgers_read: usize,
    /// Calls start at each of this many ledgers in turn.
    starts: u32,
}

#[derive(Serialize)]
struct Measured {
    lake_ledgers: u32,
    ledgers_read: usize,
    p50_ms: f64,
    p95_ms: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(metered) = process::act_as_meter() {
        return metered;
    }
    let args = Args::parse();
    let stores = TestStores::new();
    let folder = tempfile::tempdir()?;
    let urls = format!("--lake {} --served {}", stores.lake_url(), stores.served_url());
    let run = |words: &str| anyhow::Ok(Run::new(folder.path(), words)?.words(&urls));
    let last = FIRST + CYCLE - 1;
    let repeat = format!("fixture generate --from {FIRST} --to {last} --ledgers {LEDGERS}");
    let pubnet = args.corpus.join("ledgers/pubnet").canonicalize().context("no ledgers/pubnet")?;
    run(&repeat)?.words("--out chain --repeat").arg(pubnet).measure().await?;
    run("ingest chain --source sdex")?.measure().await?;

    let lake = ClickHouseLake::new(&stores.lake_url(), Workers::default())?;
    let cases = cases(&lake).await?;
    let mut results = Vec::new();
    for history in [0, args.history] {
        add_history(&lake, history, &cases).await?;
        let (_server, url) = run("serve --listen 127.0.0.1:0")?.serve().await?;
        for case in &cases {
            let [p50_ms, p95_ms] = time(&format!("{url}/rpc"), case, args.calls.get()).await?;
            let ledgers_read = case.ledgers_read;
            results.push(Measured {
                lake_ledgers: LEDGERS + history,
                ledgers_read,
                p50_ms,
                p95_ms,
            });
        }
    }
    if args.json {
        println!("{}", json!({ "cases": results }));
        return Ok(());
    }
    for Measured { lake_ledgers, ledgers_read, p50_ms, p95_ms } in results {
        let verdict = if p95_ms < TARGET_MS { "met" } else { "MISSED" };
        println!(
            "lake of {lake_ledgers:8} ledgers, events in {ledgers_read:2}  p50 {p50_ms:5.1} ms  \
             p95 {p95_ms:5.1} ms  under {TARGET_MS} ms: {verdict}"
        );
    }
    Ok(())
}

/// A contract with no events, one that fills a page from any ledger, and one that acts once a cycle.
async fn cases(lake: &ClickHouseLake) -> Result<[Case; 3]> {
    let connection = lake.connection().await?;
    let pick = async |order: &str| {
        let sql = format!(
            "SELECT assumeNotNull(contract) AS it FROM contract_events GROUP BY it \
             ORDER BY count() {order}, it LIMIT 1"
        );
        let found = connection.fetch::<String>(&sql).await?.pop();
        anyhow::Ok(found.context("no events")?.parse()?)
    };
    Ok([
        Case { contract: ContractId([0; 32]), ledgers_read: 0, starts: LEDGERS },
        Case { contract: pick("DESC").await?, ledgers_read: 1, starts: LEDGERS },
        Case { contract: pick("ASC").await?, ledgers_read: 10, starts: 1 },
    ])
}

/// Linked headers before the real ledgers, each indexed under every case's contract. They stop one
/// short of the real ones, so that the advertised run has true headers at both ends.
async fn add_history(lake: &ClickHouseLake, ledgers: u32, cases: &[Case]) -> Result<()> {
    if ledgers == 0 {
        return Ok(());
    }
    let first = FIRST - 1 - ledgers;
    let numbers = format!("numbers({first}, {ledgers})");
    let prefixes: Vec<_> = cases.iter().map(|it| Address::from(it.contract).prefix()).collect();
    let connection = lake.connection().await?;
    for sql in [
        format!(
            "INSERT INTO ledgers (ledger, hash, previous_hash, extractor_version) SELECT number, \
             SHA256(toString(number)), SHA256(toString(number - 1)), {EXTRACTOR_VERSION} FROM {numbers}"
        ),
        format!(
            "INSERT INTO index_mentions SELECT prefix, number, 2 FROM {numbers} \
             ARRAY JOIN {prefixes:?} AS prefix"
        ),
        format!("INSERT INTO index_ranges SELECT 'index', {first}, {}", FIRST - 2),
        "OPTIMIZE TABLE index_mentions".to_owned(),
    ] {
        connection.execute(&sql).await?;
    }
    // As a writer would have, while writing them.
    Ok(lake.note_runs().await?)
}

/// The median and the p95 of one client's calls. A page from other ledgers than expected is an error.
async fn time(url: &str, case: &Case, calls: u32) -> Result<[f64; 2]> {
    let client = http::client(&url.parse()?).build()?;
    let mut millis = Vec::new();
    for call in 0..WARM_UPS + calls {
        let ledger = FIRST + call * 7 % case.starts;
        let params = json!({"startLedger": ledger, "filters": [{"contractIds": [case.contract]}]});
        let request =
            json!({"jsonrpc": "2.0", "id": call, "method": "getEvents", "params": params});
        let start = Instant::now();
        let body = client.post(url).json(&request).send().await?.bytes().await?;
        millis.push(start.elapsed().as_secs_f64() * 1e3);
        let reply: Value = serde_json::from_slice(&body)?;
        let events = reply["result"]["events"].as_array().with_context(|| reply.to_string())?;
        let ledgers = events.chunk_by(|a, b| a["ledger"] == b["ledger"]).count();
        ensure!(ledgers == case.ledgers_read, "{params} gave events of {ledgers} ledgers");
    }
    millis.drain(..WARM_UPS as usize);
    millis.sort_by(f64::total_cmp);
    Ok([50, 95].map(|percent| millis[(millis.len() * percent).div_ceil(100) - 1]))
}
