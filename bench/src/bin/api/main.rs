//! The latency of `/v1/trades`, on the real server over a large served tier.

mod load;
mod server;
mod store;

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use ledgerproof_core::LedgerRange;
use serde::Serialize;
use serde_json::Value;

use self::server::{Latency, Server, Throwaway};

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
    filter: &'static str,
    page: &'static str,
    #[serde(flatten)]
    latency: Latency,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let stack = Throwaway::new()?;
    let url = stack.unless(args.served.as_deref())?;
    eprintln!("loading {} trades", args.trades);
    let ledgers = load::load(&url, args.trades).await?;
    let server = Server::start(&url)?;
    let sample = sample(&server, ledgers).await?;

    let mut results = Vec::new();
    for filter in FILTERS {
        let (first, deep) = queries(&server, filter, &sample, args.limit).await?;
        for (page, queries) in [("first", first), ("deep", deep)] {
            let name = filter.first().map_or("none", |(name, _)| name);
            anyhow::ensure!(!queries.is_empty(), "too few trades for a {page} page by {name}");
            let latency = server.measure(&queries, args.clients, args.requests).await?;
            results.push(Measured { filter: name, page, latency });
        }
    }
    print(&args, &results)?;
    Ok(ExitCode::from(u8::from(!results.iter().all(|it| it.latency.meets_target))))
}

/// Of each sampled ledger, the first trade of each source. Busy values so come up often, and
/// rare ones too.
async fn sample(server: &Server, ledgers: LedgerRange) -> Result<Vec<Value>> {
    let step = usize::try_from(ledgers.len().div_ceil(SAMPLED_LEDGERS))?;
    let mut sample = Vec::new();
    for ledger in ledgers.ledgers().step_by(step) {
        let page: Value = server.get(&format!("/v1/trades?ledger={ledger}")).await?.json().await?;
        let mut sources = BTreeSet::new();
        let trades = page["data"].as_array().into_iter().flatten();
        sample.extend(trades.filter(|it| sources.insert(it["source"].to_string())).cloned());
    }
    Ok(sample)
}

/// For each sampled trade: the filter's newest page, and the page that begins at that trade.
async fn queries(
    server: &Server,
    filter: &[(&str, &str)],
    sample: &[Value],
    limit: u32,
) -> Result<(Vec<String>, Vec<String>)> {
    let mut first = Vec::new();
    let mut deep = Vec::new();
    for trade in sample.iter().filter(|it| filter.iter().all(|(_, of)| !it[of].is_null())) {
        let param = |(name, of): &(&str, &str)| format!("{name}={}", trade[of]).replace('"', "");
        let query: Vec<_> = filter.iter().map(param).chain(["order=desc".into()]).collect();
        let query = query.join("&");
        let there =
            server.get(&format!("/v1/trades?{query}&limit=1&to={}", trade["ledger"])).await?;
        if let Some(cursor) = there.json::<Value>().await?["next"].as_str() {
            deep.push(format!("/v1/trades?{query}&limit={limit}&cursor={cursor}"));
        }
        first.push(format!("/v1/trades?{query}&limit={limit}"));
    }
    Ok((first, deep))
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
    for Measured { filter, page, latency } in results {
        let note = if latency.meets_target { "" } else { "  over target" };
        println!("{filter:13} {page:5} {latency}{note}");
    }
    Ok(())
}
