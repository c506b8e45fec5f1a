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
    config::{self, Region, SharedHttpClient},
};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use url::Url;

use crate::{
    http::{NO_CA_ROOTS, has_ca_roots},
    is_loopback,
};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Allows for two lost packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest wait for a reply to begin.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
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
            None => Box::pin(loader(options)?.no_credentials().load()).await,
        };
        let variable = || std::env::var("AWS_ENDPOINT_URL_S3").ok().filter(|url| !url.is_empty());
        let endpoint = options.endpoint.clone().or_else(variable);
        let endpoint = endpoint.as_deref().or(config.endpoint_url());
        let url = endpoint.map(parse_endpoint).transpose()?;
        if url.as_ref().is_none_or(|url| url.scheme() == "https") && !has_ca_roots() {
            return Err(NO_CA_ROOTS.into());
        }
        let is_local = url.as_ref().is_some_and(is_loopback);
        let proxy = if is_local { ProxyConfig::disabled() } else { ProxyConfig::from_env() };
        let origin = url.map(|url| url.origin().ascii_serialization());
        let mut builder =
            aws_sdk_s3::config::Builder::from(&config).http_client(http_client(proxy)?);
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
    let mut loader = loader(options)?;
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

fn loader(options: &S3Options) -> Result<ConfigLoader, Cause> {
    // The default chain would also wait for EC2's metadata service. S3 names the region itself.
    let region = RegionProviderChain::first_try(options.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else(DEFAULT_REGION);
    let timeouts =
        TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    Ok(aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .http_client(http_client(ProxyConfig::from_env())?)
        .timeout_config(timeouts.build())
        // The SDK does not retry a body that breaks off, so both of these are done by the caller.
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled()))
}

/// The SDK's ready-made client ignores the proxy variables, and panics if there are no CA roots.
fn http_client(proxy: ProxyConfig) -> Result<SharedHttpClient, Cause> {
    let roots = TrustStore::empty().with_native_roots(has_ca_roots());
    let tls = TlsContext::builder().with_trust_store(roots).build()?;
    Ok(aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, runtime| {
        let mut connector = Connector::builder().proxy_config(proxy.clone());
        connector.set_connector_settings(settings.cloned());
        if let Some(runtime) = runtime {
            connector.set_sleep_impl(runtime.sleep_impl());
        }
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).tls_context(tls.clone()).build()
    }))
}

fn parse_endpoint(endpoint: &str) -> Result<Url, Cause> {
    Url::parse(endpoint)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
        .ok_or_else(|| "the S3 endpoint must be an http:// or https:// URL with no password".into())
}
