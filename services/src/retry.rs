//! The one retry policy: waits that double, with jitter, for errors that may pass.

use std::{
    error::Error,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use tokio::time::Instant;

use crate::describe;

/// A shorter delay is not logged.
const NOTICEABLE: Duration = Duration::from_secs(1);
/// Many requests to one server fail together, and one line says as much as all of them.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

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
        self.run_logging(attempt, || true).await
    }

    async fn run_logging<T, E, F>(
        &self,
        attempt: impl FnMut() -> F,
        may_log: impl Fn() -> bool,
    ) -> Result<T, E>
    where
        E: Transient + Error + 'static,
        F: Future<Output = Result<T, E>>,
    {
        let began = Instant::now();
        let mut first_failure = None;
        let within_patience = |error: &E, wait: Option<Duration>| {
            let wait = wait?.max(error.retry_after().unwrap_or_default());
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            self.patience.is_none_or(|it| waited.saturating_add(wait) <= it).then_some(wait)
        };
        (attempt.retry(self.waits()).when(E::is_transient).adjust(within_patience))
            .notify(|error, wait| {
                if began.elapsed().saturating_add(wait) >= NOTICEABLE && may_log() {
                    let seconds = wait.as_secs().max(1);
                    tracing::warn!("{}; waiting {seconds} s to try again", describe(error));
                }
            })
            .await
    }
}

/// How one attempt at a request failed.
#[derive(Debug)]
pub enum Failure<E> {
    /// No connection was made.
    Connect(E),
    /// The server is busy or slow, and may have said how long to wait.
    Transient(E, Option<Duration>),
    Permanent(E),
}

#[derive(Debug, thiserror::Error)]
#[error("{}", describe(.error))]
struct Retried<E: Error + 'static> {
    error: E,
    retry_after: Option<Duration>,
}

impl<E: Error> Transient for Retried<E> {
    fn is_transient(&self) -> bool {
        true
    }

    fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

/// Applies a [`Retry`] to all the requests to one server.
///
/// A failure to connect is retried only if an earlier request got through. Before that, the likely
/// cause is a wrong address, which the user should hear of at once.
#[derive(Debug)]
pub struct Retrier {
    retry: Retry,
    has_connected: AtomicBool,
    logged_at: Mutex<Option<Instant>>,
}

impl Retrier {
    pub fn new(retry: Retry) -> Self {
        Self { retry, has_connected: AtomicBool::new(false), logged_at: Mutex::default() }
    }

    pub async fn run<T, E, F>(&self, attempt: impl Fn() -> F) -> Result<T, E>
    where
        E: Error + 'static,
        F: Future<Output = Result<T, Failure<E>>>,
    {
        // The inner result is final. Boxing keeps a large request out of every caller's future.
        let attempt = || async {
            let outcome = Box::pin(attempt()).await;
            if !matches!(outcome, Err(Failure::Connect(_))) {
                self.has_connected.store(true, Relaxed);
            }
            match outcome {
                Ok(value) => Ok(Ok(value)),
                Err(Failure::Transient(error, retry_after)) => Err(Retried { error, retry_after }),
                Err(Failure::Connect(error)) if self.has_connected.load(Relaxed) => {
                    Err(Retried { error, retry_after: None })
                }
                Err(Failure::Connect(error) | Failure::Permanent(error)) => Ok(Err(error)),
            }
        };
        self.retry.run_logging(attempt, || self.may_log()).await.map_err(|last| last.error)?
    }

    fn may_log(&self) -> bool {
        let mut logged_at = self.logged_at.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL);
        if is_due {
            *logged_at = Some(Instant::now());
        }
        is_due
    }
}
