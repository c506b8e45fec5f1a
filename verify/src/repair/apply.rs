//! Carries out a plan. Each step leaves the stores either mended or with a finding, so the next
//! repair picks up wherever this one is interrupted.

use std::{collections::BTreeMap, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, Network, RangeSet,
    lake::{LakeLedger, Link},
    project::{LedgerInput, Needs},
};
use ledgerproof_ingest::{Pipeline, Reader, Reading, lake::Lake, served::SettingsChange};

use super::Plan;
use crate::{Capped, deployment::Deployment, error::Result};

pub(super) struct Mender<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) deployment: &'a Deployment,
    pub(super) network: &'a Network,
    pub(super) trusted: &'a BTreeMap<LedgerSeq, Vec<Hash>>,
    /// What could not be done, and why.
    pub(super) problems: &'a mut Capped<String>,
}

impl Mender<'_> {
    /// Returns the plan as far as it could be carried out.
    pub(super) async fn apply(&mut self, mut plan: Plan) -> Result<Plan> {
        let Deployment { lake, served, limits, .. } = self.deployment;
        // A source whose own row is gone must be known again before its rows pass for phantoms.
        let before = served.state().await?;
        let state = served.configure(self.network, &SettingsChange::default(), limits).await?;
        plan.discard
            .retain(|it, _| before.sources.contains_key(it) || !state.sources.contains_key(it));
        if let Some(lake) = lake {
            let refilled = self.refill(lake, &plan.refill).await?;
            plan.rederive = plan.rederive.difference(&plan.refill.difference(&refilled));
            plan.refill = refilled;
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
        plan.rederive = self.rederive(&plan.rederive).await?;
        for source in &plan.contracts {
            served.rewrite_contracts(source, limits).await?;
        }
        if !plan.rollups.is_empty() {
            served.mend_rollups(&plan.rollups).await?;
        }
        Ok(plan)
    }

    /// A mended announcement makes later rows stale, beyond `asked` too. Returns what it derived.
    pub(super) async fn settle(&mut self, asked: LedgerRange) -> Result<RangeSet> {
        let report = self.pipeline.settle(self.deployment.bucket.clone()).await?;
        for problem in &report.problems {
            tracing::warn!("{problem}");
        }
        for (left, why) in [
            (&report.left_stale, "that needs a bucket that has them"),
            (&report.refused, "the bucket's copy fails a check"),
            (&report.damaged, "the lake's copy must be repaired first"),
        ] {
            let (inside, outside) = (left.within(asked), left.difference(&asked.into()));
            if !inside.is_empty() {
                self.problems.push(format!("ledgers {inside:.10} are not derived again: {why}"));
            }
            if !outside.is_empty() {
                tracing::warn!("ledgers {outside:.10} are not derived again: {why}");
            }
        }
        self.note_failed(report.failed_sources);
        Ok(report.rederived.union(&report.ingested))
    }

    /// Nothing is removed until its replacement is in memory and has passed every check.
    async fn refill(&mut self, lake: &Lake, ledgers: &RangeSet) -> Result<RangeSet> {
        let Some(bucket) = &self.deployment.bucket else { return Ok(RangeSet::new()) };
        let reader = self.pipeline.reader(bucket, self.network);
        let mut wanted = ledgers.clone();
        for run in Vec::from(ledgers.clone()) {
            if let Some(objection) = self.objection(lake, &reader, run).await? {
                self.problems.push(format!("ledgers {run} were left alone: {objection}"));
                wanted.remove(run);
            }
        }
        let (mut readings, mut refilled) = (reader.read(&wanted), RangeSet::new());
        let (mut batch, mut bytes) = (Vec::<Arc<LakeLedger>>::new(), 0);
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
            if bytes >= self.pipeline.options().window_bytes {
                lake.replace(&std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
        }
        lake.replace(&batch).await?;
        if !wanted.is_empty() {
            self.problems.push(format!("the bucket does not have {wanted:.10}"));
        }
        Ok(refilled)
    }

    /// The bucket may be the one that is wrong. Its ledgers must link to those that stay in the
    /// lake, and have the trusted hashes.
    async fn objection(
        &self,
        lake: &Lake,
        reader: &Reader,
        run: LedgerRange,
    ) -> Result<Option<String>> {
        let trusted = self.trusted.range(run.first()..=run.last()).map(|(ledger, _)| *ledger);
        let mut readings = reader.read(&trusted.chain([run.first(), run.last()]).collect());
        while let Some(reading) = readings.try_next().await? {
            let Reading::Checked(checked) = reading else { continue };
            let offered: Link = checked.ledger.head.link();
            if self.trusted.get(&offered.ledger).into_iter().flatten().any(|it| *it != offered.hash)
            {
                return Ok(Some(format!("the bucket's {} is not the trusted one", offered.ledger)));
            }
            let around = lake.store().heads(LedgerRange::single(offered.ledger).with_neighbours());
            let mut staying = around.await?.into_iter().filter_map(|head| head.row.ok());
            let is_witness = |it: &_| crate::gates::chain::proven_link(it, &self.deployment.limits);
            let contradicts = |link: Link| !run.contains(link.ledger) && link.contradicts(&offered);
            if let Some(other) = staying.find(|head| is_witness(head).is_some_and(contradicts)) {
                let (offered, other) = (offered.ledger, other.ledger);
                return Ok(Some(format!(
                    "the bucket's {offered} does not link to the lake's {other}"
                )));
            }
        }
        Ok(None)
    }

    /// One run at a time and in order, so that each sees the contracts announced before it.
    async fn rederive(&mut self, ledgers: &RangeSet) -> Result<RangeSet> {
        let (_, sources) = self.pipeline.sources().await?;
        let needs =
            sources.iter().map(|it| it.projector.needs()).fold(Needs::NOTHING, Needs::union);
        let (bucket, mut done) = (self.deployment.bucket.as_ref(), RangeSet::new());
        for range in Vec::from(ledgers.clone()) {
            let mut windows =
                self.pipeline.inputs(&range.into(), needs, bucket, self.network).await?;
            while let Some(mut inputs) = windows.try_next().await? {
                let present: RangeSet = inputs.iter().map(|it| it.link().ledger).collect();
                for run in Vec::from(present) {
                    let is_inside = |input: &mut LedgerInput| run.contains(input.link().ledger);
                    let inside = inputs.extract_if(.., is_inside).collect();
                    let failed = self.pipeline.overwrite(run, inside).await?;
                    self.note_failed(failed);
                    done.insert(run);
                }
            }
        }
        Ok(done)
    }

    fn note_failed(&mut self, sources: BTreeMap<String, String>) {
        for (source, why) in sources {
            self.problems.push(format!("{source} could not be written: {why}"));
        }
    }
}
