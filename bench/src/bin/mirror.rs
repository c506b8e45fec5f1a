//! Times a backfill against only fetching its pages, and reports its peak memory.
//!
//! The source runs in a child process, so that its rows do not count as the mirror's memory.

#[path = "../../../feeds/mirror/tests/hasura/mod.rs"]
mod hasura;

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::future::try_join_all;
use ledgerproof_containers::testing::TestStores;
use ledgerproof_mirror::{Mirror, MirrorConfig, MirrorCredentials};
use ledgerproof_services::ClickHouse;
use nix::sys::resource::{UsageWho, getrusage};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

/// The mirror's default number of workers, with one chunk for each.
const CHUNKS: u32 = 4;
const CHUNK_BLOCKS: u32 = 5_000_000;
const FIELDS: &[(&str, &str)] = &[
    ("blockNumber", "Int!"),
    ("logIndex", "Int!"),
    ("transactionHash", "String!"),
    ("from", "String!"),
    ("to", "String!"),
    ("operator", "String"),
    ("value", "numeric!"),
];

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1_000_000)]
    rows: u32,
    /// How long the source takes over each request. There is one run for each value
    #[arg(long, value_delimiter = ',', default_value = "0,50,100")]
    latency_ms: Vec<u64>,
    /// A ClickHouse server, in which a database is made and dropped [default: a throwaway one]
    #[arg(long, value_name = "URL")]
    lake: Option<String>,
    #[arg(long)]
    json: bool,
    #[arg(long, hide = true)]
    serve: bool,
}

#[derive(Serialize)]
struct Run {
    latency_ms: u64,
    fetch_rows_per_second: f64,
    mirror_rows_per_second: f64,
    percent_of_fetching: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    if args.serve {
        return serve(args.rows).await;
    }
    let mut source = Command::new(env::current_exe()?)
        .args(["--serve", "--rows", &args.rows.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut orders = source.stdin.take().context("no pipe to the source")?;
    let mut answers =
        BufReader::new(source.stdout.take().context("no pipe from the source")?).lines();
    let lake = args.lake.unwrap_or_else(|| TestStores::new().lake_url());
    let lake = ClickHouse::new(&lake)?;

    let mut runs = Vec::new();
    for latency_ms in args.latency_ms {
        writeln!(orders, "{latency_ms}")?;
        let url = answers.next().context("the source has ended")??;
        let mirroring = mirror(&url, &lake, args.rows).await?.as_secs_f64();
        let fetching = fetch(&url, args.rows).await?.as_secs_f64();
        runs.push(Run {
            latency_ms,
            fetch_rows_per_second: f64::from(args.rows) / fetching,
            mirror_rows_per_second: f64::from(args.rows) / mirroring,
            percent_of_fetching: 100.0 * fetching / mirroring,
        });
    }
    drop(orders);
    source.wait()?;

    let per_mib = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    let peak_mib = getrusage(UsageWho::RUSAGE_SELF)?.max_rss() / per_mib;
    if args.json {
        println!("{}", json!({ "rows": args.rows, "peak_memory_mib": peak_mib, "runs": runs }));
        return Ok(());
    }
    println!("{} rows, at a peak of {peak_mib} MiB", args.rows);
    for run in runs {
        println!(
            "latency {:3} ms: fetching {:7.0} rows/s, mirroring {:7.0} rows/s ({:.0}%)",
            run.latency_ms,
            run.fetch_rows_per_second,
            run.mirror_rows_per_second,
            run.percent_of_fetching
        );
    }
    Ok(())
}

/// Takes a latency from each line of input, and answers with its URL.
async fn serve(rows: u32) -> Result<()> {
    let api = hasura::Hasura::start().await;
    api.world().advance_to((CHUNKS * CHUNK_BLOCKS - 1).into());
    api.world().create("Transfer", FIELDS);
    let hex = |seed: u32| format!("0x{:x}", Sha256::digest(seed.to_le_bytes()));
    for row in 0..rows {
        let block = u64::from(row) * u64::from(CHUNKS * CHUNK_BLOCKS) / u64::from(rows);
        let hash = hex(row);
        let from = hex(row % 9973);
        let to = hex(row % 7919);
        let id = format!("{hash}-{}", row % 200);
        let value = format!("{row}000000000000");
        let row = json!([id, block, row % 200, hash, from[..42], to[..42], null, value]);
        api.world().table("Transfer").put(row);
    }
    for line in io::stdin().lines() {
        api.world().latency = Duration::from_millis(line?.parse()?);
        println!("{}", api.url);
    }
    Ok(())
}

/// A whole `sync` into an empty database.
async fn mirror(url: &str, lake: &ClickHouse, rows: u32) -> Result<Duration> {
    let database = format!("mirror_speed_{:016x}", rand::random::<u64>());
    let fields: Vec<_> = FIELDS.iter().map(|(name, of)| format!("{name} = '{of}'")).collect();
    let file = format!(
        "url = '{url}'\nchain_id = 100\ndatabase = '{database}'\nrequests_per_second = 1000000\n\
         [entities.Transfer]\ntier = 'block_cursor'\ncursor = 'blockNumber'\n\
         fields = {{ id = 'String!', {} }}",
        fields.join(", ")
    );
    let mirror = Mirror::new(
        MirrorConfig::parse(file.as_bytes())?,
        MirrorCredentials::default(),
        lake.clone(),
    )?;
    let began = Instant::now();
    let outcome = mirror.sync(&[]).await?;
    let took = began.elapsed();

    let server = lake.connect().await?;
    let shown: Vec<u64> = server.fetch(&format!("SELECT count() FROM {database}.transfer")).await?;
    server.execute(&format!("DROP DATABASE {database} SYNC")).await?;
    ensure!(outcome.ok() && shown == [u64::from(rows)], "the view has {shown:?} rows\n{outcome}");
    Ok(took)
}

/// The same pages, as many at once, with nothing kept but each page's last id.
async fn fetch(url: &str, rows: u32) -> Result<Duration> {
    #[derive(Deserialize)]
    struct Reply {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        rows: Vec<Row>,
    }
    #[derive(Deserialize)]
    struct Row {
        id: String,
    }

    let client = ledgerproof_services::http::client(&url.parse()?).build()?;
    let fields: Vec<_> = FIELDS.iter().map(|(name, _)| *name).collect();
    let walk = async |chunk: u32| {
        let first = chunk * CHUNK_BLOCKS;
        let mut after = String::new();
        let mut fetched = 0;
        loop {
            let query = format!(
                "{{ rows: Transfer(where: {{ id: {{ _gt: \"{after}\" }}, blockNumber: {{ _gte: {first}, \
                 _lt: {} }} }}, order_by: {{ id: asc }}, limit: 1000) {{ id {} }} }}",
                first + CHUNK_BLOCKS,
                fields.join(" ")
            );
            let reply = client.post(url).json(&json!({ "query": query })).send().await?;
            let mut page = reply.json::<Reply>().await?.data.rows;
            fetched += page.len();
            let Some(last) = page.pop() else { return anyhow::Ok(fetched) };
            after = last.id;
        }
    };
    let began = Instant::now();
    let fetched: usize = try_join_all((0..CHUNKS).map(walk)).await?.into_iter().sum();
    ensure!(fetched == rows as usize, "only {fetched} rows were fetched");
    Ok(began.elapsed())
}
