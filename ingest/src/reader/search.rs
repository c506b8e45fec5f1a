//! Finding a time in a bucket.

use std::pin::pin;

use futures::{TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq, Timestamp, lake::Link};

use super::{BucketReader, Reading, jobs};
use crate::Error;

impl BucketReader {
    /// The bucket's first ledger that closed at or after a time, by bisection.
    pub async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>, Error> {
        let mut unknown = self.bucket.bounds().await?;
        let mut found = None;
        while let Some(range) = unknown {
            let middle = LedgerSeq(range.first().0.midpoint(range.last().0));
            let upper = range.intersection(LedgerRange::starting_at(middle)).unwrap_or(range);
            unknown = match self.first_link(upper).await? {
                Some(link) if link.closed_at < time => range.after(link.ledger),
                link => {
                    found = link.map(|link| link.ledger).or(found);
                    middle.previous().and_then(|last| LedgerRange::new(range.first(), last))
                }
            };
        }
        Ok(found)
    }

    /// The first ledger in a range that passes its checks. Fetches one object at a time.
    async fn first_link(&self, range: LedgerRange) -> Result<Option<Link>, Error> {
        let mut jobs = pin!(jobs(self.bucket.clone(), &range.into()));
        while let Some(job) = jobs.try_next().await? {
            let mut readings = self.read_jobs(stream::iter([Ok(job)]));
            while let Some(reading) = readings.try_next().await? {
                if let Reading::Checked(checked) = reading {
                    return Ok(Some(checked.ledger.head.link()));
                }
            }
        }
        Ok(None)
    }
}
