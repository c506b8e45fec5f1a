//! Candles and latest prices.
//!
//! A write only appends marks, in its own transaction. One refresher at a time takes marks and
//! recomputes what they name from the rows that are there by then, so order never matters. A mark
//! says what its write changed, so that damage to other rows does not spread to a sound rollup.
//!
//! Every trade is either within the ledgers of its minute's candle or within those of a mark. That
//! is how a minute's trades are found by position.

mod audit;
mod candles;
mod marks;
mod prices;
mod prune;
mod refresh;

use ledgerproof_services::Postgres;
use sqlx::{Executor, PgConnection};

pub(super) use self::{
    marks::{mark_deleted, mark_inserted},
    prune::{delete_earlier_days, prune},
    refresh::Backlog,
};

/// The marks that one transaction takes: about an hour of pubnet's.
const BATCH_MARKS: u16 = 20_000;

type Transaction = sqlx::Transaction<'static, sqlx::Postgres>;

/// Waits until this transaction is the only one that may change rollups.
async fn take_turn(connection: &mut PgConnection) -> sqlx::Result<()> {
    let lock = sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(Postgres::lock_key("rollups"));
    lock.execute(&mut *connection).await?;
    // These tables grow from nothing, so a plan that was kept would be one for an empty table.
    let settings = "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off; \
                    SET LOCAL work_mem = '64MB'; SET LOCAL TimeZone = 'UTC'; \
                    SET LOCAL DateStyle = ISO";
    connection.execute(settings).await.map(drop)
}

async fn begin_turn(pool: &sqlx::PgPool) -> sqlx::Result<Transaction> {
    let mut tx = pool.begin_with(Postgres::BEGIN_WRITING).await?;
    take_turn(&mut tx).await?;
    Ok(tx)
}
