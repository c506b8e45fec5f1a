//! When to look again for ledgers that a bucket lacked.

use std::time::Duration;

use ledgerproof_services::Retry;
use tokio::time::Instant;

/// Each look costs an object store a listing or two, and what is missing may stay so for good.
pub(super) const LONGEST_WAIT: Duration = Duration::from_mins(5);

/// Waits that double for as long as each look finds the same thing lacking.
pub(super) struct Recheck<T> {
    retry: Retry,
    lacking: Option<(T, Instant)>,
    waits: Box<dyn Iterator<Item = Duration> + Send + Sync>,
}

impl<T: PartialEq> Recheck<T> {
    pub(super) fn new(retry: Retry) -> Self {
        let retry = Retry { longest_wait: LONGEST_WAIT, ..retry };
        Self { retry, lacking: None, waits: Box::new(retry.waits()) }
    }

    /// What the last look found lacking, unless it is time to look again.
    pub(super) fn deferred(&self) -> Option<&T> {
        let (lacking, due) = self.lacking.as_ref()?;
        (Instant::now() < *due).then_some(lacking)
    }

    pub(super) fn record(&mut self, lacking: T) {
        if self.lacking.as_ref().is_none_or(|(before, _)| *before != lacking) {
            self.waits = Box::new(self.retry.waits());
        }
        self.lacking = Some((lacking, Instant::now() + self.waits.next().unwrap_or_default()));
    }
}
