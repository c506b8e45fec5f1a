//! Projecting a window and committing it. Every path into the served tier ends here.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use ledgerproof_core::{
    LedgerRange, RangeSet,
    project::{LedgerInput, Needs},
};

use super::{Hazard, Pipeline, Report, locked, window::Batch};
use crate::{
    Error, StoreError, describe,
    served::{ActiveSource, Links, Outcome, ServedState, SourceWrite, Window},
};

/// How often a commit may lose to a rival's change of the registry. What is left stays uncovered.
const COMMIT_ATTEMPTS: usize = 20;

/// Where a window's inputs may have come from. Those of a bucket have just passed every hash check.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Bucket,
    Lake,
}

/// The sources that a window is to be derived for.
#[derive(Clone)]
pub(super) struct Due {
    pub(super) sources: Vec<ActiveSource>,
    /// Whether the coverage says that any source has written in the window before.
    is_covered: bool,
}

/// A window's rows, ready to commit.
pub(super) struct Derived {
    pub(super) window: Window,
    pub(super) origin: Origin,
    pub(super) is_covered: bool,
    /// Kept in case the rows must be derived again under a newer registry.
    inputs: Arc<Vec<LedgerInput>>,
    needs: Needs,
    pub(super) writes: Vec<SourceWrite>,
    failed: BTreeMap<String, String>,
}

/// How a commit went.
#[derive(Default)]
pub(super) struct Committed {
    pub(super) wrote: bool,
    pub(super) unrecognised: u64,
    /// By source, why it wrote nothing.
    pub(super) failed: BTreeMap<String, String>,
    pub(super) withheld: BTreeMap<Hazard, RangeSet>,
}

pub(super) fn needs_of(sources: &[ActiveSource]) -> Needs {
    sources.iter().map(|source| source.projector.needs()).fold(Needs::NOTHING, Needs::union)
}

impl Pipeline {
    /// The stored state, and the enabled sources that this release can run.
    pub async fn sources(&self) -> Result<(ServedState, Vec<ActiveSource>), StoreError> {
        let known = locked(&self.sources).clone();
        let (state, active) = self.served.active_sources(&known, &self.options.limits).await?;
        locked(&self.sources).clone_from(&active);
        Ok((state, active))
    }

    /// Has the registries read again. One that was edited by hand keeps its revision.
    pub fn clear_source_cache(&self) {
        locked(&self.sources).clear();
    }

    /// Replaces every enabled source's rows in a range, and the stored links too, unless there is a
    /// [`Hazard`]. `inputs` must hold each ledger of the range with all that the sources need.
    pub async fn overwrite(
        &self,
        range: LedgerRange,
        inputs: Vec<LedgerInput>,
    ) -> Result<Report, Error> {
        if !inputs.iter().map(|input| input.link().ledger).eq(range.ledgers()) {
            return Err(Error::Worker(format!("the replacement for ledgers {range} has holes")));
        }
        let (_, sources) = self.sources().await?;
        let (needs, due) = (needs_of(&sources), Due { sources, is_covered: true });
        let mut derived = self.derive(range, inputs, needs, due, Origin::Lake).await?;
        derived.window.stored_links = Links::Overwrite;
        let mut report = Report::default();
        report.note_commit(self.commit(derived).await?);
        report.rederived = RangeSet::from(range).difference(&report.withheld_ledgers());
        Ok(report)
    }

    /// The live path: derives from memory, for the sources that lack any of the window.
    pub(super) async fn derive_batch(
        &self,
        batch: Batch,
        takes: impl Fn(&str) -> bool,
    ) -> Result<Derived, Error> {
        let (range, due) = (batch.range, self.sources_lacking(batch.range, takes).await?);
        let needs = needs_of(&due.sources);
        let inputs = move || batch.ledgers.iter().map(|it| LedgerInput::of(it, needs)).collect();
        let inputs =
            if due.sources.is_empty() { vec![] } else { self.options.workers.run(inputs).await? };
        self.derive(range, inputs, needs, due, Origin::Bucket).await
    }

    pub(super) async fn sources_lacking(
        &self,
        range: LedgerRange,
        takes: impl Fn(&str) -> bool,
    ) -> Result<Due, StoreError> {
        let (state, mut sources) = self.sources().await?;
        sources.retain(|it| {
            takes(it.name()) && state.fresh(it.name()).within(range).len() < range.len()
        });
        Ok(Due { sources, is_covered: !state.covered_by_any().within(range).is_empty() })
    }

    pub(super) async fn derive(
        &self,
        range: LedgerRange,
        inputs: Vec<LedgerInput>,
        needs: Needs,
        Due { sources, is_covered }: Due,
        origin: Origin,
    ) -> Result<Derived, Error> {
        let links = inputs.iter().map(|input| *input.link()).collect();
        let window = Window { range, links, stored_links: Links::Respect };
        let (inputs, (writes, failed)) = (inputs.into(), Default::default());
        self.project(Derived { window, origin, is_covered, inputs, needs, writes, failed }, sources)
            .await
    }

