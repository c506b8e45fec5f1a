//! Fills an empty served tier with a day of trades at planted prices, and then with earlier days.

use anyhow::{Context, Result, ensure};
use ledgerproof_core::{Address, ContractId, LedgerRange, LedgerSeq, Network};
use ledgerproof_fixtures::id;
use ledgerproof_ingest::{PostgresServed, served::ServedStore};
use ledgerproof_services::Postgres;
use sqlx::{AssertSqlSafe, Executor};
use stellar_xdr::Asset;

use crate::store::{LEDGERS, declare_indexed, ends, strkeys};

const ASSETS: u32 = 3_000;
const LEDGERS_PER_DAY: u32 = 17_280;
/// It closes at a midnight, so that a day's candles can be copied whole.
const FIRST: u32 = 60_015_360;
const LEDGERS_PER_STATEMENT: u32 = 2_000;

const MARK: &str = "INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger) \
    SELECT source, least(sold_asset, bought_asset), greatest(sold_asset, bought_asset), \
        date_trunc('minute', closed_at), min(ledger), max(ledger) \
    FROM trades GROUP BY 1, 2, 3, 4 ORDER BY 4";

/// Each copies the rows from ledger `$1` on to `$2` ledgers earlier. Trades keep their ids.
const COPIES: [&str; 2] = [
    "INSERT INTO trades SELECT source, id, ledger - $2, closed_at - $2 * interval '5 seconds', \
        evidence, tx_hash, tx_index, op_index, event_index, sold_asset, sold_amount, bought_asset, \
        bought_amount, taker FROM trades WHERE ledger >= $1",
    "INSERT INTO candles SELECT period, starts_at - $2 * interval '5 seconds', source, base, quote, \
        first_ledger - $2, last_ledger - $2, trades, base_volume, quote_volume, open_base, open_quote, \
        high_base, high_quote, low_base, low_quote, close_base, close_quote, vwap_base, vwap_quote, \
        open_id, close_id FROM candles WHERE first_ledger >= $1",
];

const INDEXES: &str = "SELECT indexrelid::regclass::text, \
        replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ') \
    FROM pg_index WHERE indrelid IN ('trades'::regclass, 'candles'::regclass) AND NOT indisprimary";

pub(crate) struct Store(Postgres);

/// USDC, XLM, and then the others from the busiest.
pub(crate) fn assets() -> Vec<(ContractId, String)> {
    let issued = |code: &str| id::asset(code, &id::account(code));
    let others = (2..ASSETS).map(|number| issued(&format!("A{number}")));
    let all = [issued("USDC"), Asset::Native].into_iter().chain(others);
    all.map(|it| (id::asset_contract(&Network::generated(), &it), id::asset_name(&it))).collect()
}

/// So many days, and the ledger that closes their last minute.
fn ledgers(days: u32) -> Result<LedgerRange> {
    let first = LedgerSeq(FIRST - (days - 1) * LEDGERS_PER_DAY);
    LedgerRange::new(first, LedgerSeq(FIRST + LEDGERS_PER_DAY)).context("no ledgers")
}

impl Store {
    /// The candles are made by the product's own refresh.
    pub(crate) async fn with_one_day(url: &str, trades_per_ledger: u32) -> Result<Self> {
        let postgres = Postgres::new(url)?;
        let mut connection = postgres.pool().await?.acquire().await?;
        let is_used = sqlx::query_scalar(
            "SELECT network IS NOT NULL OR EXISTS (SELECT FROM ledgers) FROM facts",
        );
        let is_used: bool = is_used.fetch_one(&mut *connection).await?;
        ensure!(!is_used, "the database is in use: name a new one");
        let (served, range) = (PostgresServed::new(postgres.clone()), ledgers(1)?);
        served.prepare(range).await?;

        let (keys, names): (Vec<_>, Vec<_>) =
            assets().into_iter().map(|(key, name)| (key.to_string(), name)).unzip();
        let insert = sqlx::query("INSERT INTO assets SELECT * FROM unnest($1, $2)");
        insert.bind(&keys).bind(names).execute(&mut *connection).await?;
        let [first, last] = ends(range);
        sqlx::query(LEDGERS).bind(first).bind(last).execute(&mut *connection).await?;
        let (keys, accounts) =
            (keys.concat().into_bytes(), strkeys("account", 100_000, Address::Account));
        connection.execute("SELECT setseed(0.5)").await?;
        for [from, to] in range.chunks(LEDGERS_PER_STATEMENT).map(ends) {
            let insert = sqlx::query(include_str!("trades.sql")).bind(from).bind(to.min(last - 1));
            let insert = insert.bind(i64::from(trades_per_ledger)).bind(&keys).bind(&accounts);
            insert.execute(&mut *connection).await?;
        }
        connection.execute(MARK).await?;
        connection.execute("ANALYZE").await?;
        served.refresh_rollups().await?;
        declare_indexed(&mut connection, &Network::generated(), range).await?;
        Ok(Self(postgres))
    }

    /// Copies the day to those before it.
    pub(crate) async fn extend_to(&self, days: u32) -> Result<()> {
        let mut connection = self.0.pool().await?.acquire().await?;
        let range = ledgers(days)?;
        PostgresServed::new(self.0.clone()).prepare(range).await?;
        let earlier = sqlx::query(LEDGERS).bind(ends(range)[0]).bind(i64::from(FIRST - 1));
        earlier.execute(&mut *connection).await?;
        // Building an index once is several times faster than adding to it.
        let indexes: Vec<(String, String)> =
            sqlx::query_as(INDEXES).fetch_all(&mut *connection).await?;
        for (name, _) in &indexes {
            connection.execute(AssertSqlSafe(format!("DROP INDEX {name}"))).await?;
        }
        for day in 1..days {
            for copy in COPIES {
                let copy =
                    sqlx::query(copy).bind(i64::from(FIRST)).bind(i64::from(day * LEDGERS_PER_DAY));
                copy.execute(&mut *connection).await?;
            }
        }
        for (_, create) in indexes {
            connection.execute(AssertSqlSafe(create)).await?;
        }
        declare_indexed(&mut connection, &Network::generated(), range).await
    }
}
