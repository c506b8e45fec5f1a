use std::{sync::Arc, time::Duration};

use anyhow::Result;
use ledgerproof_core::{LedgerRange, RangeSet, Timestamp};
use ledgerproof_ingest::{
    Stores,
    lake::{Lake, LakeCoverage},
    served::ServedState,
};
use ledgerproof_services::describe;
use ledgerproof_verify::stored_verdict;
use tokio::{sync::Mutex, time::Instant};

use super::{
    BucketSighting, LakeStatus, ServedStatus, SourceStatus, Status, condition, follower, now,
    seconds_between,
};

/// However many ask, the stores are read at most this often.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Going over all the lake's `ledgers` rows is slow on a long history. In between, only the
/// ledgers that it did not hold are looked for.
const WHOLE_LAKE_INTERVAL: Duration = Duration::from_mins(10);

/// A frozen lake must not hold up the served tier's status.
const LAKE_PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads the status, for as long as a process lives.
pub(crate) struct Monitor {
    stores: Stores,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    status: Option<(Instant, Arc<Status>)>,
    whole_lake: Option<(Instant, LakeCoverage)>,
}

impl Monitor {
    pub(crate) fn new(stores: Stores) -> Self {
        Self { stores, cache: Mutex::default() }
    }

    pub(crate) fn stores(&self) -> &Stores {
        &self.stores
    }

    /// Fails only if the served tier does.
    pub(crate) async fn status(&self) -> Result<Arc<Status>> {
        let mut cache = self.cache.lock().await;
        if let Some((_, status)) = cache.status.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR)
        {
            return Ok(status.clone());
        }
        let bucket = follower::latest(self.stores.postgres()).await?;
        let status = Arc::new(self.read(bucket, &mut cache).await?);
        cache.status = Some((Instant::now(), status.clone()));
        Ok(status)
    }

    /// The status against a bucket that the caller has just looked at.
    pub(crate) async fn status_against(&self, mut bucket: BucketSighting) -> Result<Status> {
        let reported = follower::latest(self.stores.postgres()).await?;
        if let Some(reported) = reported.filter(|reported| reported.name == bucket.name) {
            (bucket.grew_at, bucket.holes) = (reported.grew_at, reported.holes);
        }
        self.read(Some(bucket), &mut Cache::default()).await
    }

    async fn read(&self, bucket: Option<BucketSighting>, cache: &mut Cache) -> Result<Status> {
        let pipeline = self.stores.pipeline();
        let (lake, lake_error) = match pipeline.lake() {
            None => (None, None),
            Some(lake) => match self.lake_status(lake, cache).await {
                Ok(status) => (Some(status), None),
                Err(error) => (None, Some(describe(error.as_ref()))),
            },
        };
        let verdict = if lake_error.is_none() { stored_verdict(pipeline).await? } else { None };
        let state = pipeline.served().state().await?;
        let at = now();
        let due = lake
            .iter()
            .flat_map(|lake| [&lake.covered, &lake.index_only, &lake.missing])
            .flat_map(RangeSet::ranges);
        let served = self.served_status(&state, &due.collect(), at).await?;
        let (condition, summary) = condition::assess(&served, bucket.as_ref(), at);
        let network = state.facts.network;
        let exchanges = ledgerproof_exchanges::status(self.stores.postgres()).await?;
        Ok(Status {
            at,
            network,
            condition,
            summary,
            lake,
            lake_error,
            served,
            bucket,
            verdict,
            exchanges,
        })
    }

    async fn lake_status(&self, lake: &Lake, cache: &mut Cache) -> Result<LakeStatus> {
        let facts = tokio::time::timeout(LAKE_PROBE_TIMEOUT, lake.facts()).await??;
        let kept = RangeSet::from(facts.indexable());
        let (_, whole) =
            match cache.whole_lake.take().filter(|it| it.0.elapsed() < WHOLE_LAKE_INTERVAL) {
                Some((at, mut whole)) => {
                    let sound =
                        whole.headers().difference(&whole.stale).difference(&whole.disputed());
                    let rest = lake.coverage(&kept.difference(&sound)).await?;
                    let stored = sound.intersection(&kept);
                    whole.held = stored.difference(&facts.index_only()).union(&rest.held);
                    whole.index_only =
                        stored.intersection(&facts.index_only()).union(&rest.index_only);
                    (whole.stale, whole.broken_links) = (rest.stale, rest.broken_links);
                    cache.whole_lake.insert((at, whole))
                }
                None => cache.whole_lake.insert((Instant::now(), lake.coverage(&kept).await?)),
            };
        let broken_parts = match self.stores.clickhouse() {
            Some(clickhouse) => clickhouse.broken_parts().await?,
            None => Vec::new(),
        };
        Ok(LakeStatus {
            keep: facts.keep,
            covered: whole.held.clone(),
            index_only: whole.index_only.clone(),
            unindexed: whole.headers().difference(&lake.indexed(LedgerRange::ALL).await?),
            missing: facts.requested.intersection(&kept).difference(&whole.headers()),
            stale: whole.stale.clone(),
            broken_links: whole.broken_links.clone(),
            broken_parts,
            pruned_below: facts.floor,
        })
    }

    async fn served_status(
        &self,
        state: &ServedState,
        in_lake: &RangeSet,
        at: Timestamp,
    ) -> Result<ServedStatus> {
        let written = state.covered_by_any();
        let newest = written.span().map(LedgerRange::last);
        let newest_closed_at = match newest {
            Some(ledger) => self.stores.pipeline().served().closed_at(ledger).await?,
            None => None,
        };
        let due = written.union(in_lake);
        let sources = state.sources.iter().map(|(name, source)| SourceStatus {
            name: name.clone(),
            enabled: source.enabled,
            covered: state.covered(name).difference(&state.outdated(name)),
            stale: state.outdated(name),
            missing: if source.enabled {
                due.difference(&state.covered(name))
            } else {
                RangeSet::new()
            },
        });
        Ok(ServedStatus {
            newest,
            newest_closed_at,
            lag_seconds: newest_closed_at.map(|closed_at| seconds_between(closed_at, at)),
            pruned_below: state.facts.floor,
            sources: sources.collect(),
        })
    }
}
