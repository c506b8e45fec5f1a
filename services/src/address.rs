//! A store's URL, which may hold a password and so is never printed whole.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::{Store, StoreError};

/// For a URL that names none.
pub const DEFAULT_DATABASE: &str = "ledgerproof";

#[derive(Clone)]
pub(crate) struct StoreUrl(Url);

impl StoreUrl {
    pub(crate) fn parse(store: Store, text: &str, schemes: &[&str]) -> Result<Self, StoreError> {
        let unusable = |why| StoreError::Unusable { store, why };
        let url = Url::parse(text).map_err(|error| unusable(format!("its URL is bad: {error}")))?;
        if !schemes.contains(&url.scheme()) {
            return Err(unusable(format!(
                "its URL must start with {}://",
                schemes.join(":// or ")
            )));
        }
        Ok(Self(url))
    }

    /// The first option of the query other than `user`, `password` and `database`.
    pub(crate) fn first_unknown_option(&self) -> Option<String> {
        let mut names = self.0.query_pairs().map(|(name, _)| name.into_owned());
        names.find(|name| !["user", "password", "database"].contains(&name.as_str()))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    pub(crate) fn address(&self) -> String {
        let host = self.0.host_str().unwrap_or("localhost");
        self.0.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
    }

    pub(crate) fn origin(&self) -> String {
        format!("{}://{}", self.0.scheme(), self.address())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        is_loopback(&self.0)
    }

    pub(crate) fn user(&self) -> Option<String> {
        self.part(Some(self.0.username()), "user")
    }

    pub(crate) fn password(&self) -> Option<String> {
        self.part(self.0.password(), "password")
    }

    pub(crate) fn database(&self) -> String {
        let named = self.part(Some(self.0.path().trim_matches('/')), "database");
        named.unwrap_or_else(|| DEFAULT_DATABASE.to_owned())
    }

    /// A part may stand in its usual place or, as ClickHouse also allows, in the query.
    fn part(&self, in_place: Option<&str>, key: &str) -> Option<String> {
        let in_place = in_place.filter(|text| !text.is_empty());
        let in_query =
            || self.0.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value);
        let text = in_place.map(|text| percent_decode_str(text).decode_utf8_lossy());
        text.or_else(in_query).map(String::from)
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}

/// The rest of a password with a `?` in it looks like an option, so only a plain name is shown.
pub(crate) fn unsupported_option(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c)) {
        format!("its URL has the option {name}, which cannot be honoured")
    } else {
        "its URL has an unknown option. In a password, percent-encode each of ?#/@".to_owned()
    }
}
