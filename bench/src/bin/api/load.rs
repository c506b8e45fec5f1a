//! Fills an empty served tier with trades that are spread as pubnet's are.

use anyhow::{Context, Result, ensure};
use ledgerproof_core::{Address, ContractId, LedgerRange, LedgerSeq, Network};
use ledgerproof_ingest::{PostgresServed, served::ServedStore};
use ledgerproof_services::Postgres;
use sqlx::Executor;

use super::store::{LEDGERS, declare_indexed, ends, strkeys};

const TRADES_PER_LEDGER: u32 = 70;
/// The trades lie on both sides of this ledger, and so in two partitions.
const MIDDLE_LEDGER: u32 = 60_000_000;
const LEDGERS_PER_STATEMENT: u32 = 2_000;

/// Loads about this many trades, unless the database has some already. Gives their ledgers.
pub(crate) async fn load(url: &str, trades: u32) -> Result<LedgerRange> {
    let postgres = Postgres::new(url)?;
    let pool = postgres.pool().await?;
    let ledgers = trades.div_ceil(TRADES_PER_LEDGER).clamp(2, MIDDLE_LEDGER);
    let first = MIDDLE_LEDGER - ledgers / 2;
    let range = LedgerRange::new(LedgerSeq(first), LedgerSeq(first + ledgers - 1));
    let range = range.context("no ledgers")?;
    let network = Network::from_passphrase(&format!("benchmark of {range}"));

    let stored = sqlx::query_as("SELECT network, EXISTS (SELECT FROM ledgers) FROM facts");
    let (stored, has_ledgers): (Option<String>, bool) = stored.fetch_one(pool).await?;
    if stored.as_deref() == Some(network.passphrase()) {
        return Ok(range);
    }
    ensure!(stored.is_none() && !has_ledgers, "the database is in use: name a new one");

    PostgresServed::new(postgres.clone()).prepare(range).await?;
    let contract = |key| Address::Contract(ContractId(key));
    let assets = strkeys("asset", 5_000, contract);
    let accounts = strkeys("account", 100_000, Address::Account);
    let pools = strkeys("pool", 500, contract);
    let mut connection = pool.acquire().await?;
    connection.execute("SELECT setseed(0.5)").await?;
    for [first, last] in range.chunks(LEDGERS_PER_STATEMENT).map(ends) {
        sqlx::query(LEDGERS).bind(first).bind(last).execute(&mut *connection).await?;
        let insert = sqlx::query(include_str!("trades.sql")).bind(first).bind(last);
        let insert = insert.bind(i64::from(TRADES_PER_LEDGER)).bind(&assets).bind(&accounts);
        insert.bind(&pools).execute(&mut *connection).await?;
    }
    declare_indexed(&mut connection, &network, range).await?;
    Ok(range)
}
