//! A galexie store on S3, or on anything that speaks its API.

use std::{error::Error, io, iter, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_s3::error::{ConnectorError, ProvideErrorMetadata, SdkError};
use bytes::Bytes;
use futures::stream;
use ledgerproof_services::{Failure, Retrier, s3::Connection};
use reqwest::StatusCode;

use super::storage::{Page, Start, Storage, as_folder};
use crate::bucket::{
    BucketError, BucketOptions,
    remote::{self, Attempt, Body},
};

/// The SDK gives a listing only once it has read all of it, so that may take this many timeouts.
const LIST_TIMEOUTS: u32 = 3;

#[derive(Clone)]
pub(in crate::bucket) struct S3 {
    connection: Arc<Connection>,
    retrier: Arc<Retrier>,
    timeout: Duration,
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
        let mut store = Self::new(bucket, prefix, options).await?;
        store.find_region().await?;
        Ok(store)
    }

    /// For a reader that knows its keys, and so needs no right to list them.
    pub(in crate::bucket) async fn connect_unlisted(
        bucket: &str,
        prefix: &str,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let mut store = Self::new(bucket, prefix, options).await?;
        match store.find_region().await {
            Ok(()) | Err(BucketError::Denied { .. }) => Ok(store),
            Err(error) => Err(error),
        }
    }

    async fn new(bucket: &str, prefix: &str, options: &BucketOptions) -> Result<Self, BucketError> {
        let connection = Connection::new(&options.s3).await;
        let connection =
            connection.map_err(|cause| BucketError::usage(&format!("s3://{bucket}"), cause))?;
        Ok(Self {
            connection: Arc::new(connection),
            retrier: Arc::new(Retrier::new(options.retry)),
            timeout: options.timeout,
            bucket: bucket.into(),
            root: as_folder(prefix),
        })
    }

    async fn find_region(&mut self) -> Result<(), BucketError> {
        if let Some(region) = self.retrier.run(|| self.other_region()).await?
            && let Some(connection) = Arc::get_mut(&mut self.connection)
        {
            connection.move_to(region);
        }
        Ok(())
    }

    /// Another prefix of the same bucket.
    pub(super) fn at(&self, prefix: &str) -> Self {
        Self { root: as_folder(prefix), ..self.clone() }
    }

    /// Makes a first request. If that went to the wrong region, the refusal names the right one.
    async fn other_region(&self) -> Attempt<Option<String>> {
        let request = self.connection.client.list_objects_v2().bucket(&self.bucket);
        let request = request.prefix(&self.root).delimiter("/").max_keys(1).send();
        let Err(error) = remote::reply_within(self.timeout, &self.name(""), request).await? else {
            return Ok(None);
        };
        let ours = self.connection.client.config().region().map(AsRef::as_ref);
        match error.raw_response().and_then(|raw| raw.headers().get("x-amz-bucket-region")) {
            Some(region) if Some(region) != ours => Ok(Some(region.to_owned())),
            _ => Err(self.classify("", error)),
        }
    }

    async fn list_once(&self, folder: &str, start: &Start, limit: usize) -> Attempt<Page> {
        let prefix = format!("{}{folder}", self.root);
        let request = self.connection.client.list_objects_v2().bucket(&self.bucket);
        let request = request.prefix(&prefix).delimiter("/").set_max_keys(limit.try_into().ok());
        let request = match start {
            Start::After(name) if name.is_empty() => request,
            Start::After(name) => request.start_after(format!("{prefix}{name}")),
            Start::Token(token) => request.continuation_token(token),
        };
        let timeout = self.timeout.saturating_mul(LIST_TIMEOUTS);
        let reply = remote::reply_within(timeout, &self.name(folder), request.send()).await?;
        let reply = reply.map_err(|error| self.classify(folder, error))?;
        let files = reply.contents().iter().filter_map(|file| {
            Some((file.key()?, file.size().and_then(|size| size.try_into().ok()).unwrap_or(0)))
        });
        let folders = reply.common_prefixes().iter().filter_map(|folder| folder.prefix());
        Ok(Page::from_keys(&prefix, files, folders, reply.next_continuation_token()))
    }

    /// One try at reading a key, up to where its body begins.
    pub(in crate::bucket) async fn body(&self, key: &str) -> Attempt<Body> {
        let name = self.name(key);
        let request = self.connection.client.get_object().bucket(&self.bucket);
        let request = request.key(format!("{}{key}", self.root)).send();
        let reply = remote::reply_within(self.timeout, &name, request).await?;
        let reply = reply.map_err(|error| self.classify(key, error))?;
        let size = reply.content_length.and_then(|size| size.try_into().ok());
        let body =
            stream::unfold(reply.body, |mut body| async { Some((body.next().await?, body)) });
        Ok(Body::new(&name, body, size, self.timeout))
    }

    fn name(&self, key: &str) -> String {
        let url = format!("s3://{}/{}{key}", self.bucket, self.root);
        match &self.connection.origin {
            Some(origin) => format!("{url} at {origin}"),
            None => url,
        }
    }

    fn classify<E>(&self, key: &str, error: SdkError<E>) -> Failure<BucketError>
    where
        E: ProvideErrorMetadata + Error + Send + Sync + 'static,
    {
        let name = self.name(key);
        let reply = match &error {
            SdkError::ServiceError(reply) => reply.raw(),
            SdkError::ConstructionFailure(_) => {
                return Failure::Permanent(BucketError::usage(&name, error));
            }
            SdkError::DispatchFailure(it) if !it.as_connector_error().is_some_and(was_dropped) => {
                return Failure::Connect(BucketError::unreachable(&name, error));
            }
            _ => return remote::interrupted(&name, error),
        };
        let sent = StatusCode::from_u16(reply.status().as_u16()).unwrap_or_default();
        let mut said = match error.code() {
            Some(code) => format!("{code}: {}", error.message().unwrap_or("no reason given")),
            None => format!("HTTP status {}, in a reply that is not S3's", sent.as_u16()),
        };
        // S3 sends these three with the status 400.
        let status = match error.code() {
            Some("ExpiredToken" | "InvalidToken") => StatusCode::FORBIDDEN,
            Some("RequestTimeout") => StatusCode::REQUEST_TIMEOUT,
            _ => sent,
        };
        if matches!(status.as_u16(), 401 | 403) && self.connection.anonymous {
            said += " (the request was sent without credentials)";
        }
        let seconds = reply.headers().get("retry-after").and_then(|value| value.parse().ok());
        let said = said.replace(char::is_control, " ");
        remote::refusal(&name, status, seconds.map(Duration::from_secs), said)
    }
}

#[async_trait]
impl Storage for S3 {
    async fn list(&self, folder: &str, start: &Start, limit: usize) -> Result<Page, BucketError> {
        self.retrier.run(|| self.list_once(folder, start, limit)).await
    }

    async fn read(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError> {
        self.retrier.run(|| async { self.body(key).await?.read(cap).await }).await
    }
}

/// Whether the server took the connection, and closed it before it had answered.
fn was_dropped(error: &ConnectorError) -> bool {
    let mut causes = iter::successors(error.source(), |&cause| cause.source());
    let kind = causes.find_map(|cause| cause.downcast_ref().map(io::Error::kind));
    error.as_other().is_some()
        || matches!(kind, Some(io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe))
}
