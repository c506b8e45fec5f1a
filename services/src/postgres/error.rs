//! Which of Postgres's errors are transient.

use super::TLS_ADVICE;
use crate::{Store, StoreError, StoreUrl};

/// Prefixes of the SQLSTATE codes for a broken connection, and a server that is stopping or starting.
const DOWN: [&str; 2] = ["08", "57P"];

const TRANSIENT: [&str; 6] = [
    "25P03", // the transaction was idle for too long
    "40001", // serialization failure
    "40P01", // deadlock
    "53",    // out of connections, memory or disk
    "55P03", // a lock timed out
    "57014", // the statement timed out
];

/// `PgBouncer` reports every error as a protocol violation. These words mark those that are permanent.
const PROTOCOL_VIOLATION: &str = "08P01";
const POOLER_REFUSALS: [&str; 5] =
    ["authentication", "does not exist", "no such", "not allowed", "unsupported"];

pub(super) fn classify(url: &StoreUrl, error: sqlx::Error) -> StoreError {
    let store = Store::Served;
    let code = code(&error).unwrap_or_default();
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| code.starts_with(prefix));
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => {
            StoreError::unreachable(store, &url.address(), error)
        }
        sqlx::Error::Tls(why) => StoreError::refused(store, format!("{why}. {TLS_ADVICE}")),
        sqlx::Error::Database(error) => {
            let message = error.message();
            let is_pooler_refusal = code == PROTOCOL_VIOLATION
                && POOLER_REFUSALS.iter().any(|words| message.contains(words));
            if is_among(&DOWN) && !is_pooler_refusal {
                StoreError::unreachable(store, &url.address(), message)
            } else if is_among(&TRANSIENT) {
                StoreError::busy(store, message)
            } else {
                StoreError::refused(store, message)
            }
        }
        other => StoreError::refused(store, other),
    }
}

/// The SQLSTATE.
pub(super) fn code(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}
