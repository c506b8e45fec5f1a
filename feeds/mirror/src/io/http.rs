//! Requests to the source: paced, bounded in time and size, and retried.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use ledgerproof_services::describe;
use reqwest::{
    Client, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use tokio::time::{Instant, sleep_until};
use url::{Host, Url};

use super::locked;
use crate::{
    Error,
    model::{config::Settings, reply},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait doubles from this after each failed attempt.
const FIRST_WAIT: Duration = Duration::from_millis(200);
/// Also the most that a `Retry-After` is granted.
const LONGEST_WAIT: Duration = Duration::from_mins(2);
/// A source that has never answered is more likely mistyped than busy.
const FIRST_CONTACT_ATTEMPTS: u32 = 3;

/// What the source wants to see, if anything.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Sent as a bearer token.
    pub token: Option<String>,
    /// Sent as `x-hasura-admin-secret`.
    pub admin_secret: Option<String>,
}

pub(super) struct Http {
    client: Client,
    url: Url,
    secrets: Vec<String>,
    attempts: u32,
    max_response_mib: u32,
    gap: Duration,
    /// When the next request may leave. All walks share it, so a 429 slows them all.
    next_turn: Mutex<Instant>,
    has_answered: AtomicBool,
}

impl Http {
    pub(super) fn new(
        url: &Url,
        credentials: Credentials,
        settings: &Settings,
    ) -> Result<Self, Error> {
        #[expect(deprecated, reason = "the other provider needs aws-lc, which is slow to build")]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut secrets = Vec::new();
        for (name, prefix, secret) in [
            (AUTHORIZATION, "Bearer ", credentials.token),
            (HeaderName::from_static("x-hasura-admin-secret"), "", credentials.admin_secret),
        ] {
            let Some(secret) = secret.as_deref().map(str::trim).filter(|it| !it.is_empty()) else {
                continue;
            };
            let mut value = HeaderValue::from_str(&format!("{prefix}{secret}"))
                .map_err(|_| Error::Usage(format!("the secret for {name} is not one line")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
            secrets.push(secret.to_owned());
        }
        // A redirect would carry the secret to wherever it points.
        let client = Client::builder()
            .default_headers(headers)
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(Duration::from_secs(settings.timeout_seconds.into()));
        let client = if is_loopback(url) { client.no_proxy() } else { client };
        Ok(Self {
            client: client.build().map_err(|error| Error::Usage(describe(&error)))?,
            url: url.clone(),
            secrets,
            attempts: settings.attempts,
            max_response_mib: settings.max_response_mib,
            gap: Duration::from_secs(1) / settings.requests_per_second,
            next_turn: Mutex::new(Instant::now()),
            has_answered: AtomicBool::new(false),
        })
    }

    /// Sends a request, and reads its reply off the async threads.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        request: String,
        read: impl Fn(&[u8]) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let (request, read) = (Bytes::from(request), Arc::new(read));
        let (mut attempt, mut wait) = (1, FIRST_WAIT);
        loop {
            let read = Arc::clone(&read);
            let answer = match self.send(request.clone()).await {
                Ok(body) => tokio::task::spawn_blocking(move || read(&body)).await?,
                Err(error) => Err(error),
            };
            let most =
                if self.has_answered.load(Relaxed) { u32::MAX } else { FIRST_CONTACT_ATTEMPTS };
            match answer.map_err(|error| self.mask(error)) {
                Err(Error::Unreachable(why)) if attempt < self.attempts.min(most) => {
                    tracing::warn!("the source failed, and is asked again: {why}");
                    tokio::time::sleep(wait.mul_f64(rand::random_range(0.5..1.0))).await;
                }
                answer => return answer,
            }
            (attempt, wait) = (attempt + 1, LONGEST_WAIT.min(wait * 2));
        }
    }

    async fn send(&self, request: Bytes) -> Result<Vec<u8>, Error> {
        let turn = {
            let mut next = locked(&self.next_turn);
            let turn = Instant::now().max(*next);
            *next = turn + self.gap;
            turn
        };
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
        let sent = self.client.post(self.url.clone()).body(request).send().await;
        let response = sent.map_err(|error| self.unreachable(error))?;
        self.has_answered.store(true, Relaxed);
        let status = response.status();
        if let Some(wait) = retry_after(&response) {
            let mut next = locked(&self.next_turn);
            *next = (Instant::now() + wait).max(*next);
        }
        let body = self.body(response).await?;
        let answer = || format!("HTTP {status} \"{}\"", reply::excerpt(&body));
        match status {
            StatusCode::OK => Ok(body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::Denied(answer())),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => {
                Err(Error::Unreachable(answer()))
            }
            // A file server's answer to a POST.
            StatusCode::NOT_IMPLEMENTED => Err(Error::NotGraphql(answer())),
            _ if status.is_server_error() => Err(Error::Unreachable(answer())),
            // Some servers give GraphQL's own errors a status.
            _ => match reply::data::<serde::de::IgnoredAny>(&body) {
                Ok(_) | Err(Error::NotGraphql(_)) => Err(Error::NotGraphql(answer())),
                Err(error) => Err(error),
            },
        }
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            if (body.len() + chunk.len()) as u64 > u64::from(self.max_response_mib) << 20 {
                return Err(Error::Protocol(format!(
                    "a response is larger than max_response_mib ({}): raise that, or lower page_rows",
                    self.max_response_mib
                )));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let origin = self.url.origin().ascii_serialization();
        Error::Unreachable(format!("{origin}: {}", describe(&error.without_url())))
    }

    /// A server may quote the secret that it refuses.
    fn mask(&self, mut error: Error) -> Error {
        if let Error::Denied(text)
        | Error::Unreachable(text)
        | Error::NotGraphql(text)
        | Error::Rejected(text) = &mut error
        {
            for secret in &self.secrets {
                *text = text.replace(secret, "***");
            }
        }
        error
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER).filter(|_| !response.status().is_success())?;
    Some(Duration::from_secs(header.to_str().ok()?.trim().parse().ok()?).min(LONGEST_WAIT))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}
