//! Deriving served rows again on request.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, future, stream::BoxStream};
use ledgerproof_core::{
    LedgerRange, Network, RangeSet,
    project::{LedgerInput, Needs},
    sources,
};
use serde::Serialize;

use super::{Hazard, Pipeline, Report, fill::Fill, rederive::WINDOW_ROWS, report::warn_left_stale};
use crate::{
    Error, Reading, Store,
    bucket::Bucket,
    served::{ServedState, SettingsChange},
};

/// Without a lake, a plan compares this many ledgers at a time.
const PLANNED_LEDGERS: usize = 32;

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

impl Rebuild {
    pub fn new(sources: Vec<String>, range: LedgerRange) -> Self {
        Self { sources, range, bucket: None, settings: SettingsChange::default() }
    }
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
    /// Of `ledgers`, those that are absent or damaged where they would be read. This and the rest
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

impl Pipeline {
    /// Which ledgers a rebuild would derive. Writes nothing.
    pub async fn plan_rebuild(&self, rebuild: &Rebuild) -> Result<RebuildPlan, Error> {
        let Some((network, state)) = self.planned_state(rebuild).await? else {
            return Ok(RebuildPlan::default());
        };
        if let Some(name) = rebuild.sources.iter().find(|it| !state.sources.contains_key(*it)) {
            return Err(sources::unknown_source(name).into());
        }
        if let Some(name) =
            rebuild.sources.iter().find(|it| !state.enabled().any(|(on, _)| on == *it))
        {
            return Err(Error::Disabled(name.clone()));
        }
        let written = state.covered_by_any().within(rebuild.range);
        let mut in_lake = self.in_lake(&rebuild.range.into()).await?;
        let elsewhere = written.difference(&in_lake);
        if let Some(bucket) = &rebuild.bucket {
            if !elsewhere.is_empty() {
                self.check_history(Store::Served, bucket, &network).await?;
            }
        } else if !rebuild.sources.is_empty() && self.await_lake(&elsewhere).await? {
            in_lake.extend(self.in_lake(&elsewhere).await?.ranges());
        }
        let known = written.union(&in_lake);
        let mut plan = RebuildPlan::default();
        for (name, _) in state.enabled() {
            let due = match &rebuild.sources[..] {
                [] => known.difference(&state.fresh(name)),
                named if named.iter().any(|it| it == name) => known.clone(),
                _ => continue,
            };
            let ledgers =
                if rebuild.bucket.is_some() { due.clone() } else { due.intersection(&in_lake) };
            let (source, out_of_reach) = (name.to_owned(), due.difference(&ledgers));
            let source = SourcePlan { source, ledgers, out_of_reach, ..SourcePlan::default() };
            plan.sources.extend((!due.is_empty()).then_some(source));
        }
        Ok(plan)
    }

    /// Carries out a plan. Readers see each window's old rows or its new ones, never neither. If
    /// it is interrupted, the same rebuild resumes, and so does any ingest.
    pub async fn rebuild(&self, rebuild: &Rebuild, plan: &RebuildPlan) -> Result<Report, Error> {
        let Some(network) = self.network().await? else { return Ok(Report::default()) };
        let state =
            self.served.configure(&network, &rebuild.settings, &self.options.limits).await?;
        let forced = plan.sources.iter().filter(|it| rebuild.sources.contains(&it.source));
        for source in forced.clone() {
            self.served.begin_rebuild(&source.source, rebuild.range, &source.ledgers).await?;
        }
        let only = (!rebuild.sources.is_empty()).then(|| rebuild.sources.iter().cloned().collect());
        let fill = |scope| {
            let (bucket, only) = (rebuild.bucket.clone(), only.clone());
            Fill { bucket, scope, only, ..Fill::new(self, network.clone()) }.run()
        };
        let (mut report, mut next) = (Report::default(), Some(rebuild.range));
        while let Some(scope) = next {
            report.absorb(fill(scope).await?);
            // A contract learned of in the range makes later ledgers stale too.
            let now = self.served.state().await?;
            let staled = now.enabled().map(|(it, _)| now.stale(it).difference(&state.stale(it)));
            let staled: RangeSet = staled.flat_map(Vec::from).collect();
            next = staled.span().and_then(|span| span.after(scope.last()));
        }
        for source in forced.filter(|_| !report.stopped_early) {
            self.served.end_rebuild(&source.source, &state, &report.withheld_ledgers()).await?;
            report.left_stale.extend(source.out_of_reach.ranges());
        }
        warn_left_stale(
            &self.served.state().await?.underived_ledgers().difference(&report.left_stale),
        );
        Ok(report)
    }

    /// Deletes every row of a source that is disabled. An interrupted call is finished by the next.
    pub async fn delete_disabled(&self, source: &str) -> Result<(), Error> {
        for range in Vec::from(self.served.state().await?.covered(source)) {
            for window in range.chunks(self.options.window_ledgers) {
                self.served.purge(source, window, &self.options.limits).await?;
            }
        }
        Ok(self.served.store().refresh_rollups().await?)
    }

    /// What sources need of some ledgers, a window at a time: first all that the lake does not
    /// hold, from `bucket`, and then the rest from the lake. Damaged ledgers are left out.
    pub async fn inputs(
        &self,
        ledgers: &RangeSet,
        needs: Needs,
        bucket: Option<&Arc<dyn Bucket>>,
        network: &Network,
    ) -> Result<BoxStream<'static, Result<Vec<LedgerInput>, Error>>, Error> {
        let in_lake = self.in_lake(ledgers).await?;
        let from_bucket = bucket.map(|bucket| {
            let input = move |reading| match reading {
                Reading::Checked(checked) => {
                    future::ok(Some(LedgerInput::of(&checked.ledger, needs)))
                }
                Reading::Refused(_) => future::ok(None),
            };
            let readings = self.reader(bucket, network).read(&ledgers.difference(&in_lake));
            readings.try_filter_map(input).try_chunks(PLANNED_LEDGERS).map_err(|it| it.1).boxed()
        });
        let from_lake = self.lake.clone().map(|lake| {
            let windows = lake.windows_for(needs, &in_lake, WINDOW_ROWS);
            let read = move |window| {
                let lake = lake.clone();
                async move { Ok(lake.inputs(window, needs).await?.ledgers) }
            };
            windows.map_ok(read).try_buffered(self.options.workers.count()).err_into().boxed()
        });
        Ok(futures::stream::iter(from_bucket.into_iter().chain(from_lake)).flatten().boxed())
    }

    async fn in_lake(&self, ledgers: &RangeSet) -> Result<RangeSet, Error> {
        let Some(lake) = &self.lake else { return Ok(RangeSet::new()) };
        Ok(lake.coverage(&ledgers.within(lake.facts().await?.kept())).await?.current())
    }

    /// The state as it will be once the rebuild's settings and this release's versions are stored.
    pub(super) async fn planned_state(
        &self,
        rebuild: &Rebuild,
    ) -> Result<Option<(Network, ServedState)>, Error> {
        let Some(network) = self.network().await? else { return Ok(None) };
        let stored = self.served.state().await?;
        let state = rebuild.settings.applied_to(&stored, &network, &self.options.limits)?;
        Ok(Some((network, state)))
    }
}
