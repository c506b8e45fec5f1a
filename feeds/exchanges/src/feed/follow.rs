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

use super::{Link, Result, locked, store::Health, whole_second};
use crate::{
    Error, Pair, Trade,
    model::{Dialect, Span},
};

/// The trades that are held back while the store is down: hours of a busy XLM market, in 30 MB.
const QUEUED_TRADES: usize = 100_000;
const TRADES_AT_ONCE: usize = 1_000;
/// How long a stopping process waits for the store to take what is queued.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the store is told that the socket is alive, and is searched for gaps.
const ROUND: Duration = Duration::from_secs(2);

pub(super) struct Follower<'a> {
    pub(super) link: &'a Link,
    pub(super) dialect: &'static dyn Dialect,
    health: Mutex<Health>,
    /// The pairs that may have trades after their newest stored one, which no later trade shows yet.
    doubted: Mutex<BTreeSet<Pair>>,
}

impl<'a> Follower<'a> {
    pub(super) fn new(link: &'a Link, dialect: &'static dyn Dialect) -> Self {
        Self { link, dialect, health: Mutex::default(), doubted: Mutex::default() }
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Health)) {
        change(&mut locked(&self.health));
    }

    pub(super) fn doubt(&self, pairs: impl IntoIterator<Item = Pair>) {
        locked(&self.doubted).extend(pairs);
    }

    pub(super) fn doubt_all(&self) {
        self.doubt(self.link.pairs.iter().cloned());
    }

    /// On stopping, the socket closes first and the writer then empties the queue. Whatever it
    /// cannot is a gap for the next run, as after a kill.
    pub(super) async fn run(&self, stop: &CancellationToken) -> Result<()> {
        let (Link { pairs, client, store, .. }, since) =
            (self.link, whole_second(Timestamp::now()));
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

    async fn write(&self, mut queue: Receiver<(Trade, Span)>) -> Result<()> {
        let (Link { client, store, .. }, mut taken) = (self.link, Vec::new());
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
        ROUND.min(self.link.client.settings.retry_wait)
    }

    async fn report(&self) -> Result<()> {
        loop {
            let health = locked(&self.health).clone();
            // A store that is down is the writer's to complain of.
            if self.report_pairs(&health).await.is_ok() {
                self.note(|now| now.broken_frames -= health.broken_frames);
            }
            sleep(self.round()).await;
        }
    }

    async fn report_pairs(&self, venue: &Health) -> Result<()> {
        let Link { pairs, store, troubles, .. } = self.link;
        let mut untroubled = Vec::new();
        for pair in pairs {
            let own = locked(troubles).health_of(pair, venue);
            match own {
                Some(health) => store.report(slice::from_ref(pair), &health).await?,
                None => untroubled.push(pair.clone()),
            }
        }
        store.report(&untroubled, venue).await
    }

    async fn refill(&self) -> Result<()> {
        let link = self.link;
        let mut waits = link.client.waits();
        loop {
            let pairs = locked(&link.troubles).refillable(&link.pairs);
            let mut tails = std::mem::take(&mut *locked(&self.doubted));
            let round = link.refill_round(self.dialect, &pairs, &mut tails).await;
            self.doubt(tails);
            let is_stuck = match round {
                Ok(round) => self.record(&pairs, round.failures).map(|()| round.is_stuck)?,
                Err(error) if error.is_transient() => {
                    tracing::warn!("{}; gaps must wait", describe(&error));
                    true
                }
                Err(error) => return Err(error),
            };
            if !is_stuck {
                waits = link.client.waits();
            }
            sleep(if is_stuck { waits.next().unwrap_or_default() } else { self.round() }).await;
        }
    }

    /// Notes how each pair's turn ended. Fails if REST has refused every pair from the start.
    fn record(&self, pairs: &[Pair], mut failures: BTreeMap<Pair, Error>) -> Result<()> {
        let link = self.link;
        let mut troubles = locked(&link.troubles);
        for pair in pairs {
            match failures.get(pair) {
                Some(error) => {
                    tracing::warn!("{pair}: {}; gaps must wait", describe(error));
                    troubles.failed(pair, error, link.client.waits());
                }
                None => troubles.succeeded(pair),
            }
        }
        let refuses_all = !link.has_given_a_page.load(Relaxed)
            && link.pairs.iter().all(|pair| troubles.is_refused(pair));
        match failures.pop_first() {
            Some((_, error)) if refuses_all => Err(error),
            _ => Ok(()),
        }
    }
}
