//! How long a follower takes from an object's appearing to its commit in Postgres.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use ledgerproof_core::layout::Manifest;
use sqlx::PgConnection;
use tokio::sync::mpsc;

use crate::{
    buckets::Folder,
    samples::{Quantity, Samples},
    stores::Stores,
};

/// The fewest that have a 99th percentile, and one that shows when the follower is up.
pub(crate) const LEDGERS: u32 = 101;

/// The wait for the next poll is part of each delay.
const POLL_MS: u32 = 10;

/// Eight times as often as the network closes ledgers today.
const CLOSE_INTERVAL: Duration = Duration::from_millis(600);

const GIVE_UP: Duration = Duration::from_secs(30);

pub(crate) async fn measure(
    stores: &Stores,
    chain: &Folder,
    tip: &Path,
    samples: &mut Samples,
) -> Result<()> {
    let publish = |key: &str| {
        let path = tip.join(key);
        fs::create_dir_all(path.parent().unwrap_or(tip))?;
        fs::hard_link(chain.0.join(key), path)
    };
    let mut ledgers = chain.objects()?.into_iter();
    let (first, key) = ledgers.next().context("no ledgers")?;
    publish(Manifest::KEY)?;
    publish(&key)?;
    let follow = stores.run(&format!("ingest --follow --poll-ms {POLL_MS}"))?;
    let _follower = follow.arg(tip).spawn_with_log()?;
    let mut postgres = stores.postgres().await?;
    await_commit(&mut postgres, first).await?;

    // Ledgers appear on time whatever the follower does, so a stall delays all that it overlaps.
    let (appeared, mut appearances) = mpsc::unbounded_channel();
    let publishing = async move {
        let mut closes = tokio::time::interval(CLOSE_INTERVAL);
        for (ledger, key) in ledgers {
            closes.tick().await;
            appeared.send((ledger, Instant::now()))?;
            publish(&key)?;
        }
        anyhow::Ok(())
    };
    let timing = async {
        while let Some((ledger, appeared_at)) = appearances.recv().await {
            await_commit(&mut postgres, ledger).await?;
            samples.add(Quantity::LiveMs, appeared_at.elapsed().as_secs_f64() * 1e3);
        }
        anyhow::Ok(())
    };
    tokio::try_join!(publishing, timing).map(drop)
}

/// A ledger's link is committed with its rows.
async fn await_commit(postgres: &mut PgConnection, ledger: u32) -> Result<()> {
    let start = Instant::now();
    let link = || sqlx::query("SELECT FROM ledgers WHERE ledger = $1").bind(i64::from(ledger));
    while link().fetch_optional(&mut *postgres).await?.is_none() {
        ensure!(start.elapsed() < GIVE_UP, "the follower never served ledger {ledger}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}
