//! `sync --follow`: each entity on its own schedule, for as long as it takes.

use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt, future::Shared, stream::FuturesUnordered};
use ledgerproof_services::describe;
use tokio::time::sleep;

use super::{
    Mirror,
    reconcile::{DeletionGuard, Reconciliation},
    session::WriterSession,
    source::Upstream,
    sync::{Rescan, Syncer},
};
use crate::{
    Counts, Error, MassDeletion,
    model::{entity::Entity, query::Blocks, state::is_due},
};

/// Introspection is the source's largest reply, so it is asked for only once in this many polls.
const POLLS_PER_SCHEMA: u32 = 10;

/// How long a stop may take: time for the batches that are begun, and then to free the lease.
const STOP_TIMEOUT: Duration = Duration::from_secs(25);

impl Mirror {
    /// Syncs the named entities, or all, until `stop`. Deletable ones are also reconciled every
    /// `reconcile_seconds`, since no other writer can run meanwhile.
    ///
    /// Once it has started, it outlasts outages of the source and of ClickHouse, and logs them.
    pub async fn follow(
        &self,
        entities: &[String],
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let entities = self.config.select(entities)?;
        // Shared, so that a session which fails while stopping still sees the stop.
        let stop = stop.shared();
        let overdue = stop.clone().then(|()| sleep(STOP_TIMEOUT));
        tokio::select! {
            ended = Box::pin(self.follow_in_sessions(&entities, stop)) => ended,
            () = overdue => {
                tracing::warn!("stopped before ClickHouse answered; the lease is left to run out");
                Ok(())
            }
        }
    }

    async fn follow_in_sessions(
        &self,
        entities: &[&Entity],
        stop: Shared<impl Future<Output = ()>>,
    ) -> Result<(), Error> {
        let mut has_started = false;
        loop {
            let opened = tokio::select! {
                opened = async { Ok::<_, Error>((self.source().await?, self.store().await?)) } => opened,
                () = stop.clone() => return Ok(()),
            };
            let attempt = async {
                let (source, store) = opened?;
                let session = tokio::select! {
                    session = WriterSession::begin(&store, source.settings) => session?,
                    () = stop.clone() => return Ok(Ended::Stopped),
                };
                has_started = true;
                let work = async {
                    tokio::select! {
                        claimed = self.claim(&session, &source) => claimed?,
                        () = stop.clone() => return Ok(Ended::Stopped),
                    }
                    self.warn_of_left_out(&source);
                    follow_all(&session, &source, entities, stop.clone()).await
                };
                session.run(Box::pin(work)).await
            };
            match attempt.await {
                Ok(Ended::Stopped) => return Ok(()),
                Ok(Ended::NewSchema) => tracing::info!("the source's schema has changed"),
                Err(error) if has_started && is_worth_restarting(&error) => {
                    tracing::warn!("{}", describe(&error));
                    tokio::select! {
                        () = sleep(poll_interval(self.config.settings.poll_seconds)) => {}
                        () = stop.clone() => return Ok(()),
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }
}

enum Ended {
    Stopped,
    NewSchema,
}

fn is_worth_restarting(error: &Error) -> bool {
    !matches!(
        error,
        Error::Usage(_)
            | Error::Denied(_)
            | Error::LeaseHeld(_)
            | Error::Database(_)
            | Error::OtherSource(_)
    )
}

fn poll_interval(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}

async fn follow_all(
    session: &WriterSession<'_>,
    source: &Upstream<'_>,
    entities: &[&Entity],
    stop: Shared<impl Future<Output = ()>>,
) -> Result<Ended, Error> {
    tokio::select! {
        tracked = session.track(source) => tracked?,
        () = stop.clone() => return Ok(Ended::Stopped),
    }
    // Unordered, since a failure must not wait for entities that never end.
    let mut followers: FuturesUnordered<_> =
        entities.iter().map(|it| follow_one(session, source, it)).collect();
    let mut ended = tokio::select! {
        watched = await_new_schema(session, source) => watched.map(|()| Ended::NewSchema),
        Err(error) = followers.by_ref().try_collect::<()>() => Err(error),
        () = stop => Ok(Ended::Stopped),
    };
    // For as long as the lease is kept, the entities finish the batches that they have begun.
    let mut last_turns = followers.take_until(Box::pin(session.finish_batches()));
    while let Some(turn) = last_turns.next().await {
        match turn {
            Err(error) if ended.is_ok() && !is_worth_restarting(&error) => ended = Err(error),
            Err(error) => tracing::warn!("{}", describe(&error)),
            Ok(()) => {}
        }
    }
    ended
}

async fn await_new_schema(session: &WriterSession<'_>, source: &Upstream<'_>) -> Result<(), Error> {
    loop {
        for _ in 0..POLLS_PER_SCHEMA {
            sleep(poll_interval(source.settings.poll_seconds)).await;
            source.refresh().await?;
            session.track(source).await?;
        }
        if source.has_new_schema().await? {
            return Ok(());
        }
    }
}

/// Returns at once for an entity that a finding holds back.
async fn follow_one(
    session: &WriterSession<'_>,
    source: &Upstream<'_>,
    entity: &Entity,
) -> Result<(), Error> {
    let name = &entity.name;
    let syncer = match Syncer::open(session, source, entity).await {
        Err(findings @ Error::Findings(_)) => {
            tracing::error!("{name} is not followed: {findings}");
            return Ok(());
        }
        opened => opened?,
    };
    loop {
        match turn(&syncer, source).await {
            Ok(Counts { written: 0, deleted: 0, .. }) => {}
            Ok(Counts { written, deleted, .. }) => {
                tracing::info!("{name}: {written} written, {deleted} deleted");
            }
            // One entity's trouble leaves the others running, unless it left a write in doubt.
            Err(
                error @ (Error::Findings(_)
                | Error::Unreachable(_)
                | Error::Rejected(_)
                | Error::Protocol(_)),
            ) if session.has_no_pending_batch(name) => {
                tracing::error!("{name}: {error}");
            }
            Err(error) => return Err(error),
        }
        sleep(poll_interval(source.settings.poll_seconds)).await;
    }
}

async fn turn(syncer: &Syncer<'_>, source: &Upstream<'_>) -> Result<Counts, Error> {
    let writer = &syncer.writer;
    let session = syncer.writer.session;
    let mut counts = syncer.pass(Rescan::WhenDue).await?;
    let now = session.store.now();
    if writer.entity.deletable
        && is_due(writer.state().reconciled_at, source.settings.reconcile_seconds, now)
    {
        let _turn = session.rescans.acquire().await;
        let guard = DeletionGuard { mass: MassDeletion::Refuse, keeps_a_row: false };
        let settled = Reconciliation::through(writer, source, Blocks::default(), guard).run().await;
        // A refusal would only be repeated, at the price of a whole walk each poll.
        if matches!(settled, Ok(_) | Err(Error::Findings(_))) {
            writer.save(|state| state.reconciled_at = Some(now)).await?;
        }
        counts += settled?;
    }
    Ok(counts)
}
