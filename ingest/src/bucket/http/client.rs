//! GET and HEAD with retries, for plain HTTP stores and for Google Cloud Storage.

use std::{
    error::Error,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use ledgerproof_services::{Failure, Retrier, http};
use reqwest::{Method, Response, StatusCode, header::CONTENT_LENGTH};
use url::Url;

use crate::bucket::{
    BucketError, BucketOptions,
    remote::{self, Attempt, Body},
};

/// Allows for two lost packets, and is less than the default timeout of a whole request.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// In each method, `name` is what errors call the object. They never show its URL.
pub(in crate::bucket) struct HttpClient {
    client: reqwest::Client,
    retrier: Retrier,
    timeout: Duration,
    lacks_head: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
#[error("the server answered {0}")]
struct ErrorStatus(StatusCode);

/// The status of the reply that caused `error`, if one did.
pub(super) fn status_of(error: &BucketError) -> Option<StatusCode> {
    error.source()?.downcast_ref().map(|ErrorStatus(status)| *status)
}

impl HttpClient {
    pub(in crate::bucket) fn new(
        name: &str,
        server: &Url,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        if server.scheme() == "https" && !http::has_ca_roots() {
            return Err(BucketError::usage(name, http::NO_CA_ROOTS));
        }
        let client = http::client(server).connect_timeout(CONNECT_TIMEOUT).build();
        Ok(Self {
            client: client.map_err(|cause| BucketError::usage(name, cause))?,
            retrier: Retrier::new(options.retry),
            timeout: options.timeout,
            lacks_head: AtomicBool::new(false),
        })
    }

    /// The body, or `None` if it has more than `cap` bytes.
    pub(in crate::bucket) async fn get(
        &self,
        name: &str,
        url: &Url,
        bearer: Option<&str>,
        cap: usize,
    ) -> Result<Option<Bytes>, BucketError> {
        self.retrier.run(|| async { self.body(name, url, bearer).await?.read(cap).await }).await
    }

    /// One try at a GET, up to where its body begins.
    pub(in crate::bucket) async fn body(
        &self,
        name: &str,
        url: &Url,
        bearer: Option<&str>,
    ) -> Attempt<Body> {
        let response = self.send(Method::GET, name, url, bearer).await?;
        let size = response.content_length();
        let chunks = stream::try_unfold(response, |mut response| async move {
            let chunk = response.chunk().await.map_err(reqwest::Error::without_url)?;
            Ok::<_, reqwest::Error>(chunk.map(|chunk| (chunk, response)))
        });
        Ok(Body::new(name, chunks, size, self.timeout))
    }

    /// Checks that an object exists, and gives its size if the server states one.
    pub(super) async fn size(&self, name: &str, url: &Url) -> Result<Option<u64>, BucketError> {
        let send =
            |method: Method| self.retrier.run(move || self.send(method.clone(), name, url, None));
        let first_choice = if self.lacks_head.load(Relaxed) { Method::GET } else { Method::HEAD };
        let response = match send(first_choice).await {
            Err(error) if matches!(status_of(&error).map(u16::from), Some(405 | 501)) => {
                self.lacks_head.store(true, Relaxed);
                send(Method::GET).await?
            }
            response => response?,
        };
        let size = response.headers().get(CONTENT_LENGTH);
        Ok(size.and_then(|size| size.to_str().ok()?.parse().ok()))
    }

    async fn send(
        &self,
        method: Method,
        name: &str,
        url: &Url,
        bearer: Option<&str>,
    ) -> Attempt<Response> {
        let mut request = self.client.request(method, url.clone());
        if let Some(token) = bearer {
            request = request.bearer_auth(token);
        }
        let response = remote::reply_within(self.timeout, name, request.send()).await?;
        let response = response.map_err(|error| {
            let error = error.without_url();
            if error.is_connect() {
                Failure::Connect(BucketError::unreachable(name, error))
            } else if error.is_builder() || error.is_redirect() {
                Failure::Permanent(BucketError::usage(name, error))
            } else {
                remote::interrupted(name, error)
            }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = http::retry_after(response.headers());
        Err(remote::refusal(name, status, retry_after, ErrorStatus(status)))
    }
}
