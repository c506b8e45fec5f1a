//! `sync`, and the four tiers.

use futures::future::try_join_all;

use super::{
    Mirror,
    reconcile::{DeletionGuard, Reconciliation},
    session::WriterSession,
    source::Upstream,
    walk::KeysetWalk,
    writer::{NewRows, Writer},
};
use crate::{
    Counts, Error, LeftOut, MirrorOutcome, WriteMode,
    model::{
        entity::{Cursor, Entity},
        query::{Blocks, Filter, Order},
        state::{Position, is_due},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rescan {
    Now,
    WhenDue,
}

impl Mirror {
    /// Finishes the backfill of the named entities, or of all, then runs each one's cursor and
    /// its rescan once.
    pub async fn sync(&self, entities: &[String]) -> Result<MirrorOutcome, Error> {
        let entities = self.config.select(entities)?;
        let source = self.source().await?;
        let store = self.store().await?;
        let session = WriterSession::begin(&store, source.settings).await?;
        let sync = |entity| {
            let session = &session;
            let source = &source;
            async move {
                let pass =
                    async { Syncer::open(session, source, entity).await?.pass(Rescan::Now).await };
                match pass.await {
                    done @ (Ok(_) | Err(Error::Findings(_))) => Ok(done),
                    Err(fatal) => Err(fatal),
                }
            }
        };
        let work = async {
            self.claim(&session, &source).await?;
            self.warn_of_left_out(&source);
            session.track(&source).await?;
            let done = try_join_all(entities.iter().copied().map(sync)).await?;
            session.track(&source).await?;
            Ok(done)
        };
        let mut outcome = MirrorOutcome::new(WriteMode::Write);
        for (entity, done) in entities.iter().zip(session.run(Box::pin(work)).await?) {
            outcome.record(&entity.name, done)?;
        }
        Ok(outcome)
    }

    pub(super) fn warn_of_left_out(&self, source: &Upstream<'_>) {
        for LeftOut { entity, why } in source.catalogue.left_out(&self.config) {
            tracing::warn!("{entity} is not mirrored: {why}");
        }
    }
}

pub(super) struct Syncer<'a> {
    pub(super) source: &'a Upstream<'a>,
    pub(super) writer: Writer<'a>,
}

impl<'a> Syncer<'a> {
    /// Takes on the source's key and new fields, and refuses its changed ones.
    pub(super) async fn open(
        session: &'a WriterSession<'a>,
        source: &'a Upstream<'a>,
        entity: &Entity,
    ) -> Result<Self, Error> {
        let entity = source.catalogue.rekey(session.saved.of(&entity.name).widen(entity));
        Error::unless_empty(source.catalogue.drift(&entity))?;
        let _turn = session.short_walks.acquire().await;
        Ok(Self { source, writer: Writer::open(session, source.catalogue.widen(entity)).await? })
    }

    pub(super) async fn pass(&self, rescan: Rescan) -> Result<Counts, Error> {
        let entity = &self.writer.entity;
        let session = self.writer.session;
        let state = self.writer.state();
        let is_planned = state.backfill.is_some();
        if !is_planned {
            self.plan().await?;
        }
        // With no plan yet, no earlier pass of this writer can have written a row.
        let new_rows =
            if self.writer.began_empty && !is_planned { NewRows::All } else { NewRows::Unlogged };
        let mut counts = self.backfill(new_rows).await?;

        let turn = session.short_walks.acquire().await;
        match &entity.cursor {
            Cursor::Block(_) => counts += self.follow_blocks().await?,
            Cursor::Field(field) => counts += self.follow_field(field).await?,
            Cursor::None => {}
        }
        drop(turn);

        let is_due =
            |every| rescan == Rescan::Now || is_due(state.rescanned_at, every, session.store.now());
        // A backfill that ran from start to finish just now was a rescan.
        if is_planned && entity.rescan_seconds.is_some_and(is_due) {
            counts += self.rescan().await?;
        }
        Ok(counts)
    }

    /// Reconciles every block that a reorg could have reached since the watermark, and all later ones.
    async fn follow_blocks(&self) -> Result<Counts, Error> {
        let settings = self.source.settings;
        let head = self.source.progress().unwrap_or(0);
        let watermark = self.writer.state().block.unwrap_or(0).min(head);
        let mut from = watermark.saturating_sub(settings.reorg_blocks.into());
        let mut counts = Counts::default();
        loop {
            // A long absence is made up in steps, so that a crash loses only one.
            let last = Some(from.max(watermark) + u64::from(settings.chunk_blocks))
                .filter(|last| *last < head);
            let blocks = Blocks { first: Some(from), last };
            counts +=
                Reconciliation::through(&self.writer, self.source, blocks, DeletionGuard::NONE)
                    .run()
                    .await?;
            self.finish_pass(last.or(Some(head)), None).await?;
            let Some(last) = last else { return Ok(counts) };
            from = last + 1;
        }
    }

    /// Reconciles the values that a reorg could have reached, and copies later ones. Rows may still
    /// be joining the highest value, so the watermark stops at it, not after it.
    async fn follow_field(&self, field: &str) -> Result<Counts, Error> {
        let writer = &self.writer;
        let entity = &self.writer.entity;
        let head = self.source.progress();
        let from = writer.state().position;
        let top = self.highest(field).await?;
        let mut counts = Counts::default();
        if let Some(blocks) = writer.state().trail.window() {
            let reconcile =
                Reconciliation::through(writer, self.source, blocks, DeletionGuard::NONE);
            counts += Reconciliation { by: entity.field(field), ..reconcile }.run().await?;
        }
        if let Some(top) = &top {
            if from.as_ref() != Some(top) {
                let below = Filter::default().and(field, "_lt", &top.value);
                counts += self
                    .copy(KeysetWalk::by_id(self.source, entity, below).rising(field, from))
                    .await?;
            }
            let rest = Filter::default().and(field, "_gte", &top.value);
            counts += self.copy(KeysetWalk::by_id(self.source, entity, rest)).await?;
        }
        self.finish_pass(head, top).await?;
        Ok(counts)
    }

    pub(super) async fn highest(&self, field: &str) -> Result<Option<Position>, Error> {
        let filter = Filter::default().and(field, self.source.catalogue.is_null, "false");
        let rows = self.source.page(&self.writer.entity, &filter, Order::Highest(field)).await?;
        Ok(rows
            .first()
            .and_then(|row| row.value(field))
            .map(|value| Position { value, after: None }))
    }

    async fn rescan(&self) -> Result<Counts, Error> {
        let session = self.writer.session;
        let entity = &self.writer.entity;
        let _turn = session.rescans.acquire().await;
        let head = self.source.progress();
        let counts = self.copy(KeysetWalk::by_id(self.source, entity, Filter::default())).await?;
        let now = Some(session.store.now());
        let saved = self.writer.save(|state| {
            state.rescanned_at = now;
            if entity.cursor == Cursor::None {
                state.block = head;
                state.synced_at = now;
            }
        });
        saved.await.map(|()| counts)
    }

    /// Writes what has changed. A walk by a field also saves its position as it goes.
    async fn copy(&self, mut walk: KeysetWalk<'_>) -> Result<Counts, Error> {
        let mut counts = Counts::default();
        while let Some(batch) = walk.next().await? {
            let stored = async {
                counts += self
                    .writer
                    .write(&batch.rows, NewRows::Unlogged, self.source.progress())
                    .await?;
                match batch.place.position() {
                    Some(position) if !batch.is_last => {
                        self.writer.save(|state| state.position = Some(position)).await
                    }
                    _ => Ok(()),
                }
            };
            walk.during(stored).await?;
        }
        Ok(counts)
    }

    async fn finish_pass(
        &self,
        block: Option<u64>,
        position: Option<Position>,
    ) -> Result<(), Error> {
        let now = Some(self.writer.session.store.now());
        let saved = self.writer.save(|state| {
            state.trail.extend(block, position.as_ref(), self.source.settings.reorg_blocks);
            state.block = block;
            state.position = position;
            state.synced_at = now;
        });
        saved.await
    }
}
