//! The I/O half. Each exchange has a socket, a writer and a refiller, which share only a queue and
//! the store; each venue stands alone.

mod client;
mod follow;
mod rates;
mod refiller;
mod saved;
mod settings;
mod socket;
mod standing;
mod store;
mod troubles;

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use ledgerproof_services::Postgres;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::{client::Client, follow::Follower, store::Store, troubles::Troubles};
pub use self::{
    saved::{Decoded, decode},
    settings::Settings,
    standing::{KnownGap, Market, Standing, standing},
};
use crate::{Error, Pair};

type Result<T> = std::result::Result<T, Error>;

/// Some venues, and the served tier that their rows go to.
pub struct Feed {
    venues: Vec<Link>,
}

/// One venue, and the way to the store.
struct Link {
    /// None for the ECB.
    pairs: Vec<Pair>,
    client: Client,
    store: Store,
    troubles: Mutex<Troubles>,
    has_given_a_page: AtomicBool,
}

impl Feed {
    /// Nothing connects until it is used.
    pub fn new(postgres: &Postgres, settings: &Settings) -> Result<Self> {
        let link = |(venue, pairs)| {
            let (client, store) = (Client::new(venue, settings)?, Store::new(postgres, venue));
            Ok(Link {
                pairs,
                client,
                store,
                troubles: Mutex::default(),
                has_given_a_page: AtomicBool::default(),
            })
        };
        Ok(Self { venues: settings.markets()?.into_iter().map(link).collect::<Result<_>>()? })
    }

    /// Stores trades as they happen and fills every gap, until it is stopped or every venue refuses
    /// all its markets from the start. It outlasts any outage of a venue or of the store.
    pub async fn follow(&self, stop: &CancellationToken) -> Result<()> {
        let stop = &stop.child_token();
        let refusing = AtomicUsize::new(0);
        let follow = async |link: &Link| loop {
            let followed = match link.client.venue.dialect() {
                Some(dialect) => Follower::new(link, dialect).run(stop).await,
                None => stop.run_until_cancelled(link.follow_rates()).await.unwrap_or(Ok(())),
            };
            match followed {
                Err(error @ Error::Refused { .. })
                    if refusing.fetch_add(1, Relaxed) + 1 < self.venues.len() =>
                {
                    tracing::error!("{error}; the other venues go on");
                    let pause = sleep(link.client.longest_wait());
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
        try_join_all(self.venues.iter().map(|link| link.store.reopen(&link.pairs, since))).await?;
        let backfill = async |link: &Link| match link.client.venue.dialect() {
            Some(dialect) => link.backfill(dialect).await,
            None => link.backfill_rates(since).await.map(|()| Vec::new()),
        };
        let outcomes = join_all(self.venues.iter().map(backfill)).await;
        Ok(outcomes.into_iter().flat_map(|it| it.unwrap_or_else(|error| vec![error])).collect())
    }

    /// Whether a market is one of this feed's.
    pub fn has(&self, market: &Market) -> bool {
        let is_its = |link: &Link| {
            link.client.venue.name() == market.venue
                && store::names(&link.pairs).contains(&market.pair)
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
