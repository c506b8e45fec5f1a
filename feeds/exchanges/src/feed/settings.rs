use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use url::Url;

use super::Result;
use crate::{Error, Pair, Venue, model::ecb};

/// Binance and Bitstamp take no more on one socket.
const MAX_PAIRS: usize = 1_024;

/// What to fetch, from where, and how patiently.
#[derive(Clone, Debug)]
pub struct ExchangeSettings {
    /// An exchange with no pairs has XLM against its dollar.
    pub venues: BTreeMap<Venue, BTreeSet<Pair>>,
    /// In place of the venues' own WebSocket addresses.
    pub sockets: BTreeMap<Venue, String>,
    /// In place of the roots of the venues' own REST addresses.
    pub rests: BTreeMap<Venue, String>,
    /// The first wait after a failure. It doubles up to twelve times this.
    pub retry_wait: Duration,
    pub ping_every: Duration,
    /// The largest frame or response.
    pub max_bytes: usize,
}

impl Default for ExchangeSettings {
    fn default() -> Self {
        Self {
            venues: BTreeMap::new(),
            sockets: BTreeMap::new(),
            rests: BTreeMap::new(),
            // Kraken asks for no faster reconnects.
            retry_wait: Duration::from_secs(5),
            ping_every: Duration::from_secs(30),
            max_bytes: 64 << 20,
        }
    }
}

impl ExchangeSettings {
    pub(super) fn markets(&self) -> Result<Vec<(Venue, Vec<Pair>)>> {
        if self.retry_wait.is_zero() || self.ping_every.is_zero() {
            return Err(Error::Unusable("retry-wait and ping-every must be above zero".into()));
        }
        let mut endpoints = self.sockets.keys().chain(self.rests.keys());
        if let Some(venue) = endpoints.find(|venue| !self.venues.contains_key(venue)) {
            return Err(Error::Unusable(format!("{venue} has an endpoint, but is not fetched")));
        }
        let market = |(&venue, pairs): (&Venue, &BTreeSet<Pair>)| match venue.dialect() {
            None if pairs.is_empty() => Ok((venue, Vec::new())),
            None => Err(Error::Unusable(format!("{venue} has no pairs: all its rates are stored"))),
            Some(_) if pairs.len() > MAX_PAIRS => {
                Err(Error::Unusable(format!("{venue}: one process follows {MAX_PAIRS} pairs")))
            }
            Some(dialect) if pairs.is_empty() => {
                Ok((venue, Vec::from_iter(format!("XLM/{}", dialect.profile().dollar).parse())))
            }
            Some(_) => {
                let pairs = pairs.iter().map(|pair| venue.canonicalize(pair.clone()));
                Ok((venue, Vec::from_iter(pairs.collect::<BTreeSet<_>>())))
            }
        };
        self.venues.iter().map(market).collect()
    }

    pub(super) fn rest(&self, venue: Venue) -> Result<Url> {
        let own = venue.dialect().map_or(ecb::REST, |dialect| dialect.profile().rest);
        address(venue, self.rests.get(&venue).map_or(own, String::as_str), "http")
    }

    /// As the HTTP address that is asked to upgrade. `None` for the ECB.
    pub(super) fn socket(&self, venue: Venue) -> Result<Option<Url>> {
        let Some(dialect) = venue.dialect() else { return Ok(None) };
        let own = dialect.profile().socket;
        let mut url = address(venue, self.sockets.get(&venue).map_or(own, String::as_str), "ws")?;
        if url.path() == "/" {
            url.set_path(address(venue, own, "ws")?.path());
        }
        Ok(Some(url))
    }
}

/// The address itself is not quoted, as it may hold a password.
fn address(venue: Venue, text: &str, scheme: &str) -> Result<Url> {
    let rest = text.trim().strip_prefix(scheme);
    let rest = rest.filter(|rest| rest.starts_with("://") || rest.starts_with("s://"));
    rest.and_then(|rest| format!("http{rest}").parse().ok()).ok_or_else(|| {
        Error::Unusable(format!("{venue}: expected an address like {scheme}s://host/path"))
    })
}
