//! Whose fault a stale mirror is: the source's or ours.

use std::fmt;

use ledgerproof_core::text::printable;
use serde::Serialize;

use super::{
    catalogue::LeftOut,
    config::MirrorSettings,
    entity::{Cursor, Entity},
    reply::Head,
    state::{EntityState, Seconds, UpstreamState, is_due},
};

/// An entity is behind once it has missed this many of its turns.
const MISSED_TURNS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceHealth {
    Advancing,
    /// It moves, but trails the chain by more than `reorg_blocks`.
    Lagging,
    /// Its progress has stood for `halted_after_seconds`.
    Halted,
    /// Its progress is below what was mirrored, by more than a reorg explains.
    Reindexing,
    /// It answers, but the file names no chain whose progress it reports.
    Untracked,
    Unreachable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EntityHealth {
    NotStarted,
    Backfilling,
    /// The source has moved on, and the mirror has not followed.
    Behind,
    /// The mirror keeps asking, and no row has changed for `halted_after_seconds`.
    Quiet,
    Current,
}

#[derive(Clone, Debug, Serialize)]
pub struct MirrorStatus {
    pub source: SourceHealth,
    /// Why the source could not be asked.
    pub source_error: Option<String>,
    pub chain_tip: Option<u64>,
    pub source_progress: Option<u64>,
    /// Whether a writer holds the lease.
    pub has_writer: bool,
    pub entities: Vec<EntityStatus>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, Serialize)]
pub struct EntityStatus {
    pub entity: String,
    pub tier: &'static str,
    pub health: EntityHealth,
    pub chunks_done: u64,
    pub chunks_expected: u64,
    /// The source's progress before the last finished pass.
    pub block: Option<u64>,
    /// A field cursor's value, as JSON.
    pub cursor: Option<String>,
    pub seconds_since_sync: Option<u64>,
    pub seconds_since_change: Option<u64>,
}

/// What is known at one moment.
pub(crate) struct StatusInput<'a> {
    pub(crate) settings: &'a MirrorSettings,
    pub(crate) head: Option<Head>,
    pub(crate) now: Seconds,
}

impl StatusInput<'_> {
    pub(crate) fn source(&self, stored: Option<UpstreamState>) -> SourceHealth {
        let Some(Head { progress, tip, .. }) = self.head else { return SourceHealth::Untracked };
        let depth = u64::from(self.settings.reorg_blocks);
        let has_stood = |since| is_due(Some(since), self.settings.halted_after_seconds, self.now);
        match stored {
            Some(it) if progress + depth < it.progress => SourceHealth::Reindexing,
            Some(it) if progress <= it.progress && has_stood(it.since) => SourceHealth::Halted,
            _ if progress + depth < tip => SourceHealth::Lagging,
            _ => SourceHealth::Advancing,
        }
    }

    pub(crate) fn entity(&self, entity: &Entity, state: &EntityState) -> EntityStatus {
        let backfill = state.backfill_for(entity);
        let chunks_expected = backfill.map_or(0, |backfill| backfill.expected);
        let left = backfill.map_or(0, |backfill| backfill.unfinished().count() as u64);
        let health = match backfill {
            None => EntityHealth::NotStarted,
            Some(_) if left > 0 => EntityHealth::Backfilling,
            Some(_) if self.is_behind(entity, state) => EntityHealth::Behind,
            Some(_) if is_due(state.changed_at, self.settings.halted_after_seconds, self.now) => {
                EntityHealth::Quiet
            }
            Some(_) => EntityHealth::Current,
        };
        EntityStatus {
            entity: entity.name.clone(),
            tier: entity.tier(),
            health,
            chunks_done: chunks_expected - left,
            chunks_expected,
            block: state.block,
            cursor: state.position.as_ref().map(|position| position.value.clone()),
            seconds_since_sync: state.synced_at.map(|at| self.now.saturating_sub(at)),
            seconds_since_change: state.changed_at.map(|at| self.now.saturating_sub(at)),
        }
    }

    fn is_behind(&self, entity: &Entity, state: &EntityState) -> bool {
        let is_polled = entity.cursor != Cursor::None;
        let rescan = if is_polled { 0 } else { entity.rescan_seconds.unwrap_or(0) };
        let turn = rescan.max(self.settings.poll_seconds);
        let is_late = is_due(state.synced_at, turn.saturating_mul(MISSED_TURNS), self.now);
        match self.head.zip(state.block).map(|(head, block)| head.progress.saturating_sub(block)) {
            Some(0) => false,
            Some(lag) => is_late || (is_polled && lag > self.settings.reorg_blocks.into()),
            None => is_late,
        }
    }
}

impl MirrorStatus {
    /// Whether the mirror has all that the source has, by its progress.
    fn keeps_up(&self) -> bool {
        let keeps_up =
            |it: &EntityStatus| matches!(it.health, EntityHealth::Quiet | EntityHealth::Current);
        self.entities.iter().all(keeps_up)
    }

    fn diagnosis(&self) -> String {
        let source = match self.source {
            SourceHealth::Advancing => "The source is advancing",
            SourceHealth::Lagging => "The source trails the chain",
            SourceHealth::Halted => "The source has halted",
            SourceHealth::Reindexing => {
                return "The source is re-indexing; the mirror waits.".to_owned();
            }
            SourceHealth::Untracked => "The source reports no progress",
            SourceHealth::Unreachable => "The source could not be asked",
        };
        let mirror = match (self.keeps_up(), self.has_writer) {
            (true, _) => "the mirror is not behind",
            (false, true) => "the mirror is behind, and a writer is running",
            (false, false) => "the mirror is behind: run `ledgerproof mirror sync`",
        };
        format!("{source}; {mirror}.")
    }
}

impl fmt::Display for MirrorStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |number: Option<u64>| number.map_or("-".to_owned(), |it| it.to_string());
        let ago =
            |seconds: Option<u64>| seconds.map_or("never".to_owned(), |it| format!("{it}s ago"));
        writeln!(f, "{}", self.diagnosis())?;
        if let Some(error) = &self.source_error {
            writeln!(f, "{error}")?;
        }
        writeln!(
            f,
            "chain tip {}, source progress {}\n",
            shown(self.chain_tip),
            shown(self.source_progress)
        )?;
        let header = ["entity", "tier", "state", "chunks", "block", "cursor", "synced", "changed"];
        let mut rows = vec![header.map(str::to_owned)];
        rows.extend(self.entities.iter().map(|it| {
            [
                it.entity.clone(),
                it.tier.to_owned(),
                heck::AsSnakeCase(format!("{:?}", it.health)).to_string(),
                format!("{}/{}", it.chunks_done, it.chunks_expected),
                shown(it.block),
                printable(it.cursor.as_deref().unwrap_or("-").trim_matches('"')),
                ago(it.seconds_since_sync),
                ago(it.seconds_since_change),
            ]
        }));
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        for row in &rows {
            let cells =
                row.iter().enumerate().map(|(at, cell)| format!("{cell:wide$}", wide = width(at)));
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        for LeftOut { entity, why } in &self.left_out {
            writeln!(f, "{entity} is not mirrored: {why}")?;
        }
        Ok(())
    }
}
