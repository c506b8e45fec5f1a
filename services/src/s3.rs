//! Builds an S3 client from the options and the usual AWS settings.

use std::{fmt, time::Duration};

use aws_config::{
    BehaviorVersion, ConfigLoader, SdkConfig, environment::EnvironmentVariableRegionProvider,
    meta::region::RegionProviderChain, profile::ProfileFileRegionProvider, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError};
use aws_sdk_s3::{
    Client,
    config::{self, Region},
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use url::Url;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Allows for one lost packet.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest silence, before a reply or within it.
pub const READ_TIMEOUT: Duration = Duration::from_secs(8);
/// What MinIO expects, and where AWS redirects from.
const DEFAULT_REGION: &str = "us-east-1";

/// How to reach S3. What is left out comes from the usual AWS variables and profiles.
#[derive(Clone, Debug, Default)]
pub struct S3Options {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Leaves requests unsigned even if there are credentials.
    pub anonymous: bool,
    pub credentials: Option<Credentials>,
}

/// An S3 access key.
#[derive(Clone)]
pub struct Credentials {
    pub access_key: String,
    pub secret_key: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// A client that does not retry, and what to say about it in an error.
pub struct Connection {
    pub client: Client,
    /// The endpoint's scheme, host and port, if one was set.
    pub origin: Option<String>,
    pub anonymous: bool,
}

impl Connection {
    pub async fn new(options: &S3Options) -> Result<Self, Cause> {
        let signed = if options.anonymous { None } else { signed_config(options).await? };
        let anonymous = signed.is_none();
        let config = match signed {
            Some(config) => config,
            None => Box::pin(loader(options).no_credentials().load()).await,
        };
        let variable = || std::env::var("AWS_ENDPOINT_URL_S3").ok().filter(|url| !url.is_empty());
        let endpoint = options.endpoint.clone().or_else(variable);
        let endpoint = endpoint.as_deref().or(config.endpoint_url());
        let origin = endpoint.map(origin).transpose()?;
        let mut builder = aws_sdk_s3::config::Builder::from(&config);
        if let Some(endpoint) = endpoint {
            builder = builder.endpoint_url(endpoint).force_path_style(true);
        }
        Ok(Self { client: Client::from_conf(builder.build()), origin, anonymous })
    }

    pub fn move_to(&mut self, region: String) {
        let config = self.client.config().to_builder().region(Region::new(region));
        self.client = Client::from_conf(config.build());
    }
}

/// The client of a new [`Connection`].
pub async fn client(options: &S3Options) -> Result<Client, Cause> {
    Ok(Connection::new(options).await?.client)
}

/// `None` if there are no credentials anywhere. Ones that are set but unusable are an error.
async fn signed_config(options: &S3Options) -> Result<Option<SdkConfig>, Cause> {
    let mut loader = loader(options);
    if let Some(keys) = &options.credentials {
        let keys =
            config::Credentials::new(&keys.access_key, &keys.secret_key, None, None, "options");
        loader = loader.credentials_provider(keys);
    }
    let config = Box::pin(loader.load()).await;
    let Some(provider) = config.credentials_provider() else { return Ok(None) };
    match provider.provide_credentials().await {
        Ok(_) => Ok(Some(config)),
        Err(CredentialsError::CredentialsNotLoaded(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn loader(options: &S3Options) -> ConfigLoader {
    // The default chain would also wait for EC2's metadata service. S3 names the region itself.
    let region = RegionProviderChain::first_try(options.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else(DEFAULT_REGION);
    let https = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let timeouts =
        TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .http_client(https)
        .timeout_config(timeouts.build())
        // The SDK does not retry a body that breaks off, so both of these are done by the caller.
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
}

fn origin(endpoint: &str) -> Result<String, Cause> {
    Url::parse(endpoint)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
        .map(|url| url.origin().ascii_serialization())
        .ok_or_else(|| "the S3 endpoint must be an http:// or https:// URL with no password".into())
}
