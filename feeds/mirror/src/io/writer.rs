//! The one path by which an entity's rows are written: raw log, typed table, then progress.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use super::{
    locked,
    session::WriterSession,
    store::{MirrorDatabase, Target},
};
use crate::{
    Counts, Error,
    model::{
        entity::Entity,
        observation::{DELETED, Observation},
        state::EntityState,
    },
};

/// Which rows of a batch must be written.
#[derive(Clone, Copy)]
pub(super) enum NewRows<'a> {
    /// None of them can have been seen, so nothing is looked up.
    All,
    /// Those that differ from their id's newest raw row.
    Unlogged,
    /// Those, and for the typed table also these ids, which the view shows wrongly.
    UnloggedOr(&'a HashSet<String>),
}

pub(super) struct Writer<'a> {
    pub(super) session: &'a WriterSession<'a>,
    pub(super) entity: Arc<Entity>,
    state: Mutex<EntityState>,
    /// Whether the raw log held nothing of this entity when the writer opened.
    pub(super) began_empty: bool,
}

impl<'a> Writer<'a> {
    /// Brings the typed table up to date with the raw log, whatever a crash or an edit left.
    pub(super) async fn open(
        session: &'a WriterSession<'a>,
        entity: Entity,
    ) -> Result<Self, Error> {
        let WriterSession { store, layouts, .. } = session;
        let saved = session.saved.of(&entity.name);
        // A table that had this name before may lack what was written to another meanwhile.
        if saved.table != entity.table || !layouts.table_fits(&entity) {
            return Ok(Self::rebuild(session, entity).await?.0);
        }
        if !layouts.fit(&entity) {
            store.claim_names(&entity, layouts).await?;
            store.create_view(&entity).await?;
        }
        replay(store, &entity, saved.applied, Some(Target::Typed)).await?;
        Self::resume(session, entity, false).await
    }

    /// Builds the typed table afresh from the raw log. The old one serves until that is done.
    pub(super) async fn rebuild(
        session: &'a WriterSession<'a>,
        entity: Entity,
    ) -> Result<(Self, Counts), Error> {
        let WriterSession { store, layouts, lease, .. } = session;
        store.claim_names(&entity, layouts).await?;
        store.create_draft(&entity).await?;
        let counts = replay(store, &entity, 0, Some(Target::Draft)).await?;
        lease.ensure().await?;
        store.swap_in(&entity, layouts).await?;
        Ok((Self::resume(session, entity, counts.read == 0).await?, counts))
    }

    async fn resume(
        session: &'a WriterSession<'a>,
        entity: Entity,
        began_empty: bool,
    ) -> Result<Self, Error> {
        let mut state = session.saved.of(&entity.name);
        let has_new_key = state.key_field != entity.key_field;
        state.lay_out_for(&entity);
        if began_empty && state.changed_at.is_some() {
            // If the raw log was emptied, no progress may claim the rows that it held.
            state.backfill = None;
        }
        let writer =
            Self { session, entity: Arc::new(entity), state: Mutex::new(state), began_empty };
        if has_new_key {
            writer.rekey().await?;
        }
        Ok(writer)
    }

    /// Moves each current row to the key that it has now. It is safe to repeat, and no state says
    /// that the key has changed until it has finished.
    async fn rekey(&self) -> Result<(), Error> {
        let store = self.session.store;
        let entity = &*self.entity;
        let mut rows = store.newest_raw(entity, 0, None).await?;
        while let Some(last) = rows.last().map(|(row, _)| row.id.clone()) {
            let mut moves = Vec::new();
            for (row, _) in rows.into_iter().filter(|(row, _)| !row.is_deletion()) {
                let key = row.current_key(entity);
                if key.as_ref() != Some(&row.id) {
                    let old = Observation::deletion(entity, row.id.clone());
                    moves.extend(key.map(|id| Observation { id, ..row }).into_iter().chain([old]));
                }
            }
            self.write(&moves, NewRows::Unlogged, None).await?;
            rows = store.newest_raw(entity, 0, Some(&last)).await?;
        }
        Ok(())
    }

