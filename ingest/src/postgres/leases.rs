//! Leases, as advisory locks on a connection of their own.
//!
//! The server frees a process's leases the moment that it dies, and those of one that is frozen or
//! cut off once its connection has been silent for [`IDLE_TIMEOUT`].

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use ledgerproof_services::Postgres;
use sqlx::{AssertSqlSafe, Executor, PgConnection};
use tokio::{runtime::Handle, sync::Mutex};

use crate::served::Lease;

/// Tells the connection that holds leases from those that hold a commit's locks.
pub(super) const APPLICATION_NAME: &str = "ledgerproof leases";
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const HEARTBEAT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Leases(Mutex<Option<PgConnection>>);

struct LeaseGuard {
    key: i64,
    leases: Arc<Leases>,
    runtime: Handle,
}

impl Leases {
    pub(super) async fn take(
        self: &Arc<Self>,
        client: &Postgres,
        key: i64,
    ) -> sqlx::Result<Option<Lease>> {
        let try_lock = || self.query("SELECT pg_try_advisory_lock($1)", key);
        // There may be no connection yet, or one that died with an earlier server.
        let is_taken = if let Ok(is_taken) = try_lock().await {
            is_taken
        } else {
            self.connect(client).await?;
            try_lock().await?
        };
        let held = || LeaseGuard { key, leases: self.clone(), runtime: Handle::current() };
        Ok(is_taken.then(|| Arc::new(held()) as Lease))
    }

    async fn connect(self: &Arc<Self>, client: &Postgres) -> sqlx::Result<()> {
        let mut slot = self.0.lock().await;
        if slot.is_none() {
            let mut connection = client.connect_as(APPLICATION_NAME).await?;
            let settings = format!(
                "SET client_min_messages = error; SET idle_session_timeout = {}",
                IDLE_TIMEOUT.as_millis()
            );
            connection.execute(AssertSqlSafe(settings)).await?;
            *slot = Some(connection);
            tokio::spawn(keep_alive(Arc::downgrade(self)));
        }
        Ok(())
    }

    /// If this fails or is dropped halfway, the connection goes and every lease with it. At worst,
    /// two writers then do the same work.
    async fn query(&self, sql: &'static str, key: i64) -> sqlx::Result<bool> {
        let mut slot = self.0.lock().await;
        let mut connection = slot.take().ok_or(sqlx::Error::PoolClosed)?;
        let answer = sqlx::query_scalar(sql).bind(key).fetch_one(&mut connection);
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, answer).await;
        let answer = answer.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))??;
        *slot = Some(connection);
        Ok(answer)
    }
}

async fn keep_alive(leases: Weak<Leases>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(leases) = leases.upgrade() else { return };
        if leases.query("SELECT $1 = 0", 0).await.is_err() {
            return;
        }
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        let leases = self.leases.clone();
        let key = self.key;
        self.runtime.spawn(async move { leases.query("SELECT pg_advisory_unlock($1)", key).await });
    }
}
