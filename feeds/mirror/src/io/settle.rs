//! Compares a view with the source, and mends it or reports on it. This is all of `reconcile`,
//! `repair` and `check`, and how the cursors undo a reorg.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use ledgerproof_report::{Capped, Finding};

use super::{
    source::Source,
    store::Store,
    walk::Walk,
    writer::{News, Writer},
};
use crate::{
    Counts, Error, MassDeletion,
    model::{
        entity::Entity,
        field::Field,
        findings,
        observation::Observation,
        query::{Blocks, Filter},
        tally::{Tally, ordinary_deletions},
    },
};

/// What stands between a row's absence and its deletion.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub(super) mass: MassDeletion,
    /// Whether a range must keep a row, whatever `mass` says.
    pub(super) keeps_a_row: bool,
}

impl Guard {
    pub(super) const NONE: Self = Self { mass: MassDeletion::Allow, keeps_a_row: false };
}

/// What becomes of the differences, besides being counted.
pub(super) enum Remedy<'a> {
    None,
    Report(&'a mut Capped<Finding>),
    Write(&'a Writer<'a>),
}

pub(super) struct Settle<'a> {
    pub(super) source: &'a Source<'a>,
    pub(super) store: &'a Store,
    pub(super) entity: &'a Arc<Entity>,
    pub(super) blocks: Blocks,
    /// The field whose values `blocks` bounds.
    pub(super) by: Option<&'a Field>,
    pub(super) guard: Guard,
    pub(super) remedy: Remedy<'a>,
}

impl<'a> Settle<'a> {
    pub(super) fn through(
        writer: &'a Writer<'a>,
        source: &'a Source<'a>,
        blocks: Blocks,
        guard: Guard,
    ) -> Self {
        let (store, entity) = (writer.session.store, &writer.entity);
        let by = entity.block_field();
        Self { source, store, entity, blocks, by, guard, remedy: Remedy::Write(writer) }
    }

    pub(super) async fn run(mut self) -> Result<Counts, Error> {
        let range = (self.by, self.blocks);
        let buckets = self.store.buckets(self.entity, range).await?;
        let held = buckets.iter().map(|bucket| bucket.rows).sum::<u64>();

        let (mut counts, mut matched) = (Counts::default(), Tally::default());
        let mut walk = Walk::by_id(self.source, self.entity, Filter::blocks(self.by, self.blocks));
        while let Some(batch) = walk.next().await? {
            counts += walk.during(self.compare(&batch.rows, &mut matched)).await?;
        }

        // The walk has finished, or the `?` above has left.
        self.permit(held.saturating_sub(matched.len()), held, counts.read)?;
        let unmatched = buckets.iter().filter(|it| !matched.agrees(it.number, it.sum));
        let unmatched: Vec<_> = unmatched.map(|bucket| bucket.number).collect();
        if unmatched.is_empty() {
            return Ok(counts);
        }
        let mut suspects = self.store.ids_in(self.entity, range, &unmatched, None).await?;
        while let Some(last) = suspects.last() {
            let mut gone = BTreeSet::new();
            for ids in suspects.chunks(self.source.settings.page_rows as usize) {
                counts.written += self.ask_for(ids, &mut gone).await?;
            }
            counts.deleted += gone.len() as u64;
            self.permit(counts.deleted, held, counts.read)?;
            self.delete(gone).await?;
            suspects = self.store.ids_in(self.entity, range, &unmatched, Some(last)).await?;
        }
        Ok(counts)
    }

    /// Tallies the rows whose ids the view has.
    async fn compare(
        &mut self,
        rows: &[Observation],
        matched: &mut Tally,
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
            if let Remedy::Report(found) = &mut self.remedy {
                found.push(findings::row_differs(
                    self.entity,
                    row,
                    shown.get(&row.id).map(|it| &**it),
                ));
            }
        }
        if let Remedy::Write(writer) = self.remedy {
            return writer.write(rows, News::UnloggedOr(&wrong), self.source.progress()).await;
        }
        Ok(Counts { read: rows.len() as u64, written: wrong.len() as u64, deleted: 0 })
    }

    /// A walk misses a row that appears behind it or moves to another block, so each suspect is
    /// asked for by id. Adds those that the source lacks to `gone`, and counts those that changed.
    async fn ask_for(&mut self, ids: &[String], gone: &mut BTreeSet<String>) -> Result<u64, Error> {
        gone.extend(ids.iter().cloned());
        let mut changed = 0;
        let mut walk =
            Walk::by_id(self.source, self.entity, Filter::among(self.entity, ids.iter()));
        while let Some(mut batch) = walk.next().await? {
            // An id may have rows under other keys, which were not asked for.
            batch.rows.retain(|row| gone.remove(&row.id));
            changed += self.compare(&batch.rows, &mut Tally::default()).await?.written;
        }
        Ok(changed)
    }

    async fn delete(&mut self, ids: BTreeSet<String>) -> Result<(), Error> {
        match &mut self.remedy {
            Remedy::None => {}
            Remedy::Report(found) => {
                for id in &ids {
                    found.push(findings::row_phantom(self.entity, id, self.blocks));
                }
            }
            Remedy::Write(writer) => {
                let rows: Vec<_> =
                    ids.iter().map(|id| Observation::deletion(self.entity, id.clone())).collect();
                let ids = ids.into_iter().collect();
                writer.write(&rows, News::UnloggedOr(&ids), self.source.progress()).await?;
            }
        }
        Ok(())
    }

    fn permit(&self, gone: u64, held: u64, served: u64) -> Result<(), Error> {
        let is_emptied = served == 0 && held > 0;
        if is_emptied && self.guard.keeps_a_row {
            return Err(findings::range_emptied(self.entity, held, self.blocks).into());
        }
        let is_mass = gone > ordinary_deletions(held, self.source.settings.max_deleted_percent);
        if (is_emptied || is_mass) && self.guard.mass == MassDeletion::Refuse {
            return Err(findings::mass_deletion(self.entity, gone, held, self.blocks).into());
        }
        Ok(())
    }
}
