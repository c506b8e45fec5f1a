//! Compares a view with the source, and mends it or reports on it. This is all of `reconcile`,
//! `repair` and `check`, and how the cursors undo a reorg.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use ledgerproof_report::{Capped, Finding};

use super::{
    source::Upstream,
    store::MirrorDatabase,
    walk::KeysetWalk,
    writer::{NewRows, Writer},
};
use crate::{
    Counts, Error, MassDeletion,
    model::{
        checksums::{IdChecksums, max_ordinary_deletions},
        entity::Entity,
        field::Field,
        findings,
        observation::Observation,
        query::{Blocks, Filter},
    },
};

/// When rows that the source lacks are not deleted.
#[derive(Clone, Copy)]
pub(super) struct DeletionGuard {
    pub(super) mass: MassDeletion,
    /// Whether a range must keep a row, whatever `mass` says.
    pub(super) keeps_a_row: bool,
}

impl DeletionGuard {
    pub(super) const NONE: Self = Self { mass: MassDeletion::Allow, keeps_a_row: false };
}

/// What becomes of the differences, besides being counted.
pub(super) enum OnDifference<'a> {
    None,
    Report(&'a mut Capped<Finding>),
    Write(&'a Writer<'a>),
}

pub(super) struct Reconciliation<'a> {
    pub(super) source: &'a Upstream<'a>,
    pub(super) store: &'a MirrorDatabase,
    pub(super) entity: &'a Arc<Entity>,
    pub(super) blocks: Blocks,
    /// The field whose values `blocks` bounds.
    pub(super) by: Option<&'a Field>,
    pub(super) guard: DeletionGuard,
    pub(super) remedy: OnDifference<'a>,
}

impl<'a> Reconciliation<'a> {
    pub(super) fn through(
        writer: &'a Writer<'a>,
        source: &'a Upstream<'a>,
        blocks: Blocks,
        guard: DeletionGuard,
    ) -> Self {
        let store = writer.session.store;
        let entity = &writer.entity;
        let by = entity.block_field();
        Self { source, store, entity, blocks, by, guard, remedy: OnDifference::Write(writer) }
    }

    pub(super) async fn run(mut self) -> Result<Counts, Error> {
        let range = (self.by, self.blocks);
        let buckets = self.store.buckets(self.entity, range).await?;
        let held = buckets.iter().map(|bucket| bucket.rows).sum::<u64>();

        let mut counts = Counts::default();
        let mut matched = IdChecksums::default();
        let mut walk =
            KeysetWalk::by_id(self.source, self.entity, Filter::blocks(self.by, self.blocks));
        while let Some(batch) = walk.next().await? {
            counts += walk.during(self.compare(&batch.rows, &mut matched)).await?;
        }

        // Only a finished walk gets here, so a failed request cannot look like deletions.
        self.check_deletion(held.saturating_sub(matched.len()), held, counts.read)?;
        let unmatched = buckets.iter().filter(|it| !matched.agrees(it.number, it.sum));
        let unmatched: Vec<_> = unmatched.map(|bucket| bucket.number).collect();
        if unmatched.is_empty() {
            return Ok(counts);
        }
        let mut suspects = self.store.ids_in(self.entity, range, &unmatched, None).await?;
        while let Some(last) = suspects.last() {
            let mut gone = BTreeSet::new();
            for ids in suspects.chunks(self.source.settings.page_rows as usize) {
                counts.written += self.fetch_by_id(ids, &mut gone).await?;
            }
            counts.deleted += gone.len() as u64;
            self.check_deletion(counts.deleted, held, counts.read)?;
            self.delete(gone).await?;
            suspects = self.store.ids_in(self.entity, range, &unmatched, Some(last)).await?;
        }
        Ok(counts)
    }

    /// Compares rows with the view, and adds to `matched` the ids that the view has.
    async fn compare(
        &mut self,
        rows: &[Observation],
        matched: &mut IdChecksums,
    ) -> Result<Counts, Error> {
        if rows.is_empty() {
            return Ok(Counts::default());
        }
        let shown = self.store.shown(self.entity, rows).await?;
        for id in shown.keys() {
            matched.add(id);
        }
        let mut wrong = HashSet::new();
        for row in rows.iter().filter(|row| shown.get(&row.id) != Some(&row.cells)) {
            wrong.insert(row.id.clone());
            if let OnDifference::Report(found) = &mut self.remedy {
                found.push(findings::row_differs(
                    self.entity,
                    row,
                    shown.get(&row.id).map(|it| &**it),
                ));
            }
        }
        if let OnDifference::Write(writer) = self.remedy {
            return writer.write(rows, NewRows::UnloggedOr(&wrong), self.source.progress()).await;
        }
        Ok(Counts { read: rows.len() as u64, written: wrong.len() as u64, deleted: 0 })
    }

    /// A walk misses a row that appears behind it or moves to another block, so each suspect is
    /// asked for by id. Adds those that the source lacks to `gone`, and counts those that changed.
    async fn fetch_by_id(
        &mut self,
        ids: &[String],
        gone: &mut BTreeSet<String>,
    ) -> Result<u64, Error> {
        gone.extend(ids.iter().cloned());
        let mut changed = 0;
        let mut walk =
            KeysetWalk::by_id(self.source, self.entity, Filter::among(self.entity, ids.iter()));
        while let Some(mut batch) = walk.next().await? {
            // An id may have rows under other keys, which were not asked for.
            batch.rows.retain(|row| gone.remove(&row.id));
            changed += self.compare(&batch.rows, &mut IdChecksums::default()).await?.written;
        }
        Ok(changed)
    }

    async fn delete(&mut self, ids: BTreeSet<String>) -> Result<(), Error> {
        match &mut self.remedy {
            OnDifference::None => {}
            OnDifference::Report(found) => {
                for id in &ids {
                    found.push(findings::row_phantom(self.entity, id, self.blocks));
                }
            }
            OnDifference::Write(writer) => {
                let rows: Vec<_> =
                    ids.iter().map(|id| Observation::deletion(self.entity, id.clone())).collect();
                let ids = ids.into_iter().collect();
                writer.write(&rows, NewRows::UnloggedOr(&ids), self.source.progress()).await?;
            }
        }
        Ok(())
    }

    fn check_deletion(&self, gone: u64, held: u64, served: u64) -> Result<(), Error> {
        let is_emptied = served == 0 && held > 0;
        if is_emptied && self.guard.keeps_a_row {
            return Err(findings::range_emptied(self.entity, held, self.blocks).into());
        }
        let is_mass = gone > max_ordinary_deletions(held, self.source.settings.max_deleted_percent);
        if (is_emptied || is_mass) && self.guard.mass == MassDeletion::Refuse {
            return Err(findings::mass_deletion(self.entity, gone, held, self.blocks).into());
        }
        Ok(())
    }
}
