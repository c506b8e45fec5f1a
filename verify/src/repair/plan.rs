//! From findings to the writes that mend them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use ledgerproof_core::{LedgerRange, RangeSet, sources, text::printable};
use ledgerproof_ingest::{Hazard, Rebuild, served::is_lost_addition};
use serde::Serialize;

use super::{bucket, registry, rollups};
use crate::{
    VerifyOptions,
    deployment::{Deployment, VerifyRun},
    error::Result,
};

/// What a repair writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct RepairPlan {
    /// Lake ledgers to read from the bucket again.
    pub refill: RangeSet,
    /// Sound lake ledgers whose entries in the index are made again.
    pub reindex: RangeSet,
    /// Lake ledgers that are damaged and were never asked for.
    pub remove: RangeSet,
    /// Sound lake ledgers to record as asked for.
    pub request: RangeSet,
    /// Ledgers whose served rows and coverage are derived again.
    pub rederive: RangeSet,
    /// Ledgers with no finding that some source has no fresh rows for.
    pub settle: RangeSet,
    /// By source, where to delete rows and coverage that no writer put there.
    pub discard: BTreeMap<String, RangeSet>,
    pub discard_links: RangeSet,
    /// The sources whose rows in `contracts` are written again.
    pub contracts: BTreeSet<String>,
    /// By key, the name to store. `None` deletes the row.
    pub assets: BTreeMap<String, Option<String>>,
    /// Ledgers whose rollups are computed again.
    pub rollups: RangeSet,
    /// Ledgers that nothing can be done for without a bucket.
    pub needs_bucket: RangeSet,
    /// By reason, the ledgers whose findings stay, because mending them could lose true rows.
    pub withheld: BTreeMap<String, RangeSet>,
    /// Where announcements must be mended, before any later ledger is derived.
    pub(super) announcing: RangeSet,
    /// Where the rows that rollups are computed from are not known to be right.
    pub(super) unchecked: RangeSet,
}

impl RepairPlan {
    /// `deferred` are stale ledgers that only a repair may derive again. Fails if nothing may
    /// be written from the bucket.
    pub(super) async fn of(
        run: &VerifyRun,
        deployment: &Deployment,
        options: &VerifyOptions,
        deferred: &RangeSet,
    ) -> Result<Self> {
        let targets = &run.outcome.tally.targets;
        let survey = &run.survey;
        // That the served tier has a ledger shows that it was asked for, whatever the lake says.
        let remove = targets.lake.intersection(&targets.unrequested);
        let remove = remove.difference(&survey.served.covered_by_any());
        let is_disabled =
            |it: &&String| survey.served.sources.get(*it).is_some_and(|it| !it.enabled);
        let mut plan = Self {
            refill: targets.lake.difference(&remove),
            reindex: targets.index.difference(&targets.lake),
            request: targets.unrequested.difference(&remove),
            remove,
            rederive: targets.served.union(deferred),
            contracts: targets.contracts.keys().filter(|it| !is_disabled(it)).cloned().collect(),
            assets: targets.assets.clone(),
            ..Self::default()
        };
        // Only a run that has derived every stored row knows every asset in use.
        plan.assets.retain(|_, name| name.is_some() || options.is_whole());
        plan.sort_phantoms(run, deployment).await?;
        plan.keep_rows_of_lost_settings(run, deployment).await?;
        plan.announcing = targets.announcing.intersection(&plan.rederive);
        registry::check(&mut plan, run, deployment).await?;
        plan.rederive = plan.rederive.difference(&targets.disputed);
        rollups::plan(&mut plan, run, deployment).await?;
        if let Some(bucket) = &deployment.bucket {
            let poorer = bucket::check(bucket, &plan, run, deployment, options).await?;
            plan.refill = plan.refill.difference(&poorer);
            plan.rederive = plan.rederive.difference(&poorer);
            plan.withhold(Hazard::PoorerExport, &poorer);
        } else {
            let underivable = plan.rederive.difference(&survey.lake.current());
            let unmendable = std::mem::take(&mut plan.refill).union(&underivable);
            plan.rederive = plan.rederive.difference(&unmendable);
            plan.needs_bucket = plan.needs_bucket.union(&unmendable).union(&targets.disputed);
        }
        Ok(plan)
    }

    pub(super) fn withhold(&mut self, why: impl fmt::Display, ledgers: &RangeSet) {
        if !ledgers.is_empty() {
            self.withheld.entry(why.to_string()).or_default().extend(ledgers.ranges());
        }
    }

