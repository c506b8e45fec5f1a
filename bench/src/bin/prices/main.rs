//! The latency of `/v1/price` and `/v1/markets`, on the real server over a day of trades and then
//! over ten.

mod load;
#[path = "../api/server.rs"]
mod server;
#[path = "../api/store.rs"]
mod store;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::Serialize;
use serde_json::Value;

use self::{
    load::Store,
    server::{Latency, Server, Throwaway},
};

/// Prices are asked of this many assets, from the busiest to the least traded.
const SAMPLED_ASSETS: usize = 100;
/// As `trades.sql` has it.
const XLM_PRICE: f64 = 0.25;

#[derive(Parser)]
struct Args {
    /// A new database [default: a throwaway local server]
    #[arg(long, value_name = "URL")]
    served: Option<String>,
    /// Measure again with this many days stored
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100))]
    days: u32,
    /// Pubnet has about 76
    #[arg(long, default_value_t = 76, value_parser = clap::value_parser!(u32).range(1..1_000))]
    trades_per_ledger: u32,
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    clients: u16,
    /// For each client, in each case. A case of first requests has a tenth as many, from one client
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=2_000))]
    requests: u16,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Measured {
    days: u32,
    case: &'static str,
    /// Whether each request was the first about its minute, so that nothing was remembered.
    first: bool,
    #[serde(flatten)]
    latency: Latency,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let stack = Throwaway::new()?;
    let url = stack.unless(args.served.as_deref())?;
    eprintln!("loading a day");
    let store = Store::with_one_day(&url, args.trades_per_ledger).await?;
    let mut results = measure(&url, 1, &args).await?;
    if args.days > 1 {
        eprintln!("loading {} days", args.days);
        store.extend_to(args.days).await?;
        results.extend(measure(&url, args.days, &args).await?);
    }

    if args.json {
        println!("{}", serde_json::to_string_pretty(&results)?);
    } else {
        println!("days  case                 request   p50 ms  p95 ms  p99 ms  requests/s");
        for Measured { days, case, first, latency } in &results {
            let request = if *first { "first" } else { "later" };
            let note = if latency.meets_target { "" } else { "  over 20 ms" };
            println!("{days:4}  {case:20} {request:8} {latency}{note}");
        }
    }
    Ok(ExitCode::from(u8::from(!results.iter().all(|it| it.first || it.latency.meets_target))))
}

async fn measure(url: &str, days: u32, args: &Args) -> Result<Vec<Measured>> {
    let server = Server::start(url)?;
    let xlm: Value = server.get("/v1/price?asset=XLM").await?.json().await?;
    let price: f64 =
        xlm["price"].as_str().with_context(|| format!("XLM is not firm: {xlm}"))?.parse()?;
    ensure!((price / XLM_PRICE - 1.0).abs() < 0.001, "XLM is at {price}");
    let end: jiff::Timestamp = xlm["at"].as_str().context("no time")?.parse()?;

    // Squares, because the busy assets are the ones that are asked about. The step mixes them.
    let assets = load::assets();
    let place = |it: usize| {
        2 + (it * 37 % SAMPLED_ASSETS).pow(2) * (assets.len() - 2) / SAMPLED_ASSETS.pow(2)
    };
    let sample = (0..SAMPLED_ASSETS).map(|it| format!("/v1/price?asset={}", assets[place(it)].0));
    let cases = [
        ("price of XLM", vec!["/v1/price?asset=XLM".to_owned()]),
        ("price of 100 assets", sample.collect()),
        ("markets", vec!["/v1/markets?limit=100".to_owned()]),
    ];
    let mut results = Vec::new();
    for (case, paths) in cases {
        let count = args.requests.div_ceil(10);
        let at = |(path, minutes): (&String, u16)| {
            format!("{path}&at={}", end - jiff::SignedDuration::from_mins(minutes.into()))
        };
        let firsts: Vec<_> = paths.iter().cycle().zip(1..=count).map(at).collect();
        let latency = Server::start(url)?.time(&firsts, 1, count).await?;
        results.push(Measured { days, case, first: true, latency });
        server.time(&paths, 1, u16::try_from(paths.len())?).await?;
        let latency = server.measure(&paths, args.clients, args.requests).await?;
        results.push(Measured { days, case, first: false, latency });
    }
    Ok(results)
}
