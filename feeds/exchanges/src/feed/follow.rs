//! Following one exchange: the socket, the writer, the refiller and the health report side by side.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
    sync::{Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use ledgerproof_services::{Transient, describe};
use tokio::{
    sync::mpsc::{Receiver, channel},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Result, VenueFeed, locked, store::Health, whole_second};
use crate::{
    Error, Pair, Trade,
    model::{Dialect, TradeSpan},
};

/// The trades that are held back while the store is down: hours of a busy XLM market, in 30 MB.
const QUEUED_TRADES: usize = 100_000;
const TRADES_AT_ONCE: usize = 1_000;
/// How long a stopping process waits for the store to take what is queued.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the store is told that the socket is alive, and is searched for gaps.
const ROUND: Duration = Duration::from_secs(2);

pub(super) struct VenueFollower<'a> {
    pub(super) feed: &'a VenueFeed,
    pub(super) dialect: &'static dyn Dialect,
    health: Mutex<Health>,
    /// The pairs that may have trades after their newest stored one, which no later trade shows yet.
    refill_requests: Mutex<BTreeSet<Pair>>,
}

impl<'a> VenueFollower<'a> {
    pub(super) fn new(feed: &'a VenueFeed, dialect: &'static dyn Dialect) -> Self {
        Self { feed, dialect, health: Mutex::default(), refill_requests: Mutex::default() }
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Health)) {
        change(&mut locked(&self.health));
    }

    pub(super) fn request_refill(&self, pairs: impl IntoIterator<Item = Pair>) {
        locked(&self.refill_requests).extend(pairs);
    }

    pub(super) fn request_refill_of_all(&self) {
        self.request_refill(self.feed.pairs.iter().cloned());
    }

    /// On stopping, the socket closes first and the writer then empties the queue. Whatever it
    /// cannot is a gap for the next run, as after a kill.
    pub(super) async fn run(&self, stop: &CancellationToken) -> Result<()> {
        let VenueFeed { pairs, client, store, .. } = self.feed;
        let since = whole_second(Timestamp::now());
        let (sender, queue) = channel(QUEUED_TRADES);
        let register = || client.retry_forever(async || store.register(pairs, since).await);
        let reading = async {
            let upkeep = async {
                register().await?;
                tokio::try_join!(self.refill(), self.report())
            };
            let both = async { tokio::try_join!(self.listen(sender), upkeep).map(drop) };
            stop.run_until_cancelled(Box::pin(both)).await.unwrap_or(Ok(()))
        };
        let writing = async {
            register().await?;
            self.write(queue).await
        };
        let mut writing = Box::pin(writing);
        let read = tokio::select! {
            biased;
            read = Box::pin(reading) => read,
            Err(error) = &mut writing => return Err(error),
        };
        let finish = async {
            writing.await?;
            let Err(error) = &read else { return Ok(()) };
            store
                .report(pairs, &Health { problem: Some(describe(error)), ..Health::default() })
                .await
        };
        let written = timeout(STOP_TIMEOUT, finish).await.unwrap_or_else(|_| {
            let venue = client.venue;
            tracing::warn!("{venue}: stopped without waiting longer for Postgres; the next run asks for any unwritten trades");
            Ok(())
        });
        read.and(written)
    }

    async fn write(&self, mut queue: Receiver<(Trade, TradeSpan)>) -> Result<()> {
        let VenueFeed { client, store, .. } = self.feed;
        let mut taken = Vec::new();
        while queue.recv_many(&mut taken, TRADES_AT_ONCE).await > 0 {
            let mut by_pair = BTreeMap::<Pair, (Vec<_>, Vec<_>)>::new();
            for (trade, span) in taken.drain(..) {
                by_pair.entry(trade.pair.clone()).or_default().extend([(trade, span)]);
            }
            for (pair, (trades, spans)) in &by_pair {
                client.retry_forever(async || store.write(pair, trades, spans).await).await?;
            }
        }
        Ok(())
    }

    fn round(&self) -> Duration {
        ROUND.min(self.feed.client.settings.retry_wait)
    }

    async fn report(&self) -> Result<()> {
        loop {
            let health = locked(&self.health).clone();
            // The writer already logs it if the store is down.
            if self.report_pairs(&health).await.is_ok() {
                self.note(|now| now.broken_frames -= health.broken_frames);
            }
            sleep(self.round()).await;
        }
    }

    async fn report_pairs(&self, venue: &Health) -> Result<()> {
        let VenueFeed { pairs, store, problems, .. } = self.feed;
        let mut healthy = Vec::new();
        for pair in pairs {
            let own = locked(problems).health_of(pair, venue);
            match own {
                Some(health) => store.report(slice::from_ref(pair), &health).await?,
                None => healthy.push(pair.clone()),
            }
        }
        store.report(&healthy, venue).await
    }

    async fn refill(&self) -> Result<()> {
        let feed = self.feed;
        let mut waits = feed.client.waits();
        loop {
            let pairs = locked(&feed.problems).refillable(&feed.pairs);
            let mut tails = std::mem::take(&mut *locked(&self.refill_requests));
            let round = feed.refill_round(self.dialect, &pairs, &mut tails).await;
            self.request_refill(tails);
            let is_stuck = match round {
                Ok(round) => self.record(&pairs, round.failures).map(|()| round.is_stuck)?,
                Err(error) if error.is_transient() => {
                    tracing::warn!("{}; gaps must wait", describe(&error));
                    true
                }
                Err(error) => return Err(error),
            };
            if !is_stuck {
                waits = feed.client.waits();
            }
            sleep(if is_stuck { waits.next().unwrap_or_default() } else { self.round() }).await;
        }
    }

    /// Notes how each pair's turn ended. Fails if REST has refused every pair from the start.
    fn record(&self, pairs: &[Pair], mut failures: BTreeMap<Pair, Error>) -> Result<()> {
        let feed = self.feed;
        let mut problems = locked(&feed.problems);
        for pair in pairs {
            match failures.get(pair) {
                Some(error) => {
                    tracing::warn!("{pair}: {}; gaps must wait", describe(error));
                    problems.failed(pair, error, feed.client.waits());
                }
                None => problems.succeeded(pair),
            }
        }
        let refuses_all = !feed.rest_has_answered.load(Relaxed)
            && feed.pairs.iter().all(|pair| problems.is_refused(pair));
        match failures.pop_first() {
            Some((_, error)) if refuses_all => Err(error),
            _ => Ok(()),
        }
    }
}
