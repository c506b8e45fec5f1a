//! The one HTTP client.

use std::{sync::LazyLock, time::Duration};

use reqwest::{
    ClientBuilder, StatusCode,
    header::{HeaderMap, RETRY_AFTER},
};
use url::Url;

use crate::{Transient, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Why TLS cannot work on a machine without [`has_ca_roots`].
pub const NO_CA_ROOTS: &str = "this machine has no CA certificates to check an https:// server \
    with: install ca-certificates, or name a file of them in SSL_CERT_FILE";

/// Whether the system's store, or `SSL_CERT_FILE` or `SSL_CERT_DIR`, has a usable certificate.
pub fn has_ca_roots() -> bool {
    static HAS_ROOTS: LazyLock<bool> = LazyLock::new(|| {
        let found = rustls_native_certs::load_native_certs().certs;
        found.into_iter().any(|root| rustls::RootCertStore::empty().add(root).is_ok())
    });
    *HAS_ROOTS
}

/// The start of every client that talks to `url`. It honours the proxy variables, except on
/// loopback, which a proxy would take for its own.
pub fn client(url: &Url) -> ClientBuilder {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "the other provider needs aws-lc, which is slow to build")]
    let _installed = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("ledgerproof/", env!("CARGO_PKG_VERSION")))
        // After a redirect it would show the next host any token in the query.
        .referer(false)
        .connect_timeout(CONNECT_TIMEOUT);
    // Building fails if there are no roots to load, which plain HTTP does not need.
    if url.scheme() == "http" && !has_ca_roots() {
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// The wait that a reply asks for, if it gives one in seconds.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok().map(Duration::from_secs)
}

impl Transient for StatusCode {
    fn is_transient(&self) -> bool {
        // Cloudflare answers 520 to 524 while the server behind it is down.
        matches!(self.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524)
    }
}
