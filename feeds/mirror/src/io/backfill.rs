//! An entity's first copy, in chunks of blocks.

use futures::future::try_join_all;

use super::{sync::Syncer, walk::KeysetWalk, writer::NewRows};
use crate::{
    Counts, Error,
    model::{
        entity::Cursor,
        query::Filter,
        state::{Backfill, Chunk, CursorHistory},
    },
};

impl Syncer<'_> {
    /// Fixes the chunks, and takes the watermarks before any row: ids are not in time order, so
    /// rows change behind a walk, and the cursors must start from before it.
    pub(super) async fn plan(&self) -> Result<(), Error> {
        let entity = &self.writer.entity;
        let head = self.source.progress();
        let position = match &entity.cursor {
            Cursor::Field(field) => self.highest(field).await?,
            _ => None,
        };
        let backfill = Backfill::plan(entity, head, self.source.settings.chunk_blocks);
        tracing::info!("{}: backfilling in {} chunks", entity.name, backfill.expected);
        let now = Some(self.writer.session.store.now());
        let saved = self.writer.save(|state| {
            state.backfill = Some(backfill);
            // Rows of an earlier backfill still need the reorg check from their own watermark.
            state.block = head.map(|head| state.block.unwrap_or(head).min(head));
            state.trail = CursorHistory::default();
            state.trail.extend(head, position.as_ref(), self.source.settings.reorg_blocks);
            state.position = position;
            state.synced_at = now;
            state.rescanned_at = now;
            state.reconciled_at = state.reconciled_at.or(now);
        });
        saved.await
    }

    pub(super) async fn backfill(&self, new_rows: NewRows<'_>) -> Result<Counts, Error> {
        let mut counts = Counts::default();
        if let Some(plan) = self.writer.state().backfill {
            for chunk in
                try_join_all(plan.unfinished().map(|it| self.chunk(&plan, it, new_rows))).await?
            {
                counts += chunk;
            }
        }
        Ok(counts)
    }

    async fn chunk(
        &self,
        plan: &Backfill,
        number: u64,
        new_rows: NewRows<'_>,
    ) -> Result<Counts, Error> {
        let writer = &self.writer;
        let entity = &self.writer.entity;
        let _turn = writer.session.chunks.acquire().await;
        let after = match plan.chunks.get(&number) {
            Some(Chunk::After(id)) => Some(id.clone()),
            _ => None,
        };
        let filter = Filter::blocks(entity.block_field(), plan.blocks(number));
        let mut walk = KeysetWalk::by_id(self.source, entity, filter).after(after);
        let mut counts = Counts::default();
        while let Some(batch) = walk.next().await? {
            let reached =
                if batch.is_last { Some(Chunk::Done) } else { batch.place.after.map(Chunk::After) };
            let stored = async {
                counts += writer.write(&batch.rows, new_rows, self.source.progress()).await?;
                let saved = writer.save(|state| {
                    if let Some((backfill, reached)) = state.backfill.as_mut().zip(reached) {
                        backfill.chunks.insert(number, reached);
                    }
                });
                saved.await
            };
            walk.during(stored).await?;
        }
        tracing::info!("{}: chunk {} of {} is done", entity.name, number + 1, plan.expected);
        Ok(counts)
    }
}
