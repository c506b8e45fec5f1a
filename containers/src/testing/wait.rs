//! Waiting for something that another process or task does.

use std::time::{Duration, Instant};

/// Long enough for a loaded machine. No test waits this long unless it is about to fail.
const PATIENCE: Duration = Duration::from_mins(3);

/// Repeats `attempt` until it gives a value.
///
/// # Panics
///
/// After three minutes, naming `what` was waited for.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        std::thread::sleep(next_pause(what, start));
    }
}

/// [`eventually`], for a test whose other tasks must keep running.
#[cfg(feature = "async")]
pub async fn eventually_async(what: &str, holds: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !holds().await {
        tokio::time::sleep(next_pause(what, start)).await;
    }
}

#[track_caller]
fn next_pause(what: &str, start: Instant) -> Duration {
    assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
    (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_secs(1))
}
