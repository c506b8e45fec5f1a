//! Resuming work after a store or the bucket has failed for a while.

use std::error::Error;

use ledgerproof_services::{Retry, Transient, describe};
use tokio_util::sync::CancellationToken;

use super::Progress;

/// Repeats `attempt` under `retry`, with two differences. An attempt that wrote something before
/// it failed renews the patience, since a backfill of days meets many short outages. And no attempt
/// is repeated once the pipeline has been stopped.
pub(super) async fn resume<T, E, F>(
    retry: &Retry,
    progress: &Progress,
    stop: &CancellationToken,
    attempt: impl Fn() -> F,
) -> Result<T, E>
where
    E: Transient + Error + 'static,
    F: Future<Output = Result<T, E>>,
{
    let written = || {
        let progress = progress.snapshot();
        progress.written_to_lake + progress.written_to_served
    };
    loop {
        let until_progress = retry.run(|| async {
            let before = written();
            let done_before = progress.snapshot().done;
            let outcome = Box::pin(attempt()).await;
            if outcome.is_err() {
                // The next attempt counts again whatever is left.
                progress.update(|progress| progress.done = done_before);
            }
            match outcome {
                Err(error) if stop.is_cancelled() => Ok(Some(Err(error))),
                Err(error) if error.is_transient() && written() > before => {
                    tracing::warn!("{}; trying again", describe(&error));
                    Ok(None)
                }
                Err(error) => Err(error),
                Ok(done) => Ok(Some(Ok(done))),
            }
        });
        if let Some(outcome) = until_progress.await? {
            return outcome;
        }
    }
}
