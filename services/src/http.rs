//! The one HTTP client.

use std::time::Duration;

use reqwest::{ClientBuilder, StatusCode};
use url::Url;

use crate::{Transient, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The start of every client that talks to `url`. It honours the proxy variables, except on
/// loopback, which a proxy would take for its own.
pub fn client(url: &Url) -> ClientBuilder {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "the other provider needs aws-lc, which is slow to build")]
    let _installed = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("ledgerproof/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

impl Transient for StatusCode {
    fn is_transient(&self) -> bool {
        matches!(self.as_u16(), 408 | 429 | 500 | 502..=504)
    }
}
