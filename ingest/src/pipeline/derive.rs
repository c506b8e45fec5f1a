//! Projecting a window and committing it. Every path into the served tier ends here.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use ledgerproof_core::{
    LedgerRange,
    project::{LedgerInput, Needs},
};

use super::{Pipeline, locked, window::Batch};
use crate::{
    Error, StoreError,
    error::describe,
    served::{ActiveSource, Links, Outcome, ServedState, SourceWrite, Window},
};

/// How often a commit may lose to a rival's change of the registry. What is left stays uncovered.
const COMMIT_ATTEMPTS: usize = 20;

/// A window's rows, ready to commit.
pub(super) struct Derived {
    window: Window,
    /// Kept in case the rows must be derived again under a newer registry.
    inputs: Arc<Vec<LedgerInput>>,
    needs: Needs,
    writes: Vec<SourceWrite>,
    failed: BTreeMap<String, String>,
}

/// How a commit went.
#[derive(Default)]
pub(super) struct Committed {
    pub(super) wrote: bool,
    pub(super) unrecognised: u64,
    /// By source, why it wrote nothing.
    pub(super) failed: BTreeMap<String, String>,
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

    /// Replaces every enabled source's rows in a range, and the stored links too, whatever is
    /// there. `inputs` must hold each ledger of the range with all that the sources need, or be
    /// empty to leave the range uncovered. Returns the sources that failed, and why.
    pub async fn overwrite(
        &self,
        range: LedgerRange,
        inputs: Vec<LedgerInput>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let sequences = inputs.iter().map(|input| input.link().ledger);
        if !inputs.is_empty() && !sequences.eq(range.ledgers()) {
            return Err(Error::Worker(format!("the replacement for ledgers {range} has holes")));
        }
        let (_, sources) = self.sources().await?;
        let mut derived = self.derive(range, inputs, needs_of(&sources), sources).await?;
        derived.window.stored_links = Links::Overwrite;
        Ok(self.commit(derived).await?.failed)
    }

    /// The live path: derives from memory, for the sources that lack any of the window.
    pub(super) async fn derive_batch(
        &self,
        batch: Batch,
        takes: impl Fn(&str) -> bool,
    ) -> Result<Derived, Error> {
        let (range, sources) = (batch.range, self.sources_lacking(batch.range, takes).await?);
        let needs = needs_of(&sources);
        let inputs = move || batch.ledgers.iter().map(|it| LedgerInput::of(it, needs)).collect();
        let inputs =
            if sources.is_empty() { vec![] } else { self.options.workers.run(inputs).await? };
        self.derive(range, inputs, needs, sources).await
    }

    pub(super) async fn sources_lacking(
        &self,
        range: LedgerRange,
        takes: impl Fn(&str) -> bool,
    ) -> Result<Vec<ActiveSource>, StoreError> {
        let (state, mut sources) = self.sources().await?;
        sources.retain(|it| {
            takes(it.name()) && state.fresh(it.name()).within(range).len() < range.len()
        });
        Ok(sources)
    }

    pub(super) async fn derive(
        &self,
        range: LedgerRange,
        inputs: Vec<LedgerInput>,
        needs: Needs,
        sources: Vec<ActiveSource>,
    ) -> Result<Derived, Error> {
        let links = inputs.iter().map(|input| *input.link()).collect();
        let window = Window { range, links, stored_links: Links::Respect };
        let (writes, failed) = Default::default();
        self.project(Derived { window, inputs: inputs.into(), needs, writes, failed }, sources)
            .await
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

    pub(super) async fn commit(&self, mut derived: Derived) -> Result<Committed, Error> {
        let mut committed = Committed::default();
        for _ in 0..COMMIT_ATTEMPTS {
            let outdated = self.commit_once(&derived, &mut committed).await?;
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
        self.progress.update(|progress| {
            progress.written_to_served += derived.window.range.len() * u64::from(committed.wrote);
            progress.unrecognised += committed.unrecognised;
        });
        Ok(committed)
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
