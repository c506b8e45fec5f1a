//! What the mirror remembers. A state is saved only after the rows that it speaks of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    entity::{Cursor, Entity},
    field::Field,
    query::Blocks,
};

/// Chunks grow beyond `chunk_blocks` to stay this few, since every saved state lists them.
const MOST_CHUNKS: u64 = 256;

/// Seconds since 1970 by ClickHouse's clock, the only one that the mirror compares.
pub(crate) type Seconds = u64;

/// The furthest that the source has been seen to get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UpstreamState {
    pub(crate) chain: u64,
    pub(crate) progress: u64,
    pub(crate) since: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EntityState {
    /// The name of the tables that `applied` speaks of.
    pub(crate) table: String,
    /// The fields that the tables were last laid out for, adopted ones too.
    pub(crate) fields: Vec<Field>,
    /// The key field of every current row in the raw log.
    pub(crate) key_field: Option<String>,
    /// Every raw row up to this version is in the typed table.
    pub(crate) applied: u64,
    pub(crate) backfill: Option<Backfill>,
    /// The source's progress before the last finished pass: the watermark of the block tiers.
    pub(crate) block: Option<u64>,
    /// The watermark of a field cursor.
    pub(crate) position: Option<Position>,
    pub(crate) trail: CursorHistory,
    pub(crate) synced_at: Option<Seconds>,
    pub(crate) rescanned_at: Option<Seconds>,
    pub(crate) reconciled_at: Option<Seconds>,
    pub(crate) changed_at: Option<Seconds>,
    /// The blocks of the last repair.
    pub(crate) repaired: Option<String>,
}

/// Rows below `value` are done, and those at it up to the id `after`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// As JSON. Only the source orders such values.
    pub(crate) value: String,
    pub(crate) after: Option<String>,
}

/// The source's progress and a field cursor's watermark after each recent pass, oldest first. It
/// says which values a reorg can reach. Only a cursor of whole numbers leaves one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CursorHistory(Vec<(u64, u64)>);

impl CursorHistory {
    /// Keeps one pass from before the reorg window, to mark its start.
    pub(crate) fn extend(&mut self, head: Option<u64>, top: Option<&Position>, reorg_blocks: u32) {
        let value = top.and_then(|top| top.value.trim_matches('"').parse().ok());
        let Some((head, value)) = head.zip(value) else { return };
        let safe = head.saturating_sub(reorg_blocks.into());
        let last_safe = self.0.iter().rposition(|(block, _)| *block < safe);
        self.0.drain(..last_safe.unwrap_or(0));
        self.0.push((head, value));
        self.0.dedup();
    }

    pub(crate) fn window(&self) -> Option<Blocks> {
        let values = || self.0.iter().map(|(_, value)| *value);
        Some(Blocks { first: Some(values().min()?), last: values().max() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Backfill {
    /// The cursor that it was planned for.
    cursor: String,
    chunk_blocks: u64,
    /// Fixed before the first row is fetched.
    pub(crate) expected: u64,
    /// By number. A chunk that was never begun has no entry.
    pub(crate) chunks: BTreeMap<u64, Chunk>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Chunk {
    After(String),
    Done,
}

impl Backfill {
    pub(crate) fn plan(entity: &Entity, head: Option<u64>, chunk_blocks: u32) -> Self {
        let top = if entity.block_field().is_some() { head.unwrap_or(0) } else { 0 };
        let chunk_blocks = u64::from(chunk_blocks).max(top / MOST_CHUNKS + 1);
        let expected = top / chunk_blocks + 1;
        Self { cursor: cursor_key(entity), chunk_blocks, expected, chunks: BTreeMap::new() }
    }

    /// The outer chunks are open, so that together they hold every row.
    pub(crate) fn blocks(&self, chunk: u64) -> Blocks {
        Blocks {
            first: (chunk > 0).then(|| chunk * self.chunk_blocks),
            last: (chunk + 1 < self.expected).then(|| (chunk + 1) * self.chunk_blocks - 1),
        }
    }

    /// The expected chunks that are not done, whether or not they were begun.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = u64> {
        (0..self.expected).filter(|chunk| self.chunks.get(chunk) != Some(&Chunk::Done))
    }
}

/// A watermark means nothing under another cursor.
fn cursor_key(entity: &Entity) -> String {
    let shape = |name| entity.field(name).map(|field| field.served.shape()).unwrap_or_default();
    match &entity.cursor {
        Cursor::Block(name) => format!("block {name}"),
        Cursor::Field(name) => format!("field {name} {}", shape(name)),
        Cursor::None => "none".to_owned(),
    }
}

impl EntityState {
    /// The backfill, unless the entity has since gained a field or changed a type, its cursor or its key.
    pub(crate) fn backfill_for(&self, entity: &Entity) -> Option<&Backfill> {
        let was_fetched = |field: &Field| {
            let shape = field.served.shape();
            self.fields.iter().any(|old| old.name == field.name && old.served.shape() == shape)
        };
        let holds =
            |it: &&Backfill| it.cursor == cursor_key(entity) && self.key_field == entity.key_field;
        if entity.fields.iter().all(was_fetched) {
            self.backfill.as_ref().filter(holds)
        } else {
            None
        }
    }

    pub(crate) fn is_complete(&self, entity: &Entity) -> bool {
        self.backfill_for(entity).is_some_and(|backfill| backfill.unfinished().next().is_none())
    }

    pub(crate) fn lay_out_for(&mut self, entity: &Entity) {
        self.backfill = self.backfill_for(entity).cloned();
        self.fields.clone_from(&entity.fields);
        self.key_field.clone_from(&entity.key_field);
        self.table.clone_from(&entity.table);
    }

    /// The file's entity with the fields and the key that were adopted since.
    pub(crate) fn widen(&self, entity: &Entity) -> Entity {
        let mut entity = entity.clone();
        if let Some(field) = self.fields.iter().find(|it| Some(&it.name) == self.key_field.as_ref())
        {
            entity.key_by(&field.name, &field.served);
        }
        entity.restore_adopted(&self.fields);
        entity
    }
}

pub(crate) fn is_due(last: Option<Seconds>, every: u32, now: Seconds) -> bool {
    last.is_none_or(|last| now.saturating_sub(last) >= every.into())
}
