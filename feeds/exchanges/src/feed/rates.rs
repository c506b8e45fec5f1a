//! Fetching the ECB's rates.

use std::time::Duration;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use ledgerproof_ingest::describe;
use tokio::time::sleep;

use super::{Link, Result, store::Health, whole_second};
use crate::{Error, model::ecb};

/// The rates change once a day, at about 16:00 in Frankfurt.
const POLL_EVERY: Duration = Duration::from_hours(1);

fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

impl Link {
    /// Each poll reaches back to the newest stored day, so no outage leaves a gap.
    pub(super) async fn follow_rates(&self) -> Result<()> {
        let since = whole_second(Timestamp::now());
        let poll = async || {
            self.store.register(&[], since).await?;
            let lacking = self.store.newest_rates().await?.and_then(|day| day.tomorrow().ok());
            self.fetch_rates(lacking.unwrap_or(Date::MAX), Date::MIN).await
        };
        self.client.retry(true, poll).await?;
        loop {
            sleep(POLL_EVERY).await;
            self.client.retry(true, async || poll().await.map_err(|it| it.given(true))).await?;
        }
    }

    pub(super) async fn backfill_rates(&self, since: Timestamp) -> Result<()> {
        let since = self.store.newest_rates().await?.unwrap_or(Date::MAX).min(day_of(since));
        self.client.retry(false, async || self.fetch_rates(since, since).await).await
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
        self.store
            .report(&[], &Health { heard_at: Some(Timestamp::now()), ..Health::default() })
            .await
    }
}
