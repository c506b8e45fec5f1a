//! Times the index's lookups at the length of all history, on synthetic ledgers.

use std::{num::NonZeroU32, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{Address, ContractId, Hash, LedgerRange, LedgerSeq, lake::Roles};
use ledgerproof_ingest::{
    ClickHouseLake, Workers,
    lake::{Lake, MentionQuery, Order},
};
use serde::Serialize;
use serde_json::json;

const TARGET_MS: f64 = 30.0;

/// Each insert is one part, so a partition has four, as one does whose merges keep up.
const LEDGERS_PER_PART: u32 = 2_500_000;

/// Each ledger mentions one of this many accounts and one of this many contracts, in turn.
const ACCOUNTS: u32 = 100_003;
const CONTRACTS: u32 = 7;

const PAGE: u32 = 100;

/// Odd, so that multiplying by it spreads numbers over all prefixes and keeps them distinct.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "60000000")]
    ledgers: NonZeroU32,
    /// How many lookups of each kind are timed
    #[arg(long, default_value = "100")]
    lookups: NonZeroU32,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Case {
    name: &'static str,
    p50_ms: f64,
    p95_ms: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let stores = TestStores::new();
    let clickhouse = ClickHouseLake::new(&stores.lake_url(), Workers::default())?;
    let cases = measure(&clickhouse, args.ledgers.get(), args.lookups.get()).await;
    let connection = clickhouse.connection().await?;
    let size = "SELECT count(), sum(bytes_on_disk) FROM system.parts WHERE active \
                AND database = currentDatabase() AND table IN ('index_hashes', 'index_mentions')";
    let (parts, bytes) = connection.fetch::<(u64, u64)>(size).await?.pop().unwrap_or_default();
    for table in ["index_hashes", "index_mentions"] {
        connection.execute(&format!("DROP TABLE {table} SYNC")).await?;
    }
    let cases = cases?;
    if args.json {
        println!(
            "{}",
            json!({ "ledgers": args.ledgers, "parts": parts, "bytes": bytes, "cases": cases })
        );
        return Ok(());
    }
    println!("{} ledgers, in {parts} parts of {} MB", args.ledgers, bytes / 1_000_000);
    for Case { name, p50_ms, p95_ms } in cases {
        let verdict = if p95_ms < TARGET_MS { "met" } else { "MISSED" };
        println!(
            "{name:8}  p50 {p50_ms:5.1} ms  p95 {p95_ms:5.1} ms  under {TARGET_MS} ms: {verdict}"
        );
    }
    Ok(())
}

/// Fills an empty lake, and times each kind of lookup. A wrong answer is an error.
async fn measure(clickhouse: &ClickHouseLake, ledgers: u32, lookups: u32) -> Result<Vec<Case>> {
    fill(clickhouse, ledgers).await?;
    let lake = Lake::new(Arc::new(clickhouse.clone()));
    let hash = async |ledger: u32| {
        let found = lake.ledgers_with_hash(Hash(key(ledger))).await?;
        ensure!(found == [LedgerSeq(ledger)], "the hash of ledger {ledger} gave {found:?}");
        Ok(())
    };
    // The page starts at the ledger, and goes up from one and down from the next.
    let mentions = async |address, roles, period: u32, ledger: u32| {
        let step = period as usize;
        let (order, end, due): (_, _, Vec<_>) = if ledger.is_multiple_of(2) {
            let due = (ledger..ledgers).step_by(step);
            (Order::Ascending, ledgers - 1, due.take(PAGE as usize).map(LedgerSeq).collect())
        } else {
            let due = (0..=ledger).rev().step_by(step);
            (Order::Descending, 0, due.take(PAGE as usize).map(LedgerSeq).collect())
        };
        let range =
            LedgerRange::single(LedgerSeq(ledger)).hull(LedgerRange::single(LedgerSeq(end)));
        let page =
            lake.mentions(MentionQuery { address, roles, range, order, limit: PAGE }).await?;
        ensure!(page.ledgers == due && page.unindexed.is_empty(), "{address} gave {page:?}");
        Ok(())
    };
    let contract = async |ledger: u32| {
        let address = Address::Contract(ContractId(key(ACCOUNTS + ledger % CONTRACTS)));
        mentions(address, Roles::EMITTER, CONTRACTS, ledger).await
    };
    let account = async |ledger: u32| {
        mentions(Address::Account(key(ledger % ACCOUNTS)), Roles::ANY, ACCOUNTS, ledger).await
    };
    Ok(vec![
        time("hash", ledgers, lookups, hash).await?,
        time("contract", ledgers, lookups, contract).await?,
        time("account", ledgers, lookups, account).await?,
    ])
}

/// The hash or address whose prefix [`fill`] makes of a number.
fn key(number: u32) -> [u8; 32] {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&u64::from(number).wrapping_mul(SPREAD).to_be_bytes());
    key
}

async fn fill(clickhouse: &ClickHouseLake, ledgers: u32) -> Result<()> {
    let rows = LEDGERS_PER_PART.to_string();
    let connection = clickhouse.connection().await?.clone();
    let connection =
        connection.with_setting("max_block_size", &rows).with_setting("optimize_on_insert", "0");
    for table in ["index_hashes", "index_mentions"] {
        connection.execute(&format!("SYSTEM STOP MERGES {table}")).await?;
    }
    for first in (0..ledgers).step_by(LEDGERS_PER_PART as usize) {
        let numbers = format!("numbers({first}, {})", LEDGERS_PER_PART.min(ledgers - first));
        let hashes =
            format!("INSERT INTO index_hashes SELECT number * {SPREAD}, number FROM {numbers}");
        let mentions = format!(
            "INSERT INTO index_mentions \
             SELECT if(role = 1, number % {ACCOUNTS}, {ACCOUNTS} + number % {CONTRACTS}) * {SPREAD}, \
             number, role FROM {numbers} ARRAY JOIN [1, 2] AS role \
             SETTINGS min_insert_block_size_rows = {}",
            2 * LEDGERS_PER_PART
        );
        futures::try_join!(connection.execute(&hashes), connection.execute(&mentions))?;
    }
    let indexed = format!("INSERT INTO index_ranges SELECT 'index', 0, {}", ledgers - 1);
    Ok(connection.execute(&indexed).await?)
}

/// Looks up from ledgers all over the range, each once. The first few only warm the caches.
async fn time(
    name: &'static str,
    ledgers: u32,
    lookups: u32,
    lookup: impl AsyncFn(u32) -> Result<()>,
) -> Result<Case> {
    const WARM_UPS: u32 = 5;
    let mut millis = Vec::new();
    for round in 1..=u64::from(WARM_UPS) + u64::from(lookups) {
        let ledger = u32::try_from(round.wrapping_mul(SPREAD) % u64::from(ledgers))?;
        let start = Instant::now();
        lookup(ledger).await?;
        millis.push(start.elapsed().as_secs_f64() * 1_000.0);
    }
    millis.drain(..WARM_UPS as usize);
    millis.sort_by(f64::total_cmp);
    let percentile = |percent: usize| millis[(millis.len() - 1) * percent / 100];
    Ok(Case { name, p50_ms: percentile(50), p95_ms: percentile(95) })
}
