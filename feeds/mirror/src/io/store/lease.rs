//! One writer at a time, on a store without transactions.
//!
//! A writer records its claim and then looks for others, so of two at once at least one sees the
//! other. All expiry is by the server's clock. The claim's epoch leads every version that the
//! writer stamps, so even a write that lands late never outranks a successor's.

use std::{convert::Infallible, time::Duration};

use ledgerproof_core::text::printable;
use ledgerproof_services::Connection;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{LEASE_TABLE, MirrorDatabase, PROGRESS_TABLE};
use crate::{Error, model::names::RAW_TABLE};

/// How often a waiting writer looks whether the holder is alive.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Enough to tell the newest claims: older ones have long expired.
const CLAIMS_READ: usize = 64;
/// The heartbeat number that releases a claim. It outranks any renewal that lands late.
const LAST_BEAT: u64 = u64::MAX;

pub(in crate::io) struct Lease<'a> {
    store: &'a MirrorDatabase,
    holder: String,
    pub(in crate::io) epoch: u32,
    term: Duration,
    /// The last renewal's number, and when it was sent.
    renewed: Mutex<(u64, Instant)>,
}

#[derive(PartialEq)]
struct LeaseClaim {
    holder: String,
    epoch: u32,
    beat: u64,
    is_live: bool,
}

impl MirrorDatabase {
    pub(in crate::io) async fn has_writer(&self) -> Result<bool, Error> {
        Ok(self.claims().await?.iter().any(|claim| claim.is_live))
    }

    async fn claims(&self) -> Result<Vec<LeaseClaim>, Error> {
        let sql = format!(
            "SELECT holder, max(epoch) AS newest, max(beat), \
             toBool(argMax(expires_at, beat) > now64(3)) \
             FROM {} GROUP BY holder ORDER BY newest DESC, holder LIMIT {CLAIMS_READ}",
            self.table(LEASE_TABLE)
        );
        let claim = |(holder, epoch, beat, is_live)| LeaseClaim { holder, epoch, beat, is_live };
        Ok(self.server.fetch(&sql).await?.into_iter().map(claim).collect())
    }

    /// A version starts with its epoch, and must go on rising even if the claims are lost.
    async fn last_written_epoch(&self) -> Result<u32, Error> {
        let [raw, progress] = [RAW_TABLE, PROGRESS_TABLE].map(|it| self.table(it));
        let sql = format!(
            "SELECT toUInt32(bitShiftRight(max(version), 32)) \
             FROM (SELECT version FROM {raw} UNION ALL SELECT version FROM {progress})"
        );
        Ok(self.server.fetch(&sql).await?.pop().unwrap_or(0))
    }

    /// Waits out a dead writer's claim, refuses a living one's, and returns the next epoch.
    async fn wait_until_free(&self) -> Result<u32, Error> {
        let mut watched: Option<LeaseClaim> = None;
        loop {
            let claims = self.claims().await?;
            let last_epoch = match claims.first() {
                Some(newest) => newest.epoch,
                None => self.last_written_epoch().await?,
            };
            let epoch = last_epoch.saturating_add(1);
            let Some(live) = claims.into_iter().find(|claim| claim.is_live) else {
                return Ok(epoch);
            };
            match watched {
                Some(old) if old.holder == live.holder && old.beat != live.beat => {
                    return Err(Error::LeaseHeld(printable(&live.holder)));
                }
                Some(_) => {}
                None => tracing::info!("waiting for the lease of {}", printable(&live.holder)),
            }
            watched = Some(live);
            sleep(POLL_INTERVAL).await;
        }
    }
}

impl<'a> Lease<'a> {
    pub(in crate::io) async fn take(
        store: &'a MirrorDatabase,
        seconds: u32,
    ) -> Result<Self, Error> {
        loop {
            let lease = Self {
                store,
                holder: format!(
                    "process {}, run {:016x}",
                    std::process::id(),
                    rand::random::<u64>()
                ),
                epoch: store.wait_until_free().await?,
                term: Duration::from_secs(seconds.into()),
                renewed: Mutex::new((0, Instant::now())),
            };
            lease.record(0, lease.term).await?;
            let is_rival = |it: &LeaseClaim| {
                it.holder != lease.holder && (it.is_live || it.epoch >= lease.epoch)
            };
            if !store.claims().await?.iter().any(is_rival) {
                return Ok(lease);
            }
            lease.release().await?;
            sleep(POLL_INTERVAL.mul_f64(rand::random())).await;
        }
    }

    /// Renews the lease until it is lost.
    pub(in crate::io) async fn keep(&self) -> Result<Infallible, Error> {
        loop {
            sleep(self.term / 4).await;
            self.ensure().await?;
        }
    }

    /// Renews the lease if needed, so that most of a term is left for the write that follows.
    pub(in crate::io) async fn ensure(&self) -> Result<(), Error> {
        let mut renewed = self.renewed.lock().await;
        let beat = renewed.0 + 1;
        let sent = renewed.1;
        let now = Instant::now();
        if now - sent < self.term / 4 {
            return Ok(());
        }
        self.record(beat, self.term).await?;
        let has_lapsed = sent.elapsed() >= self.term;
        if has_lapsed && self.store.claims().await?.iter().any(|claim| claim.epoch > self.epoch) {
            self.release().await?;
            return Err(Error::LeaseLost);
        }
        *renewed = (beat, now);
        Ok(())
    }

    pub(in crate::io) async fn release(&self) -> Result<(), Error> {
        self.record(LAST_BEAT, Duration::ZERO).await
    }

    async fn record(&self, beat: u64, term: Duration) -> Result<(), Error> {
        let sql = format!(
            "INSERT INTO {} SELECT {}, {}, {beat}, addSeconds(now64(3), {})",
            self.store.table(LEASE_TABLE),
            Connection::literal(&self.holder),
            self.epoch,
            term.as_secs(),
        );
        Ok(self.store.server.execute(&sql).await?)
    }
}
