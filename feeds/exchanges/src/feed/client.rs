//! One venue over HTTP: its pace, its pauses, and what its refusals mean.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_services::{Retry, Transient, describe, http};
use reqwest::{
    RequestBuilder, Response, StatusCode, Upgraded,
    header::{self, HeaderMap},
};
use sha1::{Digest, Sha1};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::protocol::{Role, WebSocketConfig},
};
use url::Url;

use super::{ExchangeSettings, Result, locked};
use crate::{Error, Venue, model::excerpt};

const UPGRADE_TIMEOUT: Duration = Duration::from_secs(20);
/// For a whole reply, of which the ECB's history is the largest at some megabytes.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
/// Binance's longest ban.
const LONGEST_PAUSE: Duration = Duration::from_hours(72);
/// The longest wait after a failure, as a multiple of the first.
const LONGEST_WAIT_FACTOR: u32 = 12;
/// A command that is meant to end gives up after this many failures in a row.
const ATTEMPTS: u32 = 5;
/// RFC 6455's constant, with which a server shows that it understood the upgrade.
const ACCEPT_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub(super) type Socket = WebSocketStream<Upgraded>;

pub(super) struct VenueClient {
    pub(super) venue: Venue,
    pub(super) settings: ExchangeSettings,
    rest: Endpoint,
    socket: Option<Endpoint>,
    /// The earliest time for the next request.
    not_before: Mutex<Instant>,
}

/// Each has a client of its own, since only one of the two may be on loopback or need TLS.
struct Endpoint {
    url: Url,
    http: reqwest::Client,
}

impl Endpoint {
    fn new(url: Url) -> Result<Self> {
        let http = http::client(&url).http1_only().build();
        Ok(Self { url, http: http.map_err(|error| Error::Unusable(describe(&error)))? })
    }
}

/// The waits after failures in a row, without end.
pub(super) type Waits = Box<dyn Iterator<Item = Duration> + Send + Sync>;

impl VenueClient {
    pub(super) fn new(venue: Venue, settings: &ExchangeSettings) -> Result<Self> {
        Ok(Self {
            venue,
            settings: settings.clone(),
            rest: Endpoint::new(settings.rest(venue)?)?,
            socket: settings.socket(venue)?.map(Endpoint::new).transpose()?,
            not_before: Mutex::new(Instant::now()),
        })
    }

    fn policy(&self) -> Retry {
        Retry {
            first_wait: self.settings.retry_wait,
            longest_wait: self.longest_wait(),
            patience: None,
            ..Retry::default()
        }
    }

    pub(super) fn longest_wait(&self) -> Duration {
        self.settings.retry_wait.saturating_mul(LONGEST_WAIT_FACTOR)
    }

    pub(super) fn waits(&self) -> Waits {
        Box::new(self.policy().waits())
    }

    pub(super) async fn retry_forever<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        self.policy().run(|| attempt()).await
    }

    /// Counts attempts rather than time, since a venue may ask for a pause of hours.
    pub(super) async fn retry_briefly<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let attempts = AtomicU32::new(0);
        let counted = async || match attempt().await {
            Err(error) if error.is_transient() && attempts.fetch_add(1, Relaxed) + 1 < ATTEMPTS => {
                Err(error)
            }
            last => Ok(last),
        };
        self.retry_forever(counted).await?
    }

    /// The body and the headers of a successful reply.
    pub(super) async fn get(&self, path: &str) -> Result<(String, HeaderMap)> {
        self.wait_out_pause().await;
        self.pause(self.venue.dialect().map_or(Duration::ZERO, |it| it.profile().spacing));
        let url = format!("{}{path}", self.rest.url.as_str().trim_end_matches('/'));
        let response = self.send(self.rest.http.get(url).timeout(REQUEST_TIMEOUT)).await?;
        let headers = response.headers().clone();
        Ok((self.body(response).await?, headers))
    }

    /// A WebSocket, opened by an HTTP client so that TLS, proxies and pauses are the same.
    pub(super) async fn connect(&self, query: Option<&str>) -> Result<Socket> {
        let socket = self.socket.as_ref().ok_or_else(|| self.refused("it has no socket"))?;
        let mut url = socket.url.clone();
        if query.is_some() {
            url.set_query(query);
        }
        let key = STANDARD.encode(rand::random::<[u8; 16]>());
        let request = (socket.http.get(url))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let response = timeout(UPGRADE_TIMEOUT, self.send(request)).await;
        let response = response.map_err(|_| self.unavailable("its socket does not answer"))??;
        let proof = STANDARD.encode(Sha1::digest(key + ACCEPT_SUFFIX));
        if response.headers().get(header::SEC_WEBSOCKET_ACCEPT).is_none_or(|it| *it != proof) {
            return Err(self.unavailable("its address is no WebSocket"));
        }
        let stream = response.upgrade().await.map_err(|error| self.failed(error))?;
        let limit = Some(self.settings.max_bytes);
        let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
        Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
    }

    /// Holds back every request for as long as the venue asks, or else for the longest back-off.
    pub(super) fn limited(&self, wait: Option<Duration>) -> Error {
        let wait = wait.unwrap_or_else(|| self.longest_wait()).min(LONGEST_PAUSE);
        self.pause(wait);
        Error::Limited { venue: self.venue, wait }
    }

    pub(super) fn refused(&self, why: &str) -> Error {
        Error::Refused { venue: self.venue, why: excerpt(why) }
    }

    pub(super) fn unavailable(&self, why: &str) -> Error {
        Error::Unavailable { venue: self.venue, why: excerpt(why) }
    }

    fn failed(&self, error: reqwest::Error) -> Error {
        self.unavailable(&describe(&error.without_url()))
    }

    fn pause(&self, wait: Duration) {
        let mut not_before = locked(&self.not_before);
        *not_before = (*not_before).max(Instant::now() + wait);
    }

    async fn wait_out_pause(&self) {
        let due = || *locked(&self.not_before);
        while due() > Instant::now() {
            sleep_until(due()).await;
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.failed(error))?;
        let status = response.status();
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::IM_A_TEAPOT) {
            return Err(self.limited(http::retry_after(response.headers())));
        }
        if status == StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS {
            return Err(self.refused(&format!(
                "it does not serve this machine's country (HTTP 451). Leave {} out of --venue, or \
                 run in a country that it serves",
                self.venue
            )));
        }
        let path = response.url().path().to_owned();
        let why = format!("{status} for {path}: {}", self.body(response).await.unwrap_or_default());
        // A 403 is retried, since it often comes from a firewall and passes.
        let is_final = [400, 401, 404].contains(&status.as_u16());
        Err(if is_final { self.refused(&why) } else { self.unavailable(&why) })
    }

    async fn body(&self, mut response: Response) -> Result<String> {
        let mut body = Vec::new();
        let limit = self.settings.max_bytes;
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(error))? {
            if body.len() + chunk.len() > limit {
                return Err(self.unavailable(&format!("a reply exceeds max-bytes, {limit}")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}
