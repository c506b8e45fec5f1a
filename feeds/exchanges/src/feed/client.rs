//! One venue over HTTP: its pace, its pauses, and what its refusals mean.

use std::{sync::Mutex, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_services::describe;
use reqwest::{
    RequestBuilder, Response, StatusCode, Upgraded,
    header::{self, HeaderMap},
};
use sha1::{Digest, Sha1};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::protocol::{Role, WebSocketConfig},
};
use url::Url;

use super::{Result, Settings, locked};
use crate::{Error, Venue, model::excerpt};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a whole reply, of which the ECB's history is the largest at some megabytes.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
/// Binance's longest ban.
const LONGEST_PAUSE: Duration = Duration::from_hours(72);
/// The longest back-off, in first waits.
const LONGEST_WAITS: u32 = 12;
/// A command that is meant to end gives up after this many failures in a row.
const ATTEMPTS: u32 = 5;
/// RFC 6455's constant, with which a server shows that it understood the upgrade.
const ACCEPT_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub(super) type Socket = WebSocketStream<Upgraded>;

pub(super) struct Client {
    pub(super) venue: Venue,
    pub(super) settings: Settings,
    http: reqwest::Client,
    rest: Url,
    socket: Option<Url>,
    /// The earliest time for the next request.
    not_before: Mutex<Instant>,
}

/// Waits that double, with jitter so that processes do not return together.
pub(super) struct Backoff {
    first: Duration,
    pub(super) failures: u32,
}

impl Backoff {
    pub(super) fn longest(&self) -> Duration {
        self.first.saturating_mul(LONGEST_WAITS)
    }

    pub(super) fn next(&mut self) -> Duration {
        let wait = self.first.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        let wait = wait.min(self.longest());
        wait.saturating_add(wait / 1_000 * rand::random_range(0..250))
    }
}

impl Client {
    pub(super) fn new(venue: Venue, settings: &Settings) -> Result<Self> {
        // It fails only if a provider is installed already.
        #[allow(
            deprecated,
            reason = "ring is the provider that the stores' clients are built with"
        )]
        let _installed = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .user_agent(concat!("ledgerproof/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .http1_only()
            .build()
            .map_err(|error| Error::Unusable(describe(&error)))?;
        let (rest, socket) = (settings.rest(venue)?, settings.socket(venue)?);
        let not_before = Mutex::new(Instant::now());
        Ok(Self { venue, settings: settings.clone(), http, rest, socket, not_before })
    }

    pub(super) fn backoff(&self) -> Backoff {
        Backoff { first: self.settings.retry_wait, failures: 0 }
    }

    /// Tries again after passing failures: a few times, or without end if `is_patient`.
    pub(super) async fn retry<T>(
        &self,
        is_patient: bool,
        attempt: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let mut backoff = self.backoff();
        loop {
            match attempt().await {
                Err(error)
                    if error.is_transient() && (is_patient || backoff.failures + 1 < ATTEMPTS) =>
                {
                    tracing::warn!("{}; trying again", describe(&error));
                    sleep(backoff.next()).await;
                }
                done => return done,
            }
        }
    }

    /// The body and the headers of a successful reply.
    pub(super) async fn get(&self, path: &str) -> Result<(String, HeaderMap)> {
        self.wait_out_pause().await;
        self.pause(self.venue.dialect().map_or(Duration::ZERO, |it| it.profile().spacing));
        let url = format!("{}{path}", self.rest.as_str().trim_end_matches('/'));
        let response = self.send(self.http.get(url).timeout(REQUEST_TIMEOUT)).await?;
        let headers = response.headers().clone();
        Ok((self.body(response).await?, headers))
    }

    /// A WebSocket, by way of the same client so that TLS, proxies and pauses are the same.
    pub(super) async fn connect(&self, query: Option<&str>) -> Result<Socket> {
        let mut url = self.socket.clone().ok_or_else(|| self.refused("it has no socket"))?;
        if query.is_some() {
            url.set_query(query);
        }
        let key = STANDARD.encode(rand::random::<[u8; 16]>());
        let request = (self.http.get(url))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let response = timeout(CONNECT_TIMEOUT * 2, self.send(request)).await;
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
        let wait = wait.unwrap_or_else(|| self.backoff().longest()).min(LONGEST_PAUSE);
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
            let wait = response.headers().get(header::RETRY_AFTER);
            let seconds = wait.and_then(|wait| wait.to_str().ok()?.trim().parse().ok());
            return Err(self.limited(seconds.map(Duration::from_secs)));
        }
        let path = response.url().path().to_owned();
        let why = format!("{status} for {path}: {}", self.body(response).await.unwrap_or_default());
        // A 403 is as often a firewall's passing whim.
        let is_final = [400, 401, 404, 451].contains(&status.as_u16());
        Err(if is_final { self.refused(&why) } else { self.unavailable(&why) })
    }

    async fn body(&self, mut response: Response) -> Result<String> {
        let (mut body, limit) = (Vec::new(), self.settings.max_bytes);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(error))? {
            if body.len() + chunk.len() > limit {
                return Err(self.unavailable(&format!("a reply exceeds max-bytes, {limit}")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}
