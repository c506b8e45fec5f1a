//! Which source a database belongs to.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::Error;

/// A source's URL, without the path and query that may hold a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    origin: String,
    url_sha256: String,
}

impl Owner {
    pub(crate) fn of(url: &Url) -> Self {
        let url_sha256 = format!("{:x}", Sha256::digest(url.as_str()));
        Self { origin: url.origin().ascii_serialization(), url_sha256 }
    }

    /// Refuses a database that another source has claimed.
    pub(crate) fn ensure_matches(&self, claimed_by: Option<&Self>) -> Result<(), Error> {
        match claimed_by {
            Some(other) if other != self => {
                Err(Error::OtherSource(format!("it mirrors another URL, at {}", other.origin)))
            }
            _ => Ok(()),
        }
    }
}
