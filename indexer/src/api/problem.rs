//! Errors, as RFC 9457 `application/problem+json`.

use std::fmt::Display;

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use ledgerproof_ingest::{Error, reader::Unavailable};
use ledgerproof_services::{StoreError, describe};
use schemars::JsonSchema;
use serde::Serialize;

use crate::exit::Exit;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

pub(super) type Result<T> = std::result::Result<T, Problem>;

/// Why a request was not answered.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(super) struct Problem {
    /// The name of the HTTP status.
    title: &'static str,
    status: u16,
    detail: String,
    /// The parameter at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    parameter: Option<String>,
    /// For a stream's reader whose id is of another history: the id to connect with instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    resume_after: Option<String>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            title,
            status: status.as_u16(),
            detail: detail.to_string(),
            parameter: None,
            resume_after: None,
        }
    }

    pub(super) fn parameter(name: &str, why: impl Display) -> Self {
        let problem = Self::new(StatusCode::BAD_REQUEST, format!("{name}: {why}"));
        Self { parameter: Some(name.to_owned()), ..problem }
    }

    pub(super) fn resuming_after(self, id: String) -> Self {
        Self { resume_after: Some(id), ..self }
    }

    pub(super) fn detail(&self) -> &str {
        &self.detail
    }

    pub(super) fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(super) fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub(super) fn timed_out() -> Self {
        let detail = "this took longer than request-timeout: ask for fewer ledgers, or try again";
        Self::new(StatusCode::GATEWAY_TIMEOUT, detail)
    }

    /// Unlike other internal errors it is shown, since it names only a ledger and a table.
    pub(super) fn damaged(ledger: &Unavailable) -> Self {
        tracing::error!("{ledger}; run `ledgerproof repair BUCKET`");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, ledger)
    }

    /// A stored ledger that neither the lake nor the bucket could give.
    pub(super) fn unread(ledger: &Unavailable) -> Self {
        if ledger.is_damaged() {
            return Self::damaged(ledger);
        }
        tracing::warn!("{ledger}");
        Self::unavailable(ledger)
    }

    /// Only an edit by hand can have stored it.
    pub(super) fn bad_number(stored: &str) -> Self {
        tracing::error!("{stored:?} is stored where it cannot be; run `ledgerproof repair`");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the served tier is damaged")
    }

    /// As a command reports it.
    pub(super) fn into_failure(self) -> anyhow::Error {
        let exit = match self.status {
            400 => Exit::Usage,
            503 => Exit::Unreachable,
            _ => Exit::Failed,
        };
        exit.because(anyhow::Error::msg(self.detail))
    }

    /// The cause goes to the log alone, as it can name the operator's hosts.
    pub(super) fn internal(cause: &(dyn std::error::Error + 'static)) -> Self {
        tracing::error!("{}", describe(cause));
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server's log has the cause")
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let detail = match &error {
            StoreError::Unreachable { store, .. } => format!("{store} is unreachable"),
            StoreError::Busy { store, .. } => format!("{store} is busy"),
            _ => return Self::internal(&error),
        };
        tracing::warn!("{}", describe(&error));
        Self::unavailable(detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            Error::Bucket(error) => {
                tracing::warn!("{}", describe(&error));
                Self::unavailable("the bucket cannot be read")
            }
            other => Self::internal(&other),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response()
    }
}