    /// Derives a run of a window's ledgers as a window of its own.
    async fn derive_part(&self, whole: &Derived, run: LedgerRange) -> Result<Derived, Error> {
        let inputs = whole.inputs.iter().filter(|it| run.contains(it.link().ledger)).cloned();
        let sources = whole.writes.iter().map(|write| write.source.clone()).collect();
        let due = Due { sources, is_covered: whole.is_covered };
        let mut part = self.derive(run, inputs.collect(), whole.needs, due, whole.origin).await?;
        part.window.stored_links = whole.window.stored_links;
        Ok(part)
    }

    async fn project(
        &self,
        mut derived: Derived,
        sources: Vec<ActiveSource>,
    ) -> Result<Derived, Error> {
        let project = move || {
            derived.writes.clear();
            for source in sources {
                let project = || source.projector.project(&derived.inputs, &source.announced);
                if let Ok(projection) = catch_unwind(AssertUnwindSafe(project)) {
                    derived.writes.push(SourceWrite { source, projection });
                } else {
                    let why = format!("its decoder crashed in ledgers {}", derived.window.range);
                    derived.failed.insert(source.name().to_owned(), why);
                }
            }
            derived
        };
        Ok(self.options.workers.run(project).await?)
    }

    /// Writes a window, around the ledgers in which that would be hazardous.
    pub(super) async fn commit(&self, derived: Derived) -> Result<Committed, Error> {
        let (range, mut committed) = (derived.window.range, Committed::default());
        let mut pending = vec![derived];
        while let Some(derived) = pending.pop() {
            pending.extend(self.commit_or_split(derived, &mut committed).await?.into_iter().rev());
        }
        self.progress.update(|progress| {
            progress.written_to_served += range.len() * u64::from(committed.wrote);
            progress.unrecognised += committed.unrecognised;
        });
        Ok(committed)
    }

    /// If some ledgers must be withheld, writes nothing and returns the runs between them.
    async fn commit_or_split(
        &self,
        mut derived: Derived,
        committed: &mut Committed,
    ) -> Result<Vec<Derived>, Error> {
        let mut parts = Vec::new();
        for _ in 0..COMMIT_ATTEMPTS {
            let assessment = self.assess(&derived).await?;
            if !assessment.hazards.is_empty() {
                let mut rest = RangeSet::from(derived.window.range);
                for (hazard, ledgers) in assessment.hazards {
                    rest = rest.difference(&ledgers);
                    committed.withheld.entry(hazard).or_default().extend(ledgers.ranges());
                }
                for run in Vec::from(rest) {
                    parts.push(self.derive_part(&derived, run).await?);
                }
                break;
            }
            if !assessment.enriched.is_empty() {
                self.served.mark_stale(&assessment.enriched).await?;
            }
            let outdated = self.commit_once(&derived, committed).await?;
            if outdated.is_empty() {
                break;
            }
            let (_, mut sources) = self.sources().await?;
            let has_its_input =
                |it: &ActiveSource| derived.needs.union(it.projector.needs()) == derived.needs;
            sources.retain(|it| outdated.iter().any(|name| name == it.name()) && has_its_input(it));
            derived = self.project(derived, sources).await?;
        }
        committed.failed.extend(derived.failed);
        Ok(parts)
    }

    /// Returns the sources whose rows were derived under settings or a registry that have changed.
    async fn commit_once(
        &self,
        derived: &Derived,
        committed: &mut Committed,
    ) -> Result<Vec<String>, Error> {
        let mut outdated = Vec::new();
        let mut groups = vec![Vec::from_iter(&derived.writes)];
        while let Some(writes) = groups.pop().filter(|writes| !writes.is_empty()) {
            let outcomes = match (self.served.commit(&derived.window, &writes).await, &writes[..]) {
                (Err(Error::Store(error @ StoreError::Refused { .. })), [write]) => {
                    committed.failed.insert(write.source.name().to_owned(), describe(&error));
                    continue;
                }
                // One source's rows may be at fault, and must not hold up the others'.
                (Err(Error::Store(StoreError::Refused { .. })), _) => {
                    groups.extend(writes.into_iter().map(|write| vec![write]));
                    continue;
                }
                (outcomes, _) => outcomes?,
            };
            for (write, outcome) in writes.into_iter().zip(outcomes) {
                let Outcome::Committed(source) = outcome else {
                    outdated.push(write.source.name().to_owned());
                    continue;
                };
                committed.wrote = true;
                committed.unrecognised += write.projection.unrecognised.len() as u64;
                let mut known = locked(&self.sources);
                known.retain(|it| it.name() != source.name());
                known.push(*source);
            }
        }
        Ok(outdated)
    }
}