    pub(super) fn state(&self) -> EntityState {
        locked(&self.state).clone()
    }

    /// Changes the state and saves it. The rows that the change speaks of must be written.
    pub(super) async fn save(&self, change: impl FnOnce(&mut EntityState)) -> Result<(), Error> {
        let session = self.session;
        let name = &self.entity.name;
        session.lease.ensure().await?;
        let (version, state) = {
            let mut state = locked(&self.state);
            change(&mut state);
            state.applied = session.applied(name);
            (session.next_version(), state.clone())
        };
        session.store.save(name, version, &state).await
    }

    pub(super) async fn write(
        &self,
        mut rows: &[Observation],
        new_rows: NewRows<'_>,
        source_block: Option<u64>,
    ) -> Result<Counts, Error> {
        let mut counts = Counts::default();
        while !rows.is_empty() {
            // A walk by a field meets a row again if it changes meanwhile. Each copy gets its own version.
            let mut ids = HashSet::with_capacity(rows.len());
            let distinct;
            (distinct, rows) =
                rows.split_at(rows.iter().take_while(|row| ids.insert(&row.id)).count());
            counts += self.write_distinct(distinct, new_rows, source_block).await?;
        }
        Ok(counts)
    }

    async fn write_distinct(
        &self,
        rows: &[Observation],
        new_rows: NewRows<'_>,
        source_block: Option<u64>,
    ) -> Result<Counts, Error> {
        let session = self.session;
        let store = self.session.store;
        let entity = &*self.entity;
        let logged = match new_rows {
            NewRows::All => HashMap::new(),
            _ => store.logged(entity, rows).await?,
        };
        let is_unlogged = |row: &&Observation| *logged.get(&row.id).unwrap_or(&DELETED) != row.hash;
        let is_wrong = |row: &Observation| matches!(new_rows, NewRows::UnloggedOr(ids) if ids.contains(&row.id));
        let raw: Vec<_> = rows.iter().filter(is_unlogged).collect();
        let typed: Vec<_> = rows.iter().filter(|row| is_unlogged(row) || is_wrong(row)).collect();

        if !typed.is_empty() {
            let _writing = session.writing.read().await;
            session.lease.ensure().await?;
            let version = session.begin_batch(&entity.name);
            if !raw.is_empty() {
                store.append_raw(entity, &raw, version, source_block).await?;
            }
            let versioned: Vec<_> = typed.iter().map(|row| (*row, version)).collect();
            store.append_typed(entity, Target::Typed, &versioned).await?;
            session.end_batch(version);
            locked(&self.state).changed_at = Some(store.now());
        }
        let read = rows.iter().filter(|row| !row.is_deletion()).count() as u64;
        Ok(Counts { read, ..count(typed.into_iter()) })
    }
}

/// Copies each id's newest raw row above a version, deletions too, into a table if given one.
pub(super) async fn replay(
    store: &MirrorDatabase,
    entity: &Entity,
    above: u64,
    target: Option<Target>,
) -> Result<Counts, Error> {
    let mut counts = Counts::default();
    let mut rows = store.newest_raw(entity, above, None).await?;
    while let Some((last, _)) = rows.last() {
        counts += count(rows.iter().map(|(row, _)| row));
        if let Some(target) = target {
            let versioned: Vec<_> = rows.iter().map(|(row, version)| (row, *version)).collect();
            store.append_typed(entity, target, &versioned).await?;
        }
        rows = store.newest_raw(entity, above, Some(&last.id)).await?;
    }
    Ok(counts)
}

fn count<'a>(rows: impl Iterator<Item = &'a Observation>) -> Counts {
    rows.fold(Counts::default(), |Counts { read, written, deleted }, row| Counts {
        read: read + 1,
        written: written + u64::from(!row.is_deletion()),
        deleted: deleted + u64::from(row.is_deletion()),
    })
}
