//! Requests to the source: paced, bounded in time and size, and retried.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use ledgerproof_services::{Retry, Transient, describe, http};
use reqwest::{
    Client, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::locked;
use crate::{
    Error,
    model::{config::MirrorSettings, reply},
};

/// The most that a `Retry-After` is granted.
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// The pause after a 429 that names none. Hosted sources count their quota by the minute, which
/// five attempts then outlast.
const QUOTA_PAUSE: Duration = Duration::from_secs(15);
/// A source that has never answered is more likely mistyped than busy.
const FIRST_CONTACT_ATTEMPTS: u32 = 3;

/// What the source wants to see, if anything.
#[derive(Clone, Default)]
pub struct MirrorCredentials {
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
        credentials: MirrorCredentials,
        settings: &MirrorSettings,
    ) -> Result<Self, Error> {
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
        let client = http::client(url)
            .default_headers(headers)
            .redirect(Policy::none())
            .timeout(Duration::from_secs(settings.timeout_seconds.into()));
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
        let request = Bytes::from(request);
        let read = Arc::new(read);
        let attempts = AtomicU32::new(0);
        // The inner result is final: the mirror file limits attempts, and the policy only time.
        let attempt = || async {
            let read = Arc::clone(&read);
            let answer = match self.send(request.clone()).await {
                Ok(body) => tokio::task::spawn_blocking(move || read(&body)).await?,
                Err(error) => Err(error),
            };
            let is_last = attempts.fetch_add(1, Relaxed) + 1 >= self.allowed_attempts();
            match answer.map_err(|error| self.mask(error)) {
                Err(error) if error.is_transient() && !is_last => Err(error),
                answer => Ok(answer),
            }
        };
        let policy =
            Retry { longest_wait: Duration::from_mins(1), patience: None, ..Retry::default() };
        policy.run(attempt).await?
    }

    fn allowed_attempts(&self) -> u32 {
        if self.has_answered.load(Relaxed) {
            self.attempts
        } else {
            self.attempts.min(FIRST_CONTACT_ATTEMPTS)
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
        if let Some(wait) = requested_pause(&response) {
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

fn requested_pause(response: &Response) -> Option<Duration> {
    match (response.status(), http::retry_after(response.headers())) {
        (status, _) if status.is_success() => None,
        (StatusCode::TOO_MANY_REQUESTS, None) => Some(QUOTA_PAUSE),
        (_, pause) => pause.map(|pause| pause.min(LONGEST_PAUSE)),
    }
}
