//! Showing beforehand what a rebuild would change.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, registry::Announced};

use super::{
    Hazard, Pipeline, Rebuild, RebuildPlan, SourcePlan,
    affected_rows::Contracts,
    derive::{Derived, PendingSources},
    hazard::{Assessment, Replacement, compare},
    index_walk::IndexWalk,
};
use crate::{
    Error,
    lake::SEARCHED_LEDGERS,
    reader::{LedgerReader, Ledgers},
    served::{ActiveSource, ServedState},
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
        let by_index = dry_run.by_index(&plan.ledgers).await?;
        let mut rest = plan.ledgers.difference(&by_index);
        // In order, since a contract is announced before its events.
        for stretch in Vec::from(by_index).into_iter().flat_map(|it| it.chunks(SEARCHED_LEDGERS)) {
            let later = rest.within(LedgerRange::starting_at(stretch.first()));
            dry_run.scan(&reader, &rest.difference(&later), plan).await?;
            dry_run.walk(&reader, stretch, plan).await?;
            rest = later;
        }
        dry_run.scan(&reader, &rest, plan).await?;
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

    /// The ledgers of which a rebuild reads only those that the index names.
    async fn by_index(&self, ledgers: &RangeSet) -> Result<RangeSet, Error> {
        let Some(lake) = self.pipeline.lake().filter(|_| self.source.projector.follows_emitters())
        else {
            return Ok(RangeSet::new());
        };
        let stored = lake.coverage(ledgers).await?;
        let sound = stored.headers().difference(&stored.stale).difference(&stored.disputed());
        Ok(sound
            .intersection(&lake.facts().await?.indexed)
            .intersection(&self.state.covered_by_any()))
    }

    async fn scan(
        &mut self,
        reader: &LedgerReader,
        ledgers: &RangeSet,
        plan: &mut SourcePlan,
    ) -> Result<(), Error> {
        let mut windows = reader.stream(ledgers).await?;
        while let Some(ledgers) = windows.try_next().await? {
            plan.record_unavailable(&ledgers);
            for (range, rows) in ledgers.runs() {
                let derived = self.pipeline.deriver().derive(range, rows, self.pending()).await?;
                self.assess(derived, plan).await?;
            }
        }
        Ok(())
    }

    async fn walk(
        &mut self,
        reader: &LedgerReader,
        range: LedgerRange,
        plan: &mut SourcePlan,
    ) -> Result<(), Error> {
        let Some(lake) = self.pipeline.lake() else { return Ok(()) };
        let mut walk = IndexWalk::new(self.pipeline, lake, reader, range);
        while let Some(derived) =
            walk.next(&self.pending(), |ledgers| plan.record_unavailable(ledgers)).await?
        {
            self.assess(derived, plan).await?;
        }
        Ok(())
    }

    fn pending(&self) -> PendingSources {
        PendingSources { sources: vec![self.source.clone()], is_covered: true }
    }

    async fn assess(&mut self, derived: Derived, plan: &mut SourcePlan) -> Result<(), Error> {
        let Derived { window, mut writes, failed, .. } = derived;
        let Some(write) = writes.pop() else {
            return Err(Error::Worker(failed.into_values().collect()));
        };
        let range = window.range;
        let replacement = Replacement {
            state: self.state,
            window: &window,
            writes: &[&write],
            contracts: self.contracts,
        };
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
        plan.record(assessment);
        self.pipeline.progress.update(|progress| progress.done += range.len());
        Ok(())
    }
}

impl SourcePlan {
    fn record_unavailable(&mut self, read: &Ledgers) {
        for unavailable in &read.unavailable {
            if unavailable.is_damaged() {
                self.withheld.entry(Hazard::DamagedLake).or_default().insert(unavailable.ledgers);
            } else {
                self.unreadable.insert(unavailable.ledgers);
            }
        }
    }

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
