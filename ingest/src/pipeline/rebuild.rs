//! Deriving served rows again on request.

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{LedgerRange, Network, RangeSet, sources};
use ledgerproof_services::Store;
use serde::Serialize;

use super::{
    FillReport, Hazard, Pipeline, fill::Fill, history::check_history, lake_writer::wait_for_tip,
    report::warn_left_stale,
};
use crate::{
    Error,
    bucket::Bucket,
    served::{ServedState, SettingsChange},
};

/// What to derive again.
#[derive(Clone)]
pub struct Rebuild {
    /// These, stale or not. If there are none: whatever is stale or underived, of any source.
    pub sources: Vec<String>,
    pub range: LedgerRange,
    /// Read for the ledgers that the lake does not keep.
    pub bucket: Option<Arc<dyn Bucket>>,
    /// Stored first, so that the plan shows what it leads to.
    pub settings: SettingsChange,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct RebuildPlan {
    /// Only those with anything to do.
    pub sources: Vec<SourcePlan>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SourcePlan {
    pub source: String,
    pub ledgers: RangeSet,
    /// Due, but not in the lake and with no bucket to read.
    pub out_of_reach: RangeSet,
    /// Of `ledgers`, those that are absent or unusable where they would be read. This and the rest
    /// are filled by [`Pipeline::preview`].
    pub unreadable: RangeSet,
    /// Of `ledgers`, those that would be left alone.
    pub withheld: BTreeMap<Hazard, RangeSet>,
    /// Rows.
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
}

impl SourcePlan {
    /// Whether every ledger that is due would be written, so that its counts are all there is.
    pub fn is_whole(&self) -> bool {
        self.out_of_reach.is_empty() && self.unreadable.is_empty() && self.withheld.is_empty()
    }
}

impl Rebuild {
    pub fn new(sources: Vec<String>, range: LedgerRange) -> Self {
        Self { sources, range, bucket: None, settings: SettingsChange::default() }
    }

    pub(super) async fn plan(&self, pipeline: &Pipeline) -> Result<RebuildPlan, Error> {
        let Some((network, state)) = self.planned_state(pipeline).await? else {
            return Ok(RebuildPlan::default());
        };
        if let Some(name) = self.sources.iter().find(|it| !state.sources.contains_key(*it)) {
            return Err(sources::unknown_source(name).into());
        }
        if let Some(name) = self.sources.iter().find(|it| !state.enabled().any(|(on, _)| on == *it))
        {
            return Err(Error::Disabled(name.clone()));
        }
        let written = state.covered_by_any().within(self.range);
        let mut in_lake = current_in_lake(pipeline, &self.range.into()).await?;
        let elsewhere = written.difference(&in_lake);
        if let Some(bucket) = &self.bucket {
            if !elsewhere.is_empty() {
                check_history(pipeline, Store::Served, bucket, &network).await?;
            }
        } else if !self.sources.is_empty()
            && wait_for_tip(pipeline.lake(), &pipeline.served, &elsewhere).await?
        {
            in_lake.extend(current_in_lake(pipeline, &elsewhere).await?.ranges());
        }
        let known = written.union(&in_lake).union(&index_only(pipeline, self.range).await?);
        let mut plan = RebuildPlan::default();
        for (name, _) in state.enabled() {
            let due = match &self.sources[..] {
                [] => known.difference(&state.fresh(name)),
                named if named.iter().any(|it| it == name) => known.clone(),
                _ => continue,
            };
            if due.is_empty() {
                continue;
            }
            let ledgers =
                if self.bucket.is_some() { due.clone() } else { due.intersection(&in_lake) };
            plan.sources.push(SourcePlan {
                source: name.to_owned(),
                out_of_reach: due.difference(&ledgers),
                ledgers,
                ..SourcePlan::default()
            });
        }
        Ok(plan)
    }

    pub(super) async fn run(
        &self,
        pipeline: &Pipeline,
        plan: &RebuildPlan,
    ) -> Result<FillReport, Error> {
        let served = &pipeline.served;
        let Some((network, state)) = store_settings(pipeline, &self.settings).await? else {
            return Ok(FillReport::default());
        };
        let forced: Vec<_> =
            plan.sources.iter().filter(|it| self.sources.contains(&it.source)).collect();
        for plan in &forced {
            pipeline
                .retrying(|| served.begin_rebuild(&plan.source, self.range, &plan.ledgers))
                .await?;
        }
        let only = (!self.sources.is_empty()).then(|| self.sources.iter().cloned().collect());
        let mut report = FillReport::default();
        let mut next = Some(self.range);
        while let Some(scope) = next {
            let fill = Fill {
                bucket: self.bucket.clone(),
                scope,
                only: only.clone(),
                ..Fill::new(pipeline, network.clone())
            };
            report.merge(fill.run_with_retries().await?);
            // A contract learned of in the range makes later ledgers stale too.
            let now = pipeline.retrying(|| served.state()).await?;
            let newly_stale =
                now.enabled().map(|(it, _)| now.stale(it).difference(&state.stale(it)));
            let newly_stale: RangeSet = newly_stale.flat_map(Vec::from).collect();
            next = newly_stale.span().and_then(|span| span.after(scope.last()));
        }
        if !report.stopped_early {
            let withheld = report.withheld_ledgers();
            for plan in forced {
                pipeline.retrying(|| served.end_rebuild(&plan.source, &state, &withheld)).await?;
                report.left_stale.extend(plan.out_of_reach.ranges());
            }
        }
        let underived = pipeline.retrying(|| served.state()).await?.underived_ledgers();
        warn_left_stale(&underived.difference(&report.left_stale));
        Ok(report)
    }

    /// The state as it will be once the rebuild's settings and this release's versions are stored.
    pub(super) async fn planned_state(
        &self,
        pipeline: &Pipeline,
    ) -> Result<Option<(Network, ServedState)>, Error> {
        let Some(network) = pipeline.network().await? else { return Ok(None) };
        let stored = pipeline.served.state().await?;
        let state = self.settings.applied_to(&stored, &network, &pipeline.options.limits)?;
        Ok(Some((network, state)))
    }
}

pub(super) async fn rebuild_stale(
    pipeline: &Pipeline,
    bucket: Option<Arc<dyn Bucket>>,
) -> Result<FillReport, Error> {
    match store_settings(pipeline, &SettingsChange::default()).await? {
        Some((network, _)) => {
            Fill { bucket, ..Fill::new(pipeline, network) }.run_with_retries().await
        }
        None => Ok(FillReport::default()),
    }
}

/// Stores a change and this release's versions. `None` if the stores are empty.
async fn store_settings(
    pipeline: &Pipeline,
    change: &SettingsChange,
) -> Result<Option<(Network, ServedState)>, Error> {
    let Some(network) = pipeline.retrying(|| pipeline.network()).await? else { return Ok(None) };
    let limits = &pipeline.options.limits;
    let state = pipeline.retrying(|| pipeline.served.configure(&network, change, limits)).await?;
    Ok(Some((network, state)))
}

async fn current_in_lake(pipeline: &Pipeline, ledgers: &RangeSet) -> Result<RangeSet, Error> {
    let Some(lake) = pipeline.lake() else { return Ok(RangeSet::new()) };
    Ok(lake.coverage(ledgers).await?.current())
}

async fn index_only(pipeline: &Pipeline, range: LedgerRange) -> Result<RangeSet, Error> {
    let Some(lake) = pipeline.lake() else { return Ok(RangeSet::new()) };
    let facts = lake.facts().await?;
    let bodiless = facts.index_only().within(facts.indexable()).within(range);
    Ok(lake.coverage(&bodiless).await?.index_only)
}
