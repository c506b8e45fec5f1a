//! The same questions, put to a store of 40 ledgers and to one of six million.

use std::time::{Duration, Instant};

use anyhow::Result;
use ledgerproof_services::http;
use tokio::process::Child;

use crate::{
    buckets::{FIRST, Folder, first_ledgers},
    samples::{Quantity as Q, Samples},
    stores::Stores,
};

const REAL: u32 = 40;
const SYNTHETIC: u32 = 6_000_000 - REAL;
/// The newest of them have an entry each in the log, as after 58 days of following.
const FOLLOWED: u32 = 1_000_000;
/// The others have one for each window of a backfill.
const WINDOW: u32 = 32;
const TRIES: usize = 9;
/// The server keeps a status for a second.
const CACHE_EXPIRY: Duration = Duration::from_millis(1_050);

pub(crate) async fn measure(servers: &Stores, chain: &Folder, samples: &mut Samples) -> Result<()> {
    let both = [servers.with_database("short"), servers.with_database("long")];
    let [short, long] = &both;
    let ingest = async |stores: &Stores| {
        stores.run("ingest")?.arg(&chain.0).words(&first_ledgers(REAL)).measure().await
    };
    for stores in &both {
        stores.reset().await?;
        ingest(stores).await?;
        stores.run("verify")?.measure().await?;
    }
    add_history(long).await?;
    // A writer sums up what it finds, as it would have while writing it.
    ingest(long).await?;
    long.await_merges().await?;

    let last = FIRST + REAL - 1;
    let verify = format!("verify --from {last} --to {last}");
    let commands = [
        ("status", [Q::ShortStatusMs, Q::LongStatusMs]),
        (&verify, [Q::ShortVerifyMs, Q::LongVerifyMs]),
    ];
    let served = [serve(short).await?, serve(long).await?];
    let client = http::client(&"http://127.0.0.1".parse()?).build()?;
    for _ in 0..TRIES {
        for ((_, url), quantity) in served.iter().zip([Q::ShortCoverageMs, Q::LongCoverageMs]) {
            let start = Instant::now();
            client.get(url).send().await?.error_for_status()?.bytes().await?;
            samples.add(quantity, start.elapsed().as_secs_f64() * 1e3);
        }
        tokio::time::sleep(CACHE_EXPIRY).await;
    }
    for (command, quantities) in commands {
        for (stores, quantity) in both.iter().zip(quantities).cycle().take(2 * TRIES) {
            samples.add(quantity, stores.run(command)?.measure().await?.seconds * 1e3);
        }
    }
    Ok(())
}

/// Linked headers, coverage and log entries, for the ledgers before the real ones.
async fn add_history(stores: &Stores) -> Result<()> {
    let first = FIRST - SYNTHETIC;
    let heads = format!(
        "INSERT INTO ledgers (ledger, hash, previous_hash, extractor_version) \
         WITH (SELECT (previous_hash, extractor_version) FROM ledgers WHERE ledger = {FIRST}) AS next \
         SELECT number, if(number + 1 = {FIRST}, next.1, SHA256(toString(number))), \
             SHA256(toString(number - 1)), next.2 \
         FROM numbers({first}, {SYNTHETIC})"
    );
    let requested = format!("INSERT INTO requested_ranges SELECT {first}, {FIRST}");
    let indexed = format!("INSERT INTO index_ranges SELECT 'all', {first}, {FIRST}");
    for sql in [heads, requested, indexed] {
        stores.clickhouse().query(&sql).execute().await?;
    }
    let sql = "WITH widened AS (UPDATE coverage SET first_ledger = $1 RETURNING source), \
            windows AS (SELECT n, least(n + $4, $2) - 1 FROM generate_series($1, $2 - 1, $4) n \
                UNION ALL SELECT n, n FROM generate_series($2, $3 - 1) n) \
        INSERT INTO changes (first_ledger, last_ledger, sources, replaced, covered) \
        SELECT *, ARRAY(SELECT source FROM widened), '{}', true FROM windows";
    let numbers = [first, FIRST - FOLLOWED, FIRST, WINDOW].map(i64::from);
    let query = numbers.into_iter().fold(sqlx::query(sql), sqlx::query::Query::bind);
    let mut postgres = stores.postgres().await?;
    query.execute(&mut postgres).await?;
    sqlx::raw_sql("VACUUM ANALYZE").execute(&mut postgres).await?;
    Ok(())
}

/// The server, and the address of its `/v1/coverage`.
async fn serve(stores: &Stores) -> Result<(Child, String)> {
    let (server, url) = stores.run("serve --listen 127.0.0.1:0")?.serve().await?;
    Ok((server, format!("{url}/v1/coverage")))
}
