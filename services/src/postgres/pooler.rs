//! Refuses a pooler that moves a client from one session to another.
//!
//! Leases, prepared statements and the API's read-only mode belong to a session. Under transaction
//! pooling they would pass to other clients, and a lease would never be freed.

use sqlx::{Executor, PgConnection, Row};

pub(super) const ADVICE: &str = "it is behind a pooler in transaction or statement mode, and \
    ledgerproof needs sessions of its own. Set pool_mode = session, or connect to Postgres directly";

/// Whether each of two open connections keeps one server process to itself.
pub(super) async fn keeps_sessions(
    one: &mut PgConnection,
    other: &mut PgConnection,
) -> sqlx::Result<bool> {
    // A pooler may hand out the process that was freed last, or take them in turn.
    let of_one = [backend_pid(one).await?, backend_pid(one).await?];
    let of_other = [backend_pid(other).await?, backend_pid(other).await?];
    Ok(of_one[0] == of_one[1] && of_other[0] == of_other[1] && of_one[0] != of_other[0])
}

/// Not as a prepared statement, which is what fails behind such a pooler.
async fn backend_pid(connection: &mut PgConnection) -> sqlx::Result<i32> {
    connection.fetch_one("SELECT pg_backend_pid()").await?.try_get(0)
}
