//! Google's access tokens. `object_store` finds the credentials, and caches and renews the tokens.
//!
//! Its requests for objects are not used: they retry under a policy of their own, and its errors
//! do not show a reply's status.

use std::{error::Error, iter, time::Duration};

use async_trait::async_trait;
use ledgerproof_services::{Failure, Retrier, Transient, describe, http};
use object_store::{
    ClientOptions, RetryConfig,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    },
    gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder},
};
use url::Url;

use crate::bucket::{BucketError, BucketOptions};

/// The metadata server is on the local link. Where there is none, nothing answers at all.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Tokens {
    bucket: String,
    provider: GcpCredentialProvider,
    retrier: Retrier,
}

impl Tokens {
    /// Takes the first of `GOOGLE_APPLICATION_CREDENTIALS`, gcloud's login and the metadata server.
    pub(super) async fn find(
        bucket: String,
        endpoint: &Url,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let connector = TokenClient::new(endpoint, options.timeout);
        let store = GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(&bucket)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_http_connector(connector.map_err(|cause| BucketError::usage(&bucket, cause))?)
            .build()
            .map_err(|cause| no_credentials(&bucket, &cause))?;
        let provider = store.credentials().clone();
        let tokens = Self { bucket, provider, retrier: Retrier::new(options.retry) };
        tokens.token(no_credentials).await?;
        Ok(tokens)
    }

    pub(super) async fn current(&self) -> Result<String, BucketError> {
        self.token(|bucket, cause| BucketError::unreachable(bucket, describe(cause))).await
    }

    /// `unconnected` makes the error for a token server that takes no connection.
    async fn token(
        &self,
        unconnected: fn(&str, &object_store::Error) -> BucketError,
    ) -> Result<String, BucketError> {
        let attempt = || async {
            let error = match self.provider.get_credential().await {
                Ok(credential) => return Ok(credential.bearer.clone()),
                Err(error) => error,
            };
            Err(match transport_error(&error) {
                Some(HttpErrorKind::Connect) => Failure::Connect(unconnected(&self.bucket, &error)),
                Some(_) => Failure::Transient(BucketError::unreachable(&self.bucket, error), None),
                None => Failure::Permanent(no_credentials(&self.bucket, &error)),
            })
        };
        self.retrier.run(attempt).await
    }
}

fn transport_error(error: &(dyn Error + 'static)) -> Option<HttpErrorKind> {
    let mut causes = iter::successors(Some(error), |&error| error.source());
    causes.find_map(|cause| cause.downcast_ref().map(HttpError::kind))
}

fn no_credentials(bucket: &str, cause: &object_store::Error) -> BucketError {
    let why = format!(
        "it is not public, and no Google credentials work: set GOOGLE_APPLICATION_CREDENTIALS, or \
         run `gcloud auth application-default login` ({})",
        describe(cause)
    );
    BucketError::Denied { name: bucket.to_owned(), cause: why.into() }
}

/// Sends `object_store`'s token requests through our HTTP client.
#[derive(Clone, Debug)]
struct TokenClient {
    oauth: reqwest::Client,
    /// Never goes through a proxy, which would reach its own machine's metadata server.
    metadata: reqwest::Client,
}

impl TokenClient {
    fn new(endpoint: &Url, timeout: Duration) -> reqwest::Result<Self> {
        let client = || http::client(endpoint).read_timeout(timeout);
        Ok(Self {
            oauth: client().connect_timeout(timeout / 2).build()?,
            metadata: client().no_proxy().connect_timeout(METADATA_CONNECT_TIMEOUT).build()?,
        })
    }
}

impl HttpConnector for TokenClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for TokenClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_metadata = request.headers().contains_key("Metadata-Flavor");
        let client = if is_metadata { &self.metadata } else { &self.oauth };
        let response = client.call(request).await.map_err(|error| {
            // It reports a connection that timed out like any other timeout.
            let cause = error.source().and_then(|cause| cause.downcast_ref());
            if cause.is_some_and(reqwest::Error::is_connect) {
                HttpError::new(HttpErrorKind::Connect, error)
            } else {
                error
            }
        })?;
        if response.status().is_transient() {
            let said = format!("Google's token server answered {}", response.status());
            return Err(HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(said)));
        }
        Ok(response)
    }
}
