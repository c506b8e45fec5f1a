//! Leases, as advisory locks on a connection of their own.
//!
//! The server frees a process's leases the moment that it dies, and those of one that is frozen or
//! cut off once its connection has been silent for [`SILENCE`].

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use sqlx::{AssertSqlSafe, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::{runtime::Handle, sync::Mutex};

use super::{CONNECT_TIMEOUT, Postgres};
use crate::served::Lease;

/// Tells the connection that holds leases from those that hold a commit's locks.
pub(super) const APPLICATION_NAME: &str = "ledgerproof leases";
const SILENCE: Duration = Duration::from_secs(30);
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Leases(Mutex<Option<PgConnection>>);

struct Held {
    key: i64,
    leases: Arc<Leases>,
    runtime: Handle,
}

impl Leases {
    pub(super) async fn take(
        self: &Arc<Self>,
        options: &PgConnectOptions,
        key: i64,
    ) -> sqlx::Result<Option<Lease>> {
        let try_lock = || self.ask("SELECT pg_try_advisory_lock($1)", key);
        // There may be no connection yet, or one that died with an earlier server.
        let is_taken = if let Ok(is_taken) = try_lock().await {
            is_taken
        } else {
            self.connect(options).await?;
            try_lock().await?
        };
        let held = || Held { key, leases: self.clone(), runtime: Handle::current() };
        Ok(is_taken.then(|| Arc::new(held()) as Lease))
    }

    async fn connect(self: &Arc<Self>, options: &PgConnectOptions) -> sqlx::Result<()> {
        let mut slot = self.0.lock().await;
        if slot.is_none() {
            let options = options.clone().application_name(APPLICATION_NAME);
            let mut connection = Postgres::connect(&options).await?;
            let settings = format!(
                "SET client_min_messages = error; SET idle_session_timeout = {}",
                SILENCE.as_millis()
            );
            connection.execute(AssertSqlSafe(settings)).await?;
            *slot = Some(connection);
            tokio::spawn(keep_alive(Arc::downgrade(self)));
        }
        Ok(())
    }

    /// If this fails or is dropped halfway, the connection goes and every lease with it. That can
    /// only double some work.
    async fn ask(&self, sql: &'static str, key: i64) -> sqlx::Result<bool> {
        let mut slot = self.0.lock().await;
        let mut connection = slot.take().ok_or(sqlx::Error::PoolClosed)?;
        let answer = sqlx::query_scalar(sql).bind(key).fetch_one(&mut connection);
        let answer = tokio::time::timeout(CONNECT_TIMEOUT, answer).await;
        let answer = answer.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))??;
        *slot = Some(connection);
        Ok(answer)
    }
}

async fn keep_alive(leases: Weak<Leases>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(leases) = leases.upgrade() else { return };
        if leases.ask("SELECT $1 = 0", 0).await.is_err() {
            return;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (leases, key) = (self.leases.clone(), self.key);
        self.runtime.spawn(async move { leases.ask("SELECT pg_advisory_unlock($1)", key).await });
    }
}
