//! The one retry policy: waits that double, with jitter, for errors that may pass.

use std::{error::Error, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use tokio::time::Instant;

use crate::describe;

/// The rule for which errors are worth another try.
pub trait Transient {
    /// Whether the same request may succeed later, with nothing changed on our side.
    fn is_transient(&self) -> bool;

    /// How long the server asked us to wait.
    fn retry_after(&self) -> Option<Duration> {
        None
    }
}

/// How long to wait between attempts, and when to give up.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub first_wait: Duration,
    /// Jitter may double it.
    pub longest_wait: Duration,
    /// No attempt starts later than this after the first failure. `None` never gives up.
    pub patience: Option<Duration>,
    /// Fixes the jitter, so that a simulation can be replayed.
    pub seed: Option<u64>,
}

impl Default for Retry {
    /// Outlasts a store that is scaling up, or a quota that is counted by the minute.
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(100),
            longest_wait: Duration::from_secs(5),
            patience: Some(Duration::from_mins(2)),
            seed: None,
        }
    }
}

impl Retry {
    /// The waits, without end, for a caller that has a loop of its own.
    pub fn waits(&self) -> impl Iterator<Item = Duration> + Send + Sync + Unpin + use<> {
        let waits = ExponentialBuilder::new()
            .with_min_delay(self.first_wait)
            .with_max_delay(self.longest_wait)
            .without_max_times()
            .with_jitter();
        self.seed.map_or(waits, |seed| waits.with_jitter_seed(seed)).build()
    }

    /// Repeats `attempt` while its error is transient, and logs each wait that a person would notice.
    pub async fn run<T, E, F>(&self, attempt: impl FnMut() -> F) -> Result<T, E>
    where
        E: Transient + Error + 'static,
        F: Future<Output = Result<T, E>>,
    {
        let mut first_failure = None;
        let within_patience = |error: &E, wait: Option<Duration>| {
            let wait = wait?.max(error.retry_after().unwrap_or_default());
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            self.patience.is_none_or(|it| waited.saturating_add(wait) <= it).then_some(wait)
        };
        (attempt.retry(self.waits()).when(E::is_transient).adjust(within_patience))
            .notify(|error, wait| {
                if wait >= Duration::from_secs(1) {
                    tracing::warn!(
                        "{}; waiting {} s to try again",
                        describe(error),
                        wait.as_secs()
                    );
                }
            })
            .await
    }
}