    /// It may be the coverage or the log that lost an entry. So what a known source has in a ledger
    /// that a store or the bucket knows of is derived again, and only the rest is deleted.
    async fn sort_phantoms(&mut self, run: &VerifyRun, deployment: &Deployment) -> Result<()> {
        let targets = &run.outcome.tally.targets;
        let survey = &run.survey;
        let mut possible = survey.served.covered_by_any();
        possible.extend(match &deployment.bucket {
            Some(bucket) => bucket.bounds().await?,
            None => Some(LedgerRange::ALL),
        });
        let rows =
            targets.phantom_rows.iter().map(|(source, it)| (source, it, survey.written_by(source)));
        let coverage =
            targets.phantom_coverage.iter().map(|(source, it)| (source, it, RangeSet::new()));
        for (source, phantoms, mut written) in rows.chain(coverage).collect::<Vec<_>>() {
            if survey.served.sources.contains_key(source) {
                let audit = deployment.served.audit()?;
                let linked = audit.linked(phantoms).await?;
                let unlinked = phantoms.difference(&linked).intersection(&possible);
                written.extend(audit.with_rows(source, &unlinked).await?.ranges());
                written =
                    written.union(&linked).union(&survey.lake.headers().difference(&self.remove));
            }
            self.rederive.extend(phantoms.intersection(&written).ranges());
            for range in phantoms.difference(&written).ranges() {
                self.discard.entry(source.clone()).or_default().insert(range);
            }
        }
        self.discard_links = targets.phantom_links.difference(&self.rederive);
        Ok(())
    }

    /// Keeps the rows of a source whose settings are gone, and the `contracts` that show what a
    /// source's settings have lost. Only the user can give those settings again.
    async fn keep_rows_of_lost_settings(
        &mut self,
        run: &VerifyRun,
        deployment: &Deployment,
    ) -> Result<()> {
        let survey = &run.survey;
        let written = survey.served.coverage.keys().chain(survey.log.covered.keys());
        let lost: BTreeSet<_> =
            written.filter(|it| !survey.served.sources.contains_key(*it)).collect();
        // The log also names the sources whose phantom rows an earlier repair has deleted.
        for name in lost.into_iter().filter(|name| !survey.written_by(name).is_empty()) {
            let mut snapshot = deployment.served.store().snapshot().await?;
            if sources::version(name).is_some()
                || snapshot.has_rows(std::slice::from_ref(name), LedgerRange::ALL).await?
            {
                self.discard.remove(name);
                self.withhold(Hazard::LostSettings, &survey.written_by(name));
            }
        }
        for source in &survey.sources {
            if source.contracts.iter().any(|row| is_lost_addition(&source.projector, row)) {
                self.contracts.remove(source.name());
                self.withhold(Hazard::LostSettings, &survey.written_by(source.name()));
            }
        }
        Ok(())
    }

    /// Adds what is stale or underived now. A repair that writes learns that as it goes.
    pub(super) async fn plan_stale_rebuilds(&mut self, deployment: &Deployment) -> Result<()> {
        let rebuild = Rebuild::new(Vec::new(), LedgerRange::ALL);
        let planned: RangeSet = self.ledgers().chain(self.remove.ranges()).collect();
        for source in deployment.pipeline.plan_rebuild(&rebuild).await?.sources {
            self.settle.extend(source.ledgers.difference(&planned).ranges());
            let beyond_lake =
                if deployment.bucket.is_some() { &mut self.settle } else { &mut self.needs_bucket };
            beyond_lake.extend(source.out_of_reach.difference(&planned).ranges());
        }
        Ok(())
    }

    /// Whether it writes nothing.
    pub fn is_empty(&self) -> bool {
        self.steps().iter().all(|(_, ledgers)| ledgers.is_empty())
            && self.discard.is_empty()
            && self.contracts.is_empty()
            && self.assets.is_empty()
    }

    fn steps(&self) -> [(&'static str, &RangeSet); 8] {
        [
            ("refill the lake from the bucket", &self.refill),
            ("index again", &self.reindex),
            ("remove from the lake", &self.remove),
            ("record as asked of the lake", &self.request),
            ("derive the served rows again", &self.rederive),
            ("derive what is stale or underived", &self.settle),
            ("delete from the served `ledgers`", &self.discard_links),
            ("compute the rollups again", &self.rollups),
        ]
    }

    pub(super) fn absorb(&mut self, later: Self) {
        self.refill.extend(later.refill.ranges());
        self.reindex.extend(later.reindex.ranges());
        self.remove.extend(later.remove.ranges());
        self.request.extend(later.request.ranges());
        self.rederive.extend(later.rederive.ranges());
        self.settle.extend(later.settle.ranges());
        for (source, ledgers) in later.discard {
            self.discard.entry(source).or_default().extend(ledgers.ranges());
        }
        self.discard_links.extend(later.discard_links.ranges());
        self.contracts.extend(later.contracts);
        self.assets.extend(later.assets);
        self.rollups.extend(later.rollups.ranges());
    }

    pub(super) fn ledgers(&self) -> impl Iterator<Item = LedgerRange> {
        let own = [&self.refill, &self.reindex, &self.request, &self.rederive, &self.needs_bucket];
        own.into_iter().chain(self.discard.values()).flat_map(RangeSet::ranges)
    }
}

/// A line for each step.
impl fmt::Display for RepairPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (step, ledgers) in self.steps().into_iter().filter(|(_, it)| !it.is_empty()) {
            writeln!(f, "  {step}: {ledgers:.10}")?;
        }
        for (source, ledgers) in &self.discard {
            writeln!(f, "  delete what is stored as {}: {ledgers:.10}", printable(source))?;
        }
        for source in &self.contracts {
            writeln!(f, "  write the registry again: {}", printable(source))?;
        }
        if !self.assets.is_empty() {
            writeln!(f, "  correct the names of assets: {}", self.assets.len())?;
        }
        Ok(())
    }
}
