//! What a command did, or would do.

use std::{fmt, ops::AddAssign};

use ledgerproof_report::Finding;
use serde::Serialize;

use crate::Error;

/// Whether a command that rewrites rows does so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// Only count what would change.
    Plan,
    Write,
}

/// What to do if the source lacks a large share of an entity's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MassDeletion {
    Refuse,
    Allow,
}

/// Rows of one entity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// From the source or, by `reprocess`, from the raw log.
    pub read: u64,
    /// New or changed.
    pub written: u64,
    pub deleted: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.written += other.written;
        self.deleted += other.deleted;
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct EntityCounts {
    pub entity: String,
    #[serde(flatten)]
    pub counts: Counts,
}

/// The result of a command. A finding stops its own entity and no other.
#[derive(Clone, Debug, Serialize)]
pub struct MirrorOutcome {
    pub is_plan: bool,
    pub entities: Vec<EntityCounts>,
    pub findings: Vec<Finding>,
}

impl MirrorOutcome {
    pub(crate) fn new(action: WriteMode) -> Self {
        Self { is_plan: action == WriteMode::Plan, entities: Vec::new(), findings: Vec::new() }
    }

    /// Passes on any error that is not a finding.
    pub(crate) fn record(
        &mut self,
        entity: &str,
        done: Result<Counts, Error>,
    ) -> Result<(), Error> {
        match done {
            Ok(counts) => self.entities.push(EntityCounts { entity: entity.to_owned(), counts }),
            Err(Error::Findings(findings)) => self.findings.extend(findings),
            Err(other) => return Err(other),
        }
        Ok(())
    }

    pub fn ok(&self) -> bool {
        self.findings.is_empty()
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        for EntityCounts { counts, .. } in &self.entities {
            total += *counts;
        }
        total
    }
}

impl fmt::Display for MirrorOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.entities.iter().map(|it| it.entity.len()).max().unwrap_or(0);
        let (wrote, removed) =
            if self.is_plan { ("to write", "to delete") } else { ("written", "deleted") };
        for EntityCounts { entity, counts: Counts { read, written, deleted } } in &self.entities {
            writeln!(f, "{entity:width$}  {read} read, {written} {wrote}, {deleted} {removed}")?;
        }
        for finding in &self.findings {
            writeln!(f, "\n{finding}")?;
        }
        if self.is_plan {
            writeln!(f, "\nNothing was changed. Add --write to do it.")?;
        }
        Ok(())
    }
}
