//! Which of ClickHouse's errors are transient.

use std::time::Duration;

use clickhouse::error::Error as ClientError;

use crate::{Store, StoreError, StoreUrl, Transient, http};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

const TRANSIENT_CODES: &[u32] = &[
    159, // TIMEOUT_EXCEEDED
    201, // QUOTA_EXCEEDED
    202, // TOO_MANY_SIMULTANEOUS_QUERIES
    203, // NO_FREE_CONNECTION
    209, // SOCKET_TIMEOUT
    210, // NETWORK_ERROR
    236, // ABORTED, as the server stops
    241, // MEMORY_LIMIT_EXCEEDED, which counts other users' statements too
    242, // TABLE_IS_READ_ONLY: a replica has lost Keeper
    243, // NOT_ENOUGH_SPACE, which merges and retention can free
    252, // TOO_MANY_PARTS
    279, // ALL_CONNECTION_TRIES_FAILED: a shard is down
    285, // TOO_FEW_LIVE_REPLICAS
    286, // UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE
    289, // REPLICA_IS_NOT_IN_QUORUM
    319, // UNKNOWN_STATUS_OF_INSERT
    369, // ALL_REPLICAS_ARE_STALE
    439, // CANNOT_SCHEDULE_TASK
    473, // DEADLOCK_AVOIDED
    692, // TOO_MANY_MUTATIONS
    745, // SERVER_OVERLOADED
    999, // KEEPER_EXCEPTION
];

pub(super) async fn classify(url: &StoreUrl, error: ClientError) -> StoreError {
    match error {
        ClientError::Network(_) | ClientError::TimedOut => {
            StoreError::unreachable(Store::Lake, &url.address(), error)
        }
        ClientError::BadResponse(message) => {
            let is_transient = match exception_code(&message) {
                Some(code) => TRANSIENT_CODES.contains(&code),
                None => proxy_error_is_transient(url).await,
            };
            if is_transient {
                StoreError::busy(Store::Lake, message)
            } else {
                StoreError::refused(Store::Lake, message)
            }
        }
        other => StoreError::refused(Store::Lake, other),
    }
}

fn exception_code(message: &str) -> Option<u32> {
    let (_, rest) = message.split_once("Code: ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// An error with no code is not ClickHouse's own, and the client library drops its HTTP status. So
/// this asks for `/ping`, which tells a proxy that is overloaded, or has recovered by now, from an
/// address where no ClickHouse is served.
async fn proxy_error_is_transient(url: &StoreUrl) -> bool {
    let ping = async {
        let client = http::client(url.url()).no_proxy().timeout(PROBE_TIMEOUT).build()?;
        let reply = client.get(format!("{}/ping", url.origin())).send().await?;
        reqwest::Result::Ok(reply.status().is_transient() || reply.text().await?.trim() == "Ok.")
    };
    ping.await.unwrap_or(true)
}
