//! The retry policy, on a paused clock.

use std::{cell::Cell, time::Duration};

use ledgerproof_services::{Retrier, Retry, Transient};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Failure {
    #[error("busy")]
    Busy,
    #[error("come back in {0} s")]
    Quota(u64),
    #[error("forbidden")]
    Forbidden,
}

impl Transient for Failure {
    fn is_transient(&self) -> bool {
        *self != Self::Forbidden
    }

    fn retry_after(&self) -> Option<Duration> {
        let Self::Quota(seconds) = self else { return None };
        Some(Duration::from_secs(*seconds))
    }
}

/// The outcome, attempts and seconds of a call to a service that fails for `seconds`.
async fn call(failure: Failure, seconds: u64) -> (Result<(), Failure>, u32, u64) {
    let start = Instant::now();
    let attempts = Cell::new(0);
    let attempt = || async {
        attempts.set(attempts.get() + 1);
        if start.elapsed().as_secs() < seconds { Err(failure) } else { Ok(()) }
    };
    let outcome = Retry::default().run(attempt).await;
    (outcome, attempts.get(), start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_minute_of_failures_is_outlasted() {
    let (outcome, attempts, seconds) = call(Failure::Busy, 60).await;
    assert_eq!(outcome, Ok(()));
    assert!(attempts < 20 && seconds <= 70, "{attempts} attempts in {seconds} s");
}

#[tokio::test(start_paused = true)]
async fn a_longer_outage_ends_in_its_error() {
    let (outcome, _, seconds) = call(Failure::Busy, 3_600).await;
    assert_eq!(outcome, Err(Failure::Busy));
    assert!((110..=120).contains(&seconds), "{seconds} s");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_not_repeated() {
    assert_eq!(call(Failure::Forbidden, 60).await, (Err(Failure::Forbidden), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_the_server_asks_for_is_kept_unless_it_is_too_long() {
    assert_eq!(call(Failure::Quota(30), 1).await, (Ok(()), 2, 30));
    assert_eq!(call(Failure::Quota(u64::MAX), 1).await, (Err(Failure::Quota(u64::MAX)), 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_connect_is_retried_only_once_the_server_has_been_reached() {
    let retrier = Retrier::new(Retry::default());
    let start = Instant::now();
    let connect_from = async |second| {
        let attempt = || async {
            if start.elapsed().as_secs() < second {
                return Err(ledgerproof_services::Failure::Connect(Failure::Busy));
            }
            Ok(())
        };
        retrier.run(attempt).await
    };
    assert_eq!((connect_from(60).await, start.elapsed()), (Err(Failure::Busy), Duration::ZERO));
    assert_eq!(connect_from(0).await, Ok(()));
    assert_eq!(connect_from(60).await, Ok(()));
}

#[test]
fn waits_differ_between_callers_unless_seeded() {
    let waits = |seed| Retry { seed, ..Retry::default() }.waits().take(8).collect::<Vec<_>>();
    assert_ne!(waits(None), waits(None));
    assert_eq!(waits(Some(7)), waits(Some(7)));
}
