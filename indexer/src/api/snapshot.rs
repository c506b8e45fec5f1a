//! The served tier's settings and progress, read once for many requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use ledgerproof_core::{
    LedgerRange, Limits, Network, RangeSet,
    project::{Projector, SourceSettings},
    sources::{self, Description},
};
use ledgerproof_ingest::served::{ServedFacts, ServedState};
use tokio::sync::Mutex;

use super::{Api, problem::Result};

/// Well under the five seconds between ledgers.
pub(super) const MAX_AGE: Duration = Duration::from_millis(250);

pub(super) struct Snapshot {
    pub(super) facts: ServedFacts,
    /// Every built-in source, and every other that the store knows.
    pub(super) sources: BTreeMap<String, Source>,
    /// From the first ledger that any source covers to the last.
    pub(super) stored: Option<LedgerRange>,
    /// The end of the `changes` log.
    pub(super) position: i64,
}

pub(super) struct Source {
    pub(super) enabled: bool,
    pub(super) settings: SourceSettings,
    /// `None` if this release does not know the source.
    pub(super) description: Option<Arc<Description>>,
    pub(super) covered: RangeSet,
    pub(super) stale: RangeSet,
}

#[derive(Default)]
pub(super) struct Snapshots(Mutex<Option<(Instant, Result<Arc<Snapshot>>)>>);

impl Api {
    /// Requests that arrive during a read wait for it and share its outcome, also a failure.
    pub(super) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let mut kept = self.snapshots.0.lock().await;
        let before = match &*kept {
            Some((at, outcome)) if at.elapsed() < MAX_AGE => return outcome.clone(),
            Some((_, outcome)) => outcome.as_deref().ok(),
            None => None,
        };
        let outcome = self.read_snapshot(before).await.map(Arc::new);
        kept.insert((Instant::now(), outcome)).1.clone()
    }

    pub(super) async fn log_position(&self) -> Result<i64> {
        let query = sqlx::query_as("SELECT coalesce(max(position), 0) FROM changes");
        self.database.one(query).await.map(|(position,)| position)
    }

    async fn read_snapshot(&self, before: Option<&Snapshot>) -> Result<Snapshot> {
        let position = self.log_position().await?;
        let pipeline = self.stores.pipeline();
        let state = pipeline.served().state().await?;
        let before = before.filter(|before| before.facts.network == state.facts.network);
        let names = sources::names().into_iter().chain(state.sources.keys().cloned());
        let source = |name: String| {
            let before = before.and_then(|before| before.sources.get(&name));
            let source = Source::new(&name, &state, before, &pipeline.options().limits);
            (name, source)
        };
        let names: BTreeSet<_> = names.collect();
        let sources = names.into_iter().map(source).collect();
        Ok(Snapshot {
            sources,
            stored: state.covered_by_any().span(),
            facts: state.facts,
            position,
        })
    }
}

impl Snapshot {
    pub(super) fn network(&self) -> Network {
        network_of(&self.facts)
    }
}

/// A store without a network has no rows either, so any will do.
fn network_of(facts: &ServedFacts) -> Network {
    facts.network.clone().unwrap_or_else(Network::pubnet)
}

impl Source {
    fn new(name: &str, state: &ServedState, before: Option<&Self>, limits: &Limits) -> Self {
        let stored = state.sources.get(name);
        let settings = stored.and_then(|it| it.settings.clone()).unwrap_or_default();
        // Describing a source parses all its shapes.
        let description = if let Some(same) = before.filter(|it| it.settings == settings) {
            same.description.clone()
        } else {
            let projector = Projector::new(name, &settings, &network_of(&state.facts), limits);
            projector.ok().map(|projector| projector.describe().into())
        };
        Self {
            enabled: stored.is_some_and(|it| it.enabled),
            settings,
            description,
            covered: state.covered(name),
            stale: state.stale(name),
        }
    }
}
