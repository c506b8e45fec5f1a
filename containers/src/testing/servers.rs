use std::env;

use crate::{Endpoints, S3Endpoint};

const VARIABLES: [&str; 5] = [
    "TEST_STACK_LAKE",
    "TEST_STACK_SERVED",
    "TEST_STACK_S3_URL",
    "TEST_STACK_S3_ACCESS_KEY",
    "TEST_STACK_S3_SECRET_KEY",
];

/// All three servers of a stack whose data and passwords are thrown away.
#[derive(Clone, Debug)]
pub struct TestServers {
    pub(super) lake: String,
    pub(super) served: String,
    pub(super) bucket: S3Endpoint,
}

impl TestServers {
    /// The variables that hand these servers to [`TestStores`](super::TestStores).
    ///
    /// They do not start with `LEDGERPROOF_`, which is for the indexer's own settings.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let S3Endpoint { url, access_key, secret_key } = &self.bucket;
        let values = [&self.lake, &self.served, url, access_key, secret_key];
        VARIABLES.into_iter().zip(values.map(String::as_str))
    }

    pub(super) fn from_variables() -> Option<Self> {
        let [lake, served, url, access_key, secret_key] = VARIABLES.map(|name| env::var(name).ok());
        let bucket = S3Endpoint { url: url?, access_key: access_key?, secret_key: secret_key? };
        Some(Self { lake: lake?, served: served?, bucket })
    }

    pub(super) fn from_endpoints(endpoints: Endpoints) -> Option<Self> {
        Some(Self { lake: endpoints.lake?, served: endpoints.served?, bucket: endpoints.bucket? })
    }
}
