//! A galexie store on S3, or on anything that speaks its API.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use ledgerproof_services::s3::{Connection, READ_TIMEOUT};
use tokio::time::{Instant, timeout};

use super::storage::{Entry, Kind, Page, Start, Storage};
use crate::bucket::{BucketError, BucketOptions, error::Cause};

/// Retries ride out a dropped connection or a throttled request. An outage is the caller's matter.
const RETRIES: usize = 3;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(100);
/// No retry starts later than this after the first attempt.
const RETRY_WINDOW: Duration = Duration::from_secs(5);
/// The most that a list request may take, since the SDK reads its body with no timeout.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct S3 {
    connection: Arc<Connection>,
    bucket: String,
    /// Empty, or ends in a slash.
    root: String,
}

impl S3 {
    pub(super) async fn connect(
        bucket: &str,
        prefix: &str,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let connection = Connection::new(&options.s3).await;
        let connection =
            connection.map_err(|cause| BucketError::usage(&format!("s3://{bucket}"), cause))?;
        let store =
            Self { connection: Arc::new(connection), bucket: bucket.into(), root: root(prefix) };
        store.in_its_region().await
    }

    /// Another prefix of the same bucket.
    pub(super) fn at(&self, prefix: &str) -> Self {
        Self {
            connection: self.connection.clone(),
            bucket: self.bucket.clone(),
            root: root(prefix),
        }
    }

    /// Makes a first request. If that went to the wrong region, the refusal names the right one.
    async fn in_its_region(mut self) -> Result<Self, BucketError> {
        let region = retrying(|| async {
            let request = self.connection.client.list_objects_v2().bucket(&self.bucket);
            let request = request.prefix(&self.root).delimiter("/").max_keys(1).send();
            let reply = timeout(LIST_TIMEOUT, request).await;
            let Err(error) = reply.map_err(|late| self.unreachable("", late))? else {
                return Ok(None);
            };
            let ours = self.connection.client.config().region().map(AsRef::as_ref);
            let named =
                error.raw_response().and_then(|raw| raw.headers().get("x-amz-bucket-region"));
            match named {
                Some(region) if named != ours => Ok(Some(region.to_owned())),
                _ => Err(self.refusal("", error)),
            }
        })
        .await?;
        if let (Some(region), Some(connection)) = (region, Arc::get_mut(&mut self.connection)) {
            connection.move_to(region);
        }
        Ok(self)
    }

    async fn list_once(
        &self,
        folder: &str,
        start: &Start,
        limit: usize,
    ) -> Result<Page, BucketError> {
        let prefix = format!("{}{folder}", self.root);
        let request = self.connection.client.list_objects_v2().bucket(&self.bucket);
        let request = request.prefix(&prefix).delimiter("/").set_max_keys(limit.try_into().ok());
        let request = match start {
            Start::After(name) if name.is_empty() => request,
            Start::After(name) => request.start_after(format!("{prefix}{name}")),
            Start::Token(token) => request.continuation_token(token),
        };
        let reply = timeout(LIST_TIMEOUT, request.send())
            .await
            .map_err(|late| self.unreachable(folder, late))?
            .map_err(|error| self.refusal(folder, error))?;

        let entry = |key: Option<&str>, kind, size: Option<i64>| {
            let name = key?.strip_prefix(&prefix)?.trim_end_matches('/').to_owned();
            let size = size.and_then(|size| size.try_into().ok()).unwrap_or(0);
            (!name.is_empty()).then_some(Entry { name, kind, size })
        };
        let files = reply.contents().iter().map(|file| entry(file.key(), Kind::File, file.size()));
        let folders = reply.common_prefixes().iter().map(|f| entry(f.prefix(), Kind::Folder, None));
        let mut entries: Vec<_> = files.chain(folders).flatten().collect();
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let token = reply.next_continuation_token.filter(|token| !token.is_empty());
        Ok(Page { entries, next: token.map(Start::Token) })
    }

    async fn read_once(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError> {
        let request = self.connection.client.get_object().bucket(&self.bucket);
        let reply = request.key(format!("{}{key}", self.root)).send().await;
        let mut reply = reply.map_err(|error| self.refusal(key, error))?;
        let size = reply.content_length.and_then(|size| usize::try_from(size).ok()).unwrap_or(0);
        if size > cap {
            return Ok(None);
        }
        let mut stored = Vec::with_capacity(size);
        while let Some(chunk) = timeout(READ_TIMEOUT, reply.body.try_next())
            .await
            .map_err(|_| self.unreachable(key, "the download stalled"))?
            .map_err(|broken| self.unreachable(key, broken))?
        {
            if stored.len() + chunk.len() > cap {
                return Ok(None);
            }
            stored.extend_from_slice(&chunk);
        }
        Ok(Some(stored.into()))
    }

    fn name(&self, key: &str) -> String {
        let url = format!("s3://{}/{}{key}", self.bucket, self.root);
        match &self.connection.origin {
            Some(origin) => format!("{url} at {origin}"),
            None => url,
        }
    }

    fn unreachable(&self, key: &str, cause: impl Into<Cause>) -> BucketError {
        BucketError::Unreachable { name: self.name(key), cause: cause.into() }
    }

    fn refusal<E>(&self, key: &str, error: SdkError<E>) -> BucketError
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
    {
        let status = match &error {
            SdkError::ServiceError(reply) => reply.raw().status().as_u16(),
            SdkError::ConstructionFailure(_) => return BucketError::usage(&self.name(key), error),
            _ => return self.unreachable(key, error),
        };
        let said = match error.code() {
            Some(code) => format!("{code}: {}", error.message().unwrap_or("no reason given")),
            None => format!("HTTP status {status}, in a reply that is not S3's"),
        };
        let (name, said) = (self.name(key), said.replace(char::is_control, " "));
        match (status, error.code()) {
            (401 | 403, _) if self.connection.anonymous => {
                let cause = format!("{said} (the request was sent without credentials)").into();
                BucketError::Denied { name, cause }
            }
            (401 | 403, _) | (_, Some("ExpiredToken" | "InvalidToken")) => {
                BucketError::Denied { name, cause: said.into() }
            }
            (404, _) => BucketError::NotFound { name, cause: said.into() },
            (408 | 429 | 500.., _) | (_, Some("RequestTimeout")) => self.unreachable(key, said),
            _ => BucketError::usage(&name, said),
        }
    }
}

#[async_trait]
impl Storage for S3 {
    async fn list(&self, folder: &str, start: &Start, limit: usize) -> Result<Page, BucketError> {
        retrying(|| self.list_once(folder, start, limit)).await
    }

    async fn read(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError> {
        retrying(|| self.read_once(key, cap)).await
    }
}

fn root(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { format!("{prefix}/") }
}

async fn retrying<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, BucketError>
where
    F: Future<Output = Result<T, BucketError>>,
{
    let began = Instant::now();
    let delays = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_DELAY);
    (|| Box::pin(attempt()))
        .retry(delays.with_max_times(RETRIES))
        .when(|error| {
            matches!(error, BucketError::Unreachable { .. }) && began.elapsed() < RETRY_WINDOW
        })
        .await
}
