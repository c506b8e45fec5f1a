//! Committing a derived window. Every path into the served tier ends here.

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{LedgerRange, RangeSet, project::LedgerInput};
use ledgerproof_services::{StoreError, describe};

use super::{
    FillReport, Hazard, Progress,
    batch::Batch,
    derive::{Derived, Deriver, PendingSources},
    hazard,
};
use crate::{
    Error,
    served::{Links, Outcome, Served},
};

/// How often a commit may lose to another writer's change of the registry. What is left then stays
/// uncovered, for a later pass.
const COMMIT_ATTEMPTS: usize = 20;

/// How a commit went.
#[derive(Default)]
pub(super) struct Committed {
    pub(super) wrote: bool,
    pub(super) unrecognised: u64,
    /// By source, why it wrote nothing.
    pub(super) failed: BTreeMap<String, String>,
    pub(super) withheld: BTreeMap<Hazard, RangeSet>,
}

pub(super) struct Committer<'a> {
    pub(super) served: &'a Served,
    pub(super) deriver: Deriver,
    pub(super) progress: &'a Progress,
}

impl Committer<'_> {
    /// Derives a bucket's window from memory and commits it, for the selected sources that lack it.
    pub(super) async fn commit_batch(
        &self,
        batch: Batch,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<Committed, Error> {
        let pending = self.deriver.pending_sources(batch.range, is_selected).await?;
        self.commit(self.deriver.derive(batch.range, batch.ledgers, pending).await?).await
    }

    pub(super) async fn overwrite(
        &self,
        range: LedgerRange,
        inputs: Arc<Vec<LedgerInput>>,
    ) -> Result<FillReport, Error> {
        if !inputs.iter().map(|input| input.link().ledger).eq(range.ledgers()) {
            return Err(Error::Worker(format!("the replacement for ledgers {range} has holes")));
        }
        let (_, sources) = self.deriver.sources.load().await?;
        let all = PendingSources { sources, is_covered: true };
        let mut derived = self.deriver.derive_inputs(range, inputs, all.needs(), all).await?;
        derived.window.stored_links = Links::Overwrite;
        let mut report = FillReport::default();
        report.record_commit(self.commit(derived).await?);
        report.rederived = RangeSet::from(range).difference(&report.withheld_ledgers());
        Ok(report)
    }

    /// Writes a window, except for the ledgers in which that would be hazardous.
    pub(super) async fn commit(&self, derived: Derived) -> Result<Committed, Error> {
        let range = derived.window.range;
        let mut committed = Committed::default();
        let mut pending = vec![derived];
        while let Some(derived) = pending.pop() {
            pending.extend(self.commit_or_split(derived, &mut committed).await?.into_iter().rev());
        }
        self.progress.update(|progress| {
            if committed.wrote {
                progress.written_to_served += range.len();
            }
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
            let assessment = hazard::assess(self.served, &derived).await?;
            if !assessment.hazards.is_empty() {
                let mut rest = RangeSet::from(derived.window.range);
                for (hazard, ledgers) in assessment.hazards {
                    rest = rest.difference(&ledgers);
                    committed.withheld.entry(hazard).or_default().extend(ledgers.ranges());
                }
                for run in Vec::from(rest) {
                    parts.push(self.deriver.derive_part(&derived, run).await?);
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
            derived = self.deriver.refresh(derived, &outdated).await?;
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
            let outcomes = match self.served.commit(&derived.window, &writes).await {
                Err(Error::Store(error @ StoreError::Refused { .. })) => {
                    if let [write] = writes[..] {
                        committed.failed.insert(write.source.name().to_owned(), describe(&error));
                    } else {
                        // One source's rows may be at fault, and must not hold up the others'.
                        groups.extend(writes.into_iter().map(|write| vec![write]));
                    }
                    continue;
                }
                outcomes => outcomes?,
            };
            for (write, outcome) in writes.into_iter().zip(outcomes) {
                let Outcome::Committed(source) = outcome else {
                    outdated.push(write.source.name().to_owned());
                    continue;
                };
                committed.wrote = true;
                committed.unrecognised += write.projection.unrecognised.len() as u64;
                self.deriver.sources.insert(*source);
            }
        }
        Ok(outdated)
    }
}
