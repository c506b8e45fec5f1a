//! Showing beforehand what a rebuild would change.

use std::{pin::pin, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{LedgerSeq, RangeSet, project::LedgerInput, registry::Announced};

use super::{
    Pipeline, Rebuild, RebuildPlan, SourcePlan,
    admission::Contracts,
    derive::Origin,
    hazard::{Assessment, Replacement},
};
use crate::{
    Error,
    served::{ActiveSource, Links, ServedState, SourceWrite, Window},
};

impl Pipeline {
    /// Derives a plan's rows and compares them with the stored ones, as its commits will. Writes
    /// nothing.
    pub async fn preview(&self, rebuild: &Rebuild, plan: &mut RebuildPlan) -> Result<(), Error> {
        let Some((network, state)) = self.planned_state(rebuild).await? else { return Ok(()) };
        let stored = self.served.state().await?;
        self.progress
            .update(|it| it.planned += plan.sources.iter().map(|it| it.ledgers.len()).sum::<u64>());
        for plan in &mut plan.sources {
            let projector = state.projector(&plan.source, &self.options.limits);
            let Some((projector, planned)) = projector.zip(state.sources.get(&plan.source)) else {
                continue;
            };
            let announcements =
                self.served.store().snapshot().await?.announcements(&plan.source, None).await?;
            let mut source = ActiveSource {
                projector,
                stamp: planned.stamp(),
                registry_revision: planned.registry_revision,
                announced: Announced::from_records(&announcements).into(),
            };
            let is_current =
                stored.sources.get(&plan.source).is_some_and(|it| source.is_current(it));
            let mut contracts = if is_current { Contracts::Current } else { Contracts::Outdated };

            let (needs, bucket) = (source.projector.needs(), rebuild.bucket.as_ref());
            let mut windows = pin!(self.inputs(&plan.ledgers, needs, bucket, &network).await?);
            let mut unread = plan.ledgers.clone();
            while let Some(mut inputs) = windows.try_next().await? {
                let present: RangeSet = inputs.iter().map(|it| it.link().ledger).collect();
                unread = unread.difference(&present);
                for range in Vec::from(present) {
                    let is_inside = |input: &mut LedgerInput| range.contains(input.link().ledger);
                    let inputs: Vec<_> = inputs.extract_if(.., is_inside).collect();
                    let links = inputs.iter().map(|input| *input.link()).collect();
                    let window = Window { range, links, stored_links: Links::Respect };
                    let (assessment, announced) =
                        self.preview_window(&state, &window, inputs, &source, contracts).await?;
                    if announced != *source.announced {
                        source.announced = Arc::new(announced);
                        contracts = Contracts::Outdated;
                    }
                    plan.note(assessment);
                    self.progress.update(|progress| progress.done += range.len());
                }
            }
            plan.unreadable = unread;
        }
        Ok(())
    }

    /// Also returns the registry as the window would leave it.
    async fn preview_window(
        &self,
        state: &ServedState,
        window: &Window,
        inputs: Vec<LedgerInput>,
        source: &ActiveSource,
        contracts: Contracts,
    ) -> Result<(Assessment, Announced), Error> {
        let mut announced = Announced::clone(&source.announced);
        let source = source.clone();
        let derive = move || {
            let projection = source.projector.project(&inputs, &source.announced);
            SourceWrite { source, projection }
        };
        let write = self.options.workers.run(derive).await?;
        let replacement =
            Replacement { state, window, writes: &[&write], origin: Origin::Lake, contracts };
        let assessment = self.compare(self.served.store().snapshot().await?, replacement).await?;
        if assessment.hazards.is_empty() {
            let replaced: Vec<_> = announced.within(window.range).collect();
            announced.update(&replaced, &Announced::default());
        }
        announced.learn(&write.projection.rows);
        Ok((assessment, announced))
    }
}

impl SourcePlan {
    fn note(&mut self, Assessment { hazards, added, removed, changed, .. }: Assessment) {
        let is_written = |ledger: &&LedgerSeq| hazards.values().all(|it| !it.contains(**ledger));
        let count = |rows: &[LedgerSeq]| rows.iter().filter(is_written).count() as u64;
        self.added += count(&added);
        self.removed += count(&removed);
        self.changed += count(&changed);
        for (hazard, ledgers) in hazards {
            self.withheld.entry(hazard).or_default().extend(ledgers.ranges());
        }
    }
}
