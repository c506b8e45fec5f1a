//! Showing beforehand what a rebuild would change.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, lake::LakeLedger, project::LedgerInput, registry::Announced,
};

use super::{
    Hazard, Pipeline, Rebuild, RebuildPlan, SourcePlan,
    affected_rows::Contracts,
    hazard::{Assessment, Replacement, compare},
};
use crate::{
    Error,
    served::{ActiveSource, Links, ServedState, SourceWrite, Window},
};

/// One source's rebuild, played through in memory.
struct DryRun<'a> {
    pipeline: &'a Pipeline,
    state: &'a ServedState,
    /// With its registry as the windows so far would leave it.
    source: ActiveSource,
    contracts: Contracts,
}

pub(super) async fn preview(
    pipeline: &Pipeline,
    rebuild: &Rebuild,
    plan: &mut RebuildPlan,
) -> Result<(), Error> {
    let Some((network, state)) = rebuild.planned_state(pipeline).await? else { return Ok(()) };
    let reader = pipeline.reader_with(rebuild.bucket.as_ref(), &network);
    let planned: u64 = plan.sources.iter().map(|it| it.ledgers.len()).sum();
    pipeline.progress.update(|progress| progress.planned += planned);
    for plan in &mut plan.sources {
        let Some(mut dry_run) = DryRun::start(pipeline, &state, &plan.source).await? else {
            continue;
        };
        let mut windows = reader.stream(&plan.ledgers).await?;
        while let Some(ledgers) = windows.try_next().await? {
            for unavailable in &ledgers.unavailable {
                if unavailable.is_damaged() {
                    plan.withheld
                        .entry(Hazard::DamagedLake)
                        .or_default()
                        .insert(unavailable.ledgers);
                } else {
                    plan.unreadable.insert(unavailable.ledgers);
                }
            }
            for (range, rows) in ledgers.runs() {
                plan.record(dry_run.assess(range, rows).await?);
                pipeline.progress.update(|progress| progress.done += range.len());
            }
        }
    }
    Ok(())
}

impl<'a> DryRun<'a> {
    /// `None` if this release cannot run the source.
    async fn start(
        pipeline: &'a Pipeline,
        state: &'a ServedState,
        name: &str,
    ) -> Result<Option<Self>, Error> {
        let projector = state.projector(name, &pipeline.options.limits);
        let Some((projector, planned)) = projector.zip(state.sources.get(name)) else {
            return Ok(None);
        };
        let mut snapshot = pipeline.served.store().snapshot().await?;
        let source = ActiveSource {
            projector,
            stamp: planned.stamp(),
            registry_revision: planned.registry_revision,
            announced: Announced::from_records(&snapshot.announcements(name, None).await?).into(),
        };
        let stored = snapshot.state().await?;
        let is_current = stored.sources.get(name).is_some_and(|it| source.is_current(it));
        let contracts = if is_current { Contracts::Current } else { Contracts::Outdated };
        Ok(Some(Self { pipeline, state, source, contracts }))
    }

    async fn assess(
        &mut self,
        range: LedgerRange,
        ledgers: Vec<Arc<LakeLedger>>,
    ) -> Result<Assessment, Error> {
        let links = ledgers.iter().map(|ledger| ledger.head.link()).collect();
        let window = &Window { range, links, stored_links: Links::Respect };
        let source = self.source.clone();
        let derive = move || {
            let needs = source.projector.needs();
            let inputs: Vec<_> = ledgers.iter().map(|it| LedgerInput::of(it, needs)).collect();
            let projection = source.projector.project(&inputs, &source.announced);
            SourceWrite { source, projection }
        };
        let write = self.pipeline.options.workers.run(derive).await?;
        let replacement =
            Replacement { state: self.state, window, writes: &[&write], contracts: self.contracts };
        let snapshot = self.pipeline.served.store().snapshot().await?;
        let assessment = compare(snapshot, replacement).await?;

        let mut announced = Announced::clone(&self.source.announced);
        if assessment.hazards.is_empty() {
            let replaced: Vec<_> = announced.within(range).collect();
            announced.update(&replaced, &Announced::default());
        }
        announced.learn(&write.projection.rows);
        if announced != *self.source.announced {
            self.source.announced = Arc::new(announced);
            self.contracts = Contracts::Outdated;
        }
        Ok(assessment)
    }
}

impl SourcePlan {
    fn record(&mut self, Assessment { hazards, added, removed, changed, .. }: Assessment) {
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
