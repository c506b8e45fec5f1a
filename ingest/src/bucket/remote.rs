//! What every remote bucket does with a request: limit its time, and sort its failures.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use ledgerproof_services::{Failure, Transient};
use reqwest::StatusCode;
use tokio::time::{Instant, timeout_at};

use super::{BucketError, error::Cause};

/// A download that brings less than this within one timeout has stalled. A new connection often
/// reaches a healthier server.
const MIN_PROGRESS_BYTES: usize = 8 << 10;

/// The outcome of one try at a request.
pub(super) type Attempt<T> = Result<T, Failure<BucketError>>;

pub(super) fn interrupted(name: &str, cause: impl Into<Cause>) -> Failure<BucketError> {
    Failure::Transient(BucketError::unreachable(name, cause), None)
}

/// Waits for the reply to a request for `name`.
pub(super) async fn reply_within<T>(
    timeout: Duration,
    name: &str,
    request: impl Future<Output = T>,
) -> Attempt<T> {
    let reply = tokio::time::timeout(timeout, request).await;
    reply.map_err(|_| interrupted(name, "the request timed out"))
}

/// Reads a reply's body, or gives `None` if it has more than `cap` bytes.
pub(super) async fn download<E: Into<Cause>>(
    name: &str,
    body: impl Stream<Item = Result<Bytes, E>>,
    declared_size: Option<u64>,
    cap: usize,
    timeout: Duration,
) -> Attempt<Option<Bytes>> {
    let declared_size = usize::try_from(declared_size.unwrap_or(0)).unwrap_or(usize::MAX);
    if declared_size > cap {
        return Ok(None);
    }
    let mut body = pin!(body);
    let mut stored = Vec::with_capacity(declared_size);
    let mut deadline = Instant::now() + timeout;
    let mut due = MIN_PROGRESS_BYTES;
    let stalled = |_| interrupted(name, "the download stalled");
    while let Some(chunk) = timeout_at(deadline, body.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(|cause| interrupted(name, cause))?;
        if stored.len() + chunk.len() > cap {
            return Ok(None);
        }
        stored.extend_from_slice(&chunk);
        if stored.len() >= due {
            deadline = Instant::now() + timeout;
            due = stored.len() + MIN_PROGRESS_BYTES;
        }
    }
    Ok(Some(stored.into()))
}

/// The failure that a reply with an error status stands for.
pub(super) fn refusal(
    name: &str,
    status: StatusCode,
    retry_after: Option<Duration>,
    cause: impl Into<Cause>,
) -> Failure<BucketError> {
    let name = name.to_owned();
    let cause = cause.into();
    if status.is_transient() {
        return Failure::Transient(BucketError::Unreachable { name, cause }, retry_after);
    }
    Failure::Permanent(match status.as_u16() {
        401 | 403 | 407 => BucketError::Denied { name, cause },
        404 | 410 => BucketError::NotFound { name, cause },
        500.. => BucketError::Unreachable { name, cause },
        _ => BucketError::Usage { name, cause },
    })
}
