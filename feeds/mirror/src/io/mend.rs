//! `reconcile`, `repair` and `reprocess`.

use std::sync::Arc;

use super::{
    Mirror,
    reconcile::{DeletionGuard, OnDifference, Reconciliation},
    session::WriterSession,
    source::Upstream,
    store::{MirrorDatabase, SavedState},
    writer::{Writer, replay},
};
use crate::{
    Blocks, Counts, Error, MassDeletion, MirrorOutcome, WriteMode,
    model::{entity::Entity, findings},
};

/// A comparison of some blocks, or of all rows, that is to be planned or written.
#[derive(Clone, Copy)]
struct ReconcileJob<'a> {
    source: &'a Upstream<'a>,
    blocks: Blocks,
    guard: DeletionGuard,
}

impl Mirror {
    /// Makes the named entities, or all deletable ones, equal to the source: it writes what is
    /// new or changed, and after a finished walk deletes what is gone.
    pub async fn reconcile(
        &self,
        entities: &[String],
        mass: MassDeletion,
        action: WriteMode,
    ) -> Result<MirrorOutcome, Error> {
        let mut selected = self.config.select(entities)?;
        selected.retain(|entity| entity.deletable || !entities.is_empty());
        self.compare_and_mend(
            &selected,
            Blocks::default(),
            DeletionGuard { mass, keeps_a_row: false },
            action,
        )
        .await
    }

    /// Does the same for some blocks of one entity. Nothing is removed before its replacement is
    /// fetched, and a range of which the source has no row is left as it is.
    pub async fn repair(
        &self,
        entity: &str,
        blocks: Blocks,
        mass: MassDeletion,
        action: WriteMode,
    ) -> Result<MirrorOutcome, Error> {
        let entity = self.config.entity(entity)?;
        if entity.block_field().is_none() {
            let name = &entity.name;
            return Err(Error::Usage(format!(
                "{name} has no block cursor: use `ledgerproof mirror reconcile --entity {name}`"
            )));
        }
        self.compare_and_mend(&[entity], blocks, DeletionGuard { mass, keeps_a_row: true }, action)
            .await
    }

    /// Rebuilds one entity's typed table from the raw log. It asks the source nothing.
    pub async fn reprocess(&self, entity: &str, action: WriteMode) -> Result<MirrorOutcome, Error> {
        let entity = self.config.entity(entity)?;
        let store = self.store().await?;
        let settings = &self.config.settings;
        let saved = store.saved_if_any(settings.chain_id).await?;
        self.owner().ensure_matches(saved.owner.as_ref())?;
        let state = saved.of(&entity.name);
        let done = if state.backfill.is_none() && state.applied == 0 {
            Err(findings::not_backfilled(entity).into())
        } else if action == WriteMode::Plan {
            replay(&store, &state.widen(entity), 0, None).await
        } else {
            let session = WriterSession::begin(&store, settings).await?;
            let work = async {
                let entity = session.saved.of(&entity.name).widen(entity);
                let (writer, counts) = Writer::rebuild(&session, entity).await?;
                writer.save(|_| {}).await.map(|()| counts)
            };
            session.run(Box::pin(work)).await
        };
        let mut outcome = MirrorOutcome::new(action);
        outcome.record(&entity.name, done).map(|()| outcome)
    }

    async fn compare_and_mend(
        &self,
        entities: &[&Entity],
        blocks: Blocks,
        guard: DeletionGuard,
        action: WriteMode,
    ) -> Result<MirrorOutcome, Error> {
        let source = self.source().await?;
        let store = self.store().await?;
        let job = ReconcileJob { source: &source, blocks, guard };
        let mut outcome = MirrorOutcome::new(action);
        // Without a database there is nothing to write to, and the plan says why.
        if action == WriteMode::Plan || !store.exists().await? {
            let saved = store.saved_if_any(source.settings.chain_id).await?;
            self.ensure_owner(&store, &saved, &source).await?;
            source.require_progress(saved.reached())?;
            for entity in entities {
                outcome.record(&entity.name, job.plan(&store, &saved, entity).await)?;
            }
            return Ok(outcome);
        }
        let session = WriterSession::begin(&store, source.settings).await?;
        let work = async {
            self.claim(&session, &source).await?;
            session.track(&source).await?;
            for entity in entities {
                outcome.record(&entity.name, job.write(&session, entity).await)?;
            }
            Ok(())
        };
        session.run(Box::pin(work)).await.map(|()| outcome)
    }
}

impl ReconcileJob<'_> {
    /// The entity as it is stored. Only `sync` starts or continues a backfill.
    fn stored(&self, saved: &SavedState, entity: &Entity) -> Result<Entity, Error> {
        let state = saved.of(&entity.name);
        let entity = self.source.catalogue.rekey(state.widen(entity));
        Error::unless_empty(self.source.catalogue.drift(&entity))?;
        if state.is_complete(&entity) {
            Ok(entity)
        } else {
            Err(findings::not_backfilled(&entity).into())
        }
    }

    async fn plan(
        &self,
        store: &MirrorDatabase,
        saved: &SavedState,
        entity: &Entity,
    ) -> Result<Counts, Error> {
        let Self { source, blocks, guard } = *self;
        let entity = &Arc::new(self.stored(saved, entity)?);
        if !store.layouts().await?.fit(entity) {
            return Err(findings::tables_differ(entity).into());
        }
        let by = entity.block_field();
        Reconciliation { source, store, entity, blocks, by, guard, remedy: OnDifference::None }
            .run()
            .await
    }

    async fn write(&self, session: &WriterSession<'_>, entity: &Entity) -> Result<Counts, Error> {
        let writer = Writer::open(session, self.stored(&session.saved, entity)?).await?;
        let settled =
            Reconciliation::through(&writer, self.source, self.blocks, self.guard).run().await;
        let saved = writer.save(|state| match (&settled, self.blocks.first) {
            (Err(_), _) => {}
            (Ok(_), Some(_)) => state.repaired = Some(self.blocks.to_string()),
            (Ok(_), None) => state.reconciled_at = Some(session.store.now()),
        });
        let saved = saved.await;
        settled.and_then(|counts| saved.map(|()| counts))
    }
}
