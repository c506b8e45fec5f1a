//! The I/O half. Each exchange has a socket, a writer and a refiller, which share only a queue and
//! the store; each venue stands alone.

mod client;
mod follow;
mod problems;
mod rates;
mod refiller;
mod saved;
mod settings;
mod socket;
mod status;
mod store;

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use ledgerproof_services::Postgres;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::{client::VenueClient, follow::VenueFollower, problems::PairProblems, store::VenueStore};
pub use self::{
    saved::{Decoded, decode},
    settings::ExchangeSettings,
    status::{ExchangeStatus, KnownGap, MarketStatus, status},
};
use crate::{Error, Pair};

type Result<T> = std::result::Result<T, Error>;

/// Some venues, and the served tier that their rows go to.
pub struct ExchangeFeed {
    venues: Vec<VenueFeed>,
}

/// One venue's client, store and state.
struct VenueFeed {
    /// None for the ECB.
    pairs: Vec<Pair>,
    client: VenueClient,
    store: VenueStore,
    problems: Mutex<PairProblems>,
    rest_has_answered: AtomicBool,
}

impl ExchangeFeed {
    /// Nothing connects until it is used.
    pub fn new(postgres: &Postgres, settings: &ExchangeSettings) -> Result<Self> {
        let feed = |(venue, pairs)| {
            let client = VenueClient::new(venue, settings)?;
            let store = VenueStore::new(postgres, venue);
            Ok(VenueFeed {
                pairs,
                client,
                store,
                problems: Mutex::default(),
                rest_has_answered: AtomicBool::default(),
            })
        };
        Ok(Self { venues: settings.markets()?.into_iter().map(feed).collect::<Result<_>>()? })
    }

    /// Stores trades as they happen and fills every gap, until it is stopped or every venue refuses
    /// all its markets from the start. It outlasts any outage of a venue or of the store.
    pub async fn follow(&self, stop: &CancellationToken) -> Result<()> {
        let stop = &stop.child_token();
        let refusing = AtomicUsize::new(0);
        let follow = async |feed: &VenueFeed| loop {
            let followed = match feed.client.venue.dialect() {
                Some(dialect) => VenueFollower::new(feed, dialect).run(stop).await,
                None => stop.run_until_cancelled(feed.follow_rates()).await.unwrap_or(Ok(())),
            };
            match followed {
                Err(error @ Error::Refused { .. })
                    if refusing.fetch_add(1, Relaxed) + 1 < self.venues.len() =>
                {
                    tracing::error!("{error}; the other venues go on");
                    let pause = sleep(feed.client.longest_wait());
                    if stop.run_until_cancelled(pause).await.is_none() {
                        return Ok(());
                    }
                    refusing.fetch_sub(1, Relaxed);
                }
                ended => {
                    stop.cancel();
                    return ended;
                }
            }
        };
        join_all(self.venues.iter().map(follow)).await.into_iter().collect()
    }

    /// Fetches whatever is not stored from `since` to the present, also what was given up before.
    /// Returns each market's failure, if it had one: the others finish regardless.
    pub async fn backfill(&self, since: ledgerproof_core::Timestamp) -> Result<Vec<Error>> {
        let since = whole_second(Timestamp::from_millisecond(since.millis()).unwrap_or_default());
        try_join_all(self.venues.iter().map(|feed| feed.store.reopen(&feed.pairs, since))).await?;
        let backfill = async |feed: &VenueFeed| match feed.client.venue.dialect() {
            Some(dialect) => feed.backfill(dialect).await,
            None => feed.backfill_rates(since).await.map(|()| Vec::new()),
        };
        let outcomes = join_all(self.venues.iter().map(backfill)).await;
        Ok(outcomes.into_iter().flat_map(|it| it.unwrap_or_else(|error| vec![error])).collect())
    }

    /// Whether a market is one of this feed's.
    pub fn has(&self, market: &MarketStatus) -> bool {
        let is_its = |feed: &VenueFeed| {
            feed.client.venue.name() == market.venue
                && store::names(&feed.pairs).contains(&market.pair)
        };
        self.venues.iter().any(is_its)
    }
}

/// Some venues give times no finer.
fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
