//! The latency of `/v1/trades`, on the real server over a large served tier.

mod load;

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader},
    process::{Child, Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::Parser;
use futures::future::try_join_all;
use ledgerproof_containers::{Service, Stack};
use ledgerproof_core::LedgerRange;
use ledgerproof_services::http;
use serde::Serialize;
use serde_json::Value;

const TARGET_P95: Duration = Duration::from_millis(20);
/// Filters take their values from the trades of this many ledgers, spread over the range.
const SAMPLED_LEDGERS: u64 = 200;

/// Each filter's parameters, and the column of a sampled trade that gives each its value.
const FILTERS: &[&[(&str, &str)]] = &[
    &[],
    &[("source", "source")],
    &[("asset", "sold_asset")],
    &[("sold_asset", "sold_asset")],
    &[("bought_asset", "bought_asset")],
    &[("account", "taker")],
    &[("taker", "taker")],
    &[("maker", "maker")],
    &[("contract", "contract")],
    &[("tx_hash", "tx_hash")],
    &[("ledger", "ledger")],
    &[("from", "ledger")],
    &[("since", "closed_at")],
];

#[derive(Parser)]
struct Args {
    /// A new database, or one that an earlier run loaded [default: a throwaway local server]
    #[arg(long, value_name = "URL")]
    served: Option<String>,
    #[arg(long, default_value_t = 5_000_000)]
    trades: u32,
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    clients: u16,
    /// For each client, in each case
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    requests: u16,
    /// Rows on a page
    #[arg(long, default_value_t = 100)]
    limit: u32,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Measured {
    filter: String,
    page: &'static str,
    p50_ms: f64,
    p95_ms: f64,
    p99_ms: f64,
    requests_per_second: f64,
    meets_target: bool,
}

struct Server {
    process: Child,
    http: reqwest::Client,
    trades_url: String,
}

/// A stack that goes when this does.
struct Throwaway(tempfile::TempDir);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let stack = Throwaway(tempfile::tempdir()?);
    let url = match &args.served {
        Some(url) => url.clone(),
        None => Stack::at(stack.0.path()).up(&[Service::Served])?.served.context("no server")?,
    };
    eprintln!("loading {} trades", args.trades);
    let ledgers = load::load(&url, args.trades).await?;
    let server = Server::start(&url)?;
    let sample = server.sample(ledgers).await?;

    let mut results = Vec::new();
    for filter in FILTERS {
        let (first, deep) = server.queries(filter, &sample, args.limit).await?;
        for (page, queries) in [("first", first), ("deep", deep)] {
            let name = filter.first().map_or("none", |(name, _)| name);
            anyhow::ensure!(!queries.is_empty(), "too few trades for a {page} page by {name}");
            let (times, elapsed) = server.measure(&queries, &args).await?;
            results.push(Measured::new(name, page, times, elapsed));
        }
    }
    print(&args, &results)?;
    Ok(ExitCode::from(u8::from(!results.iter().all(|it| it.meets_target))))
}

impl Server {
    fn start(served: &str) -> Result<Self> {
        let http = http::client(&"http://127.0.0.1".parse()?).build()?;
        let process = Command::new(std::env::current_exe()?.with_file_name("ledgerproof"))
            .args(["serve", "--lake", "none", "--listen", "127.0.0.1:0"])
            .env_clear()
            .env("LEDGERPROOF_SERVED", served)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut started = Self { process, http, trades_url: String::new() };
        let mut log = BufReader::new(started.process.stderr.take().context("no log")?);
        let mut line = String::new();
        log.read_line(&mut line)?;
        let (_, url) = line.trim().split_once("serving on ").with_context(|| line.clone())?;
        started.trades_url = format!("{url}/v1/trades?");
        std::thread::spawn(move || io::copy(&mut log, &mut io::stderr()));
        Ok(started)
    }

    async fn get(&self, query: &str) -> Result<reqwest::Response> {
        Ok(self.http.get(format!("{}{query}", self.trades_url)).send().await?.error_for_status()?)
    }

    /// Of each sampled ledger, the first trade of each source. Busy values so come up often, and
    /// rare ones too.
    async fn sample(&self, ledgers: LedgerRange) -> Result<Vec<Value>> {
        let step = usize::try_from(ledgers.len().div_ceil(SAMPLED_LEDGERS))?;
        let mut sample = Vec::new();
        for ledger in ledgers.ledgers().step_by(step) {
            let page: Value = self.get(&format!("ledger={ledger}")).await?.json().await?;
            let mut sources = BTreeSet::new();
            let trades = page["data"].as_array().into_iter().flatten();
            sample.extend(trades.filter(|it| sources.insert(it["source"].to_string())).cloned());
        }
        Ok(sample)
    }

    /// For each sampled trade: the filter's newest page, and the page that begins at that trade.
    async fn queries(
        &self,
        filter: &[(&str, &str)],
        sample: &[Value],
        limit: u32,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let mut first = Vec::new();
        let mut deep = Vec::new();
        for trade in sample.iter().filter(|it| filter.iter().all(|(_, of)| !it[of].is_null())) {
            let param =
                |(name, of): &(&str, &str)| format!("{name}={}", trade[of]).replace('"', "");
            let query: Vec<_> = filter.iter().map(param).chain(["order=desc".into()]).collect();
            let query = query.join("&");
            let there = self.get(&format!("{query}&limit=1&to={}", trade["ledger"])).await?;
            if let Some(cursor) = there.json::<Value>().await?["next"].as_str() {
                deep.push(format!("{query}&limit={limit}&cursor={cursor}"));
            }
            first.push(format!("{query}&limit={limit}"));
        }
        Ok((first, deep))
    }

    /// Each client sends its next request as soon as it has read the last reply.
    async fn measure(&self, queries: &[String], args: &Args) -> Result<(Vec<Duration>, Duration)> {
        let client = async |index: u16, requests: u16| {
            let own = queries.iter().cycle().skip(usize::from(index) * usize::from(args.requests));
            let mut times = Vec::new();
            for query in own.take(requests.into()) {
                let start = Instant::now();
                self.get(query).await?.bytes().await?;
                times.push(start.elapsed());
            }
            anyhow::Ok(times)
        };
        let all = |requests| try_join_all((0..args.clients).map(move |it| client(it, requests)));
        // Opens the connections, and prepares the statement on each.
        all(3).await?;
        let start = Instant::now();
        let times = all(args.requests).await?;
        Ok((times.concat(), start.elapsed()))
    }
}

impl Measured {
    fn new(filter: &str, page: &'static str, mut times: Vec<Duration>, elapsed: Duration) -> Self {
        times.sort();
        let percentile = |rank: usize| times[(times.len() * rank).div_ceil(100) - 1];
        let millis = |rank| percentile(rank).as_secs_f64() * 1e3;
        let requests = f64::from(u32::try_from(times.len()).unwrap_or(u32::MAX));
        Self {
            filter: filter.to_owned(),
            page,
            p50_ms: millis(50),
            p95_ms: millis(95),
            p99_ms: millis(99),
            requests_per_second: requests / elapsed.as_secs_f64(),
            meets_target: percentile(95) < TARGET_P95,
        }
    }
}

fn print(args: &Args, results: &[Measured]) -> Result<()> {
    let Args { trades, clients, limit, .. } = args;
    if args.json {
        let report = serde_json::json!({"trades": trades, "clients": clients, "limit": limit, "cases": results});
        println!("{}", serde_json::to_string_pretty(&report)?);
        return Ok(());
    }
    println!("{trades} trades, {clients} clients, {limit} rows a page");
    println!("filter        page   p50 ms  p95 ms  p99 ms  requests/s");
    for it in results {
        let Measured { filter, page, p50_ms, p95_ms, p99_ms, requests_per_second: rate, .. } = it;
        let note = if it.meets_target { "" } else { "  over target" };
        println!("{filter:13} {page:5} {p50_ms:7.1} {p95_ms:7.1} {p99_ms:7.1} {rate:11.0}{note}");
    }
    Ok(())
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        _ = Stack::at(self.0.path()).down();
    }
}
