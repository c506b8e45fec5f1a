//! Fetching the ECB's rates.

use std::time::Duration;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use ledgerproof_services::describe;
use tokio::time::sleep;

use super::{Result, VenueFeed, store::Health, whole_second};
use crate::{Error, model::ecb};

/// The rates change once a day, at about 16:00 in Frankfurt.
const POLL_EVERY: Duration = Duration::from_hours(1);

fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

impl VenueFeed {
    /// Each poll reaches back to the oldest day that is missing, so no outage leaves a gap.
    pub(super) async fn follow_rates(&self) -> Result<()> {
        let since = whole_second(Timestamp::now());
        let poll = async || {
            self.store.register(&[], since).await?;
            let next = self.store.newest_rates().await?.and_then(|day| day.tomorrow().ok());
            let lacking =
                self.store.missing_rates().await?.first().map(|(first, _)| *first).or(next);
            match self.fetch_rates(lacking.unwrap_or(Date::MAX), Date::MIN).await {
                Err(error @ Error::MissingRates { .. }) => tracing::warn!("{error}"),
                other => other?,
            }
            Ok(())
        };
        self.client.retry_forever(poll).await?;
        loop {
            sleep(POLL_EVERY).await;
            self.client
                .retry_forever(async || poll().await.map_err(|it| it.into_outage_if(true)))
                .await?;
        }
    }

    pub(super) async fn backfill_rates(&self, since: Timestamp) -> Result<()> {
        let missing = self.store.missing_rates().await?.first().map(|(first, _)| *first);
        let known = missing.into_iter().chain(self.store.newest_rates().await?);
        let since = known.fold(day_of(since), Date::min);
        self.client.retry_briefly(async || self.fetch_rates(since, since).await).await
    }

    /// Reads a file that reaches back to `lacking`, and stores its rates from `wanted` on.
    async fn fetch_rates(&self, lacking: Date, wanted: Date) -> Result<()> {
        let fetch = async {
            let (xml, _) = self.client.get(ecb::file(lacking, day_of(Timestamp::now()))).await?;
            ecb::rates(&xml).map_err(|cause| Error::Unreadable { venue: self.client.venue, cause })
        };
        let mut rates = match fetch.await {
            Ok(rates) => rates,
            Err(error) => {
                let health = Health { problem: Some(describe(&error)), ..Health::default() };
                self.store.report(&[], &health).await?;
                return Err(error);
            }
        };
        rates.retain(|rate| rate.date >= wanted);
        self.store.write_rates(rates).await?;
        let missing = self.store.missing_rates().await?.pop();
        let missing = missing.map(|(first, last)| Error::MissingRates { first, last });
        let problem = missing.as_ref().map(Error::to_string);
        let health = Health { heard_at: Some(Timestamp::now()), problem, broken_frames: 0 };
        self.store.report(&[], &health).await?;
        missing.map_or(Ok(()), Err)
    }
}
