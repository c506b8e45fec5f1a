//! Carries out a plan. Each step leaves the stores either mended or with a finding, so the next
//! repair picks up wherever this one is interrupted.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet,
    lake::LakeLedger,
    project::{LedgerInput, Needs},
};
use ledgerproof_ingest::{FillReport, Hazard, lake::Lake, reader::Reading, served::SettingsChange};
use ledgerproof_report::Capped;

use super::RepairPlan;
use crate::{deployment::Deployment, error::Result};

pub(super) struct Repairer<'a> {
    pub(super) deployment: &'a Deployment,
    pub(super) network: &'a Network,
    /// What could not be done, and why.
    pub(super) problems: &'a mut Capped<String>,
    /// Stale ledgers that were not derived, because their registry or bucket must be checked first.
    pub(super) deferred: RangeSet,
}

impl Repairer<'_> {
    /// Returns the plan as far as it could be carried out.
    pub(super) async fn apply(
        &mut self,
        mut plan: RepairPlan,
        asked: LedgerRange,
    ) -> Result<RepairPlan> {
        let Deployment { lake, served, limits, .. } = self.deployment;
        self.deployment.pipeline.sources().clear();
        // A source whose own row is gone must be known again before its rows pass for phantoms.
        let before = served.state().await?;
        let state = served.configure(self.network, &SettingsChange::default(), limits).await?;
        plan.discard
            .retain(|it, _| before.sources.contains_key(it) || !state.sources.contains_key(it));
        if let Some(lake) = lake {
            let refilled = self.refill(lake, &plan.refill).await?;
            plan.rederive = plan.rederive.difference(&plan.refill.difference(&refilled));
            plan.refill = refilled;
            let Deployment { pipeline, bucket, .. } = self.deployment;
            let reader = pipeline.reader_with(bucket.as_ref(), self.network);
            plan.reindex = pipeline.reindex(&reader, &plan.reindex).await?;
            lake.remove(&plan.remove).await?;
            lake.request(&plan.request).await?;
        }
        for (source, ledgers) in &plan.discard {
            for range in Vec::from(ledgers.clone()) {
                served.discard(source, range).await?;
            }
        }
        for range in Vec::from(plan.discard_links.clone()) {
            served.discard_links(range).await?;
        }
        served.audit()?.delete_unplaced().await?;
        for (key, name) in &plan.assets {
            served.audit()?.put_asset(key, name.as_deref()).await?;
        }

        let mut rederived = RangeSet::new();
        let unmended = self.mend_announcements(&plan, &mut rederived).await?;
        let mut rest = plan.rederive.difference(&rederived);
        if let Some(ledger) = unmended {
            let why = format!("the announcements in {ledger} must be mended first");
            self.problems.push(format!("no ledger after {ledger} is derived again: {why}"));
            rest.remove(LedgerRange::starting_at(ledger));
            plan.contracts.clear();
        }
        for source in &plan.contracts {
            served.rewrite_contracts(source, limits).await?;
        }
        plan.rederive = rederived.union(&self.rederive(&rest).await?);
        if !plan.rollups.is_empty() {
            served.mend_rollups(&plan.rollups, &plan.unchecked).await?;
        }
        if unmended.is_none() {
            plan.settle = self.settle(asked).await?;
        }
        Ok(plan)
    }

    /// In order, since each may admit the contract that makes the next. Returns the first ledger
    /// that could not be mended.
    async fn mend_announcements(
        &mut self,
        plan: &RepairPlan,
        done: &mut RangeSet,
    ) -> Result<Option<LedgerSeq>> {
        for ledger in plan.announcing.ledgers().collect::<Vec<_>>() {
            let wanted = plan.rederive.within(LedgerRange::single(ledger));
            done.extend(self.rederive(&wanted).await?.ranges());
            if !done.contains(ledger) {
                return Ok(Some(ledger));
            }
        }
        Ok(None)
    }

    /// A mended announcement makes later rows stale, beyond `asked` too. Returns what it derived.
    async fn settle(&mut self, asked: LedgerRange) -> Result<RangeSet> {
        let report = self.deployment.pipeline.rebuild_stale(self.deployment.bucket.clone()).await?;
        for problem in &report.problems {
            tracing::warn!("{problem}");
        }
        for (left, why) in [
            (&report.left_stale, "that needs a bucket that has them"),
            (&report.refused, "the bucket's copy fails a check"),
            (&report.damaged, "the lake's copy must be repaired first"),
        ] {
            let inside = left.within(asked);
            let outside = left.difference(&asked.into());
            if !inside.is_empty() {
                self.problems.push(format!("ledgers {inside:.10} are not derived again: {why}"));
            }
            if !outside.is_empty() {
                tracing::warn!("ledgers {outside:.10} are not derived again: {why}");
            }
        }
        self.note_unwritten(&report);
        let hazards = [Hazard::DamagedRegistry, Hazard::MissingHash];
        let deferred = hazards.iter().filter_map(|hazard| report.withheld.get(hazard));
        self.deferred = deferred.flat_map(RangeSet::ranges).collect();
        Ok(report.rederived.union(&report.ingested))
    }

    /// Nothing is removed until its replacement is in memory and has passed every check.
    async fn refill(&mut self, lake: &Lake, ledgers: &RangeSet) -> Result<RangeSet> {
        let Some(bucket) = &self.deployment.bucket else { return Ok(RangeSet::new()) };
        let pipeline = &self.deployment.pipeline;
        let reader = pipeline.bucket_reader(bucket, self.network);
        let mut wanted = ledgers.clone();
        let mut readings = reader.read(&wanted);
        let mut refilled = RangeSet::new();
        let mut batch = Vec::<Arc<LakeLedger>>::new();
        let mut bytes = 0;
        while let Some(reading) = readings.try_next().await? {
            wanted.remove(reading.ledgers());
            match reading {
                Reading::Checked(checked) => {
                    refilled.insert(LedgerRange::single(checked.ledger.sequence()));
                    bytes += checked.bytes;
                    batch.push(checked.ledger);
                }
                Reading::Refused(refusal) => {
                    self.problems.push(format!("in the bucket, {refusal}"));
                }
            }
            if bytes >= self.deployment.pipeline.options().window_bytes {
                pipeline.retrying(|| lake.replace(&batch)).await?;
                batch.clear();
                bytes = 0;
            }
        }
        pipeline.retrying(|| lake.replace(&batch)).await?;
        if !wanted.is_empty() {
            self.problems.push(format!("the bucket does not have {wanted:.10}"));
        }
        Ok(refilled)
    }

    /// Returns the ledgers that it wrote.
    async fn rederive(&mut self, ledgers: &RangeSet) -> Result<RangeSet> {
        let Deployment { pipeline, bucket, .. } = self.deployment;
        let (_, sources) = pipeline.sources().load().await?;
        let needs =
            sources.iter().map(|it| it.projector.needs()).fold(Needs::NOTHING, Needs::union);
        let mut report = FillReport::default();
        let mut windows =
            pipeline.reader_with(bucket.as_ref(), self.network).stream(ledgers).await?;
        while let Some(window) = windows.try_next().await? {
            report.record_lake_damage(&window);
            let mut inputs = pipeline.options().workers.run(move || window.inputs(needs)).await?;
            let present: RangeSet = inputs.iter().map(|it| it.link().ledger).collect();
            for run in Vec::from(present) {
                let is_inside = |input: &mut LedgerInput| run.contains(input.link().ledger);
                let inside = inputs.extract_if(.., is_inside).collect();
                report.merge(pipeline.overwrite(run, inside).await?);
            }
        }
        self.note_unwritten(&report);
        Ok(report.rederived)
    }

    fn note_unwritten(&mut self, report: &FillReport) {
        report.describe_withheld().for_each(|problem| self.problems.push(problem));
        for (source, why) in &report.failed_sources {
            self.problems.push(format!("{source} could not be written: {why}"));
        }
    }
}
