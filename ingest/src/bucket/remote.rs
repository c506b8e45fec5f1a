//! What every remote bucket does with a request: limit its time, and sort its failures.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use ledgerproof_services::{Failure, Transient};
use reqwest::StatusCode;
use tokio::time::Instant;

use super::{BucketError, error::Cause};

/// A download that brings less than this within one timeout has stalled. A new connection often
/// reaches a healthier server.
const MIN_PROGRESS_BYTES: usize = 8 << 10;

/// The outcome of one try at a request.
pub(crate) type Attempt<T> = Result<T, Failure<BucketError>>;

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

/// A reply's body, which must keep coming.
pub(crate) struct Body {
    name: String,
    chunks: BoxStream<'static, Result<Bytes, Cause>>,
    pub(crate) declared_size: Option<u64>,
    timeout: Duration,
    /// How much longer to wait for `due` more bytes. Time that the reader takes does not count.
    patience: Duration,
    due: usize,
}

impl Body {
    pub(super) fn new<E: Into<Cause>>(
        name: &str,
        chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
        declared_size: Option<u64>,
        timeout: Duration,
    ) -> Self {
        let name = name.to_owned();
        let chunks = chunks.map(|chunk| chunk.map_err(Into::into)).boxed();
        Self { name, chunks, declared_size, timeout, patience: timeout, due: MIN_PROGRESS_BYTES }
    }

    pub(crate) async fn chunk(&mut self) -> Attempt<Option<Bytes>> {
        let began = Instant::now();
        let next = tokio::time::timeout(self.patience, self.chunks.next()).await;
        let next = next.map_err(|_| interrupted(&self.name, "the download stalled"))?;
        let chunk = next.transpose().map_err(|cause| interrupted(&self.name, cause))?;
        self.patience = self.patience.saturating_sub(began.elapsed());
        self.due = self.due.saturating_sub(chunk.as_ref().map_or(0, Bytes::len));
        if self.due == 0 {
            self.patience = self.timeout;
            self.due = MIN_PROGRESS_BYTES;
        }
        Ok(chunk)
    }

    /// All of it, or `None` if it has more than `cap` bytes.
    pub(crate) async fn read(mut self, cap: usize) -> Attempt<Option<Bytes>> {
        let declared_size = usize::try_from(self.declared_size.unwrap_or(0)).unwrap_or(usize::MAX);
        if declared_size > cap {
            return Ok(None);
        }
        let mut stored = Vec::with_capacity(declared_size);
        while let Some(chunk) = self.chunk().await? {
            if stored.len() + chunk.len() > cap {
                return Ok(None);
            }
            stored.extend_from_slice(&chunk);
        }
        Ok(Some(stored.into()))
    }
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
