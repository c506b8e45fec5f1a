//! The first request to a store. A hosted service that has gone idle takes a minute or two to wake,
//! and meanwhile is silent or says that it is busy.

use std::time::Duration;

use crate::{Retry, Store, StoreError, StoreUrl};

/// A server that is awake answers a trivial request in this time.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

const WAKING: Retry = Retry {
    first_wait: Duration::from_secs(1),
    longest_wait: Duration::from_secs(5),
    patience: Some(Duration::from_secs(150)),
    seed: None,
};

/// Repeats `attempt` while the store may be waking. Any other failure, such as a refused
/// connection, is returned at once.
pub(crate) async fn wait_for<T, F: Future<Output = Result<T, StoreError>>>(
    store: Store,
    url: &StoreUrl,
    attempt: impl Fn() -> F,
) -> Result<T, StoreError> {
    // The inner result holds what must not be retried.
    let timed_attempt = || async {
        match tokio::time::timeout(ANSWER_TIMEOUT, attempt()).await {
            Err(_) => Err(StoreError::unreachable(store, &url.address(), "it does not answer")),
            Ok(Err(busy @ StoreError::Busy { .. })) => Err(busy),
            Ok(answer) => Ok(answer),
        }
    };
    WAKING.run(timed_attempt).await?
}
