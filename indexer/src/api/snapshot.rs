//! The served tier's settings and progress, read once for many requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use ledgerproof_core::{
    LedgerRange, Limits, Network, RangeSet,
    project::{Description, SourceSettings},
    served::ServedTable,
    sources,
};
use ledgerproof_ingest::served::{ServedFacts, ServedState};
use ledgerproof_verify::Verdict;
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
    /// With its revision, so that it is read only when it changes.
    verdict: (Arc<Verdict>, u64),
}

pub(super) struct Source {
    pub(super) enabled: bool,
    pub(super) settings: SourceSettings,
    /// `None` if this release does not know the source.
    pub(super) description: Option<Arc<Description>>,
    pub(super) covered: RangeSet,
    pub(super) stale: RangeSet,
    /// The ledgers that failed their last verification.
    pub(super) failed: RangeSet,
    /// Written before annotations were kept.
    pub(super) unannotated: RangeSet,
    /// Those of them in which no verification has ruled out that something went undecoded.
    pub(super) undecoded_unknown: RangeSet,
    /// From the first ledger of its factories' history that it has not read.
    pub(super) after_unread: Option<LedgerRange>,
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
        let verdict = self.verdict(before).await?;
        let mut unannotated = pipeline.served().audit()?.unannotated().await?;
        let state = pipeline.served().state().await?;
        let before = before.filter(|before| before.facts.network == state.facts.network);
        let names = sources::names().into_iter().chain(state.sources.keys().cloned());
        let source = |name: String| {
            let before = before.and_then(|before| before.sources.get(&name));
            let records = (&*verdict.0, unannotated.remove(&name).unwrap_or_default());
            let source = Source::new(&name, &state, records, before, &pipeline.options().limits);
            (name, source)
        };
        let names: BTreeSet<_> = names.collect();
        let sources = names.into_iter().map(source).collect();
        Ok(Snapshot {
            sources,
            stored: state.covered_by_any().span(),
            facts: state.facts,
            position,
            verdict,
        })
    }

    async fn verdict(&self, before: Option<&Snapshot>) -> Result<(Arc<Verdict>, u64)> {
        let served = self.stores.pipeline().served();
        let revision = served.audit()?.verdict_revision().await?;
        if let Some(before) = before.filter(|it| it.verdict.1 == revision) {
            return Ok(before.verdict.clone());
        }
        let (verdict, revision) = Verdict::as_stored(served).await?;
        Ok((Arc::new(verdict), revision))
    }
}

impl Snapshot {
    pub(super) fn verdict(&self) -> &Verdict {
        &self.verdict.0
    }

    pub(super) fn verdict_revision(&self) -> u64 {
        self.verdict.1
    }

    /// The enabled sources that have trades.
    pub(super) fn venues(&self) -> impl Iterator<Item = &str> {
        let trades = |it: &Description| it.tables.contains(&ServedTable::Trades);
        let all = self
            .sources
            .iter()
            .filter(move |(_, it)| it.enabled && it.description.as_deref().is_some_and(trades));
        all.map(|(name, _)| name.as_str())
    }

    /// Whether a source has all these ledgers' rows, and none is stale or has failed.
    pub(super) fn is_current(&self, source: &str, ledgers: LedgerRange) -> bool {
        self.sources.get(source).is_some_and(|it| {
            let kept = it.covered.within(self.facts.kept(ServedTable::Trades)).within(ledgers);
            kept.difference(&it.stale).difference(&it.failed).len() == ledgers.len()
        })
    }

    pub(super) fn network(&self) -> Network {
        network_of(&self.facts)
    }
}

/// A store without a network has no rows either, so any will do.
fn network_of(facts: &ServedFacts) -> Network {
    facts.network.clone().unwrap_or_else(Network::pubnet)
}

impl Source {
    fn new(
        name: &str,
        state: &ServedState,
        (verdict, unannotated): (&Verdict, RangeSet),
        before: Option<&Self>,
        limits: &Limits,
    ) -> Self {
        let stored = state.sources.get(name);
        let settings = stored.and_then(|it| it.settings.clone()).unwrap_or_default();
        // Describing a source parses all its shapes.
        let description = if let Some(same) = before.filter(|it| it.settings == settings) {
            same.description.clone()
        } else {
            let projector = sources::projector(name, &settings, &network_of(&state.facts), limits);
            projector.ok().map(|projector| projector.describe().into())
        };
        let is_awaited = state.facts.all_sources && state.network().is_some();
        let history = description.as_ref().and_then(|it| it.factory_history);
        let standing = verdict.sources.iter().find(|it| it.name == name);
        let undecoded_unknown = match (&description, standing) {
            // A source with no shapes decodes no contract's events, so it cannot have skipped any.
            (Some(it), _) if it.shapes.is_empty() => RangeSet::new(),
            (_, Some(standing)) => unannotated.difference(&standing.decoded),
            (_, None) => unannotated.clone(),
        };
        Self {
            failed: verdict.failures_of(name),
            after_unread: history.and_then(|history| state.after_unread(name, history)),
            undecoded_unknown,
            unannotated,
            enabled: stored.map_or(is_awaited, |it| it.enabled),
            settings,
            description,
            covered: state.covered(name),
            stale: state.outdated(name),
        }
    }

    /// Whether its rows in `protocol_events` can have this kind.
    pub(super) fn has_kind(&self, kind: &str) -> bool {
        // A declared source names an undeclared event by its first topic, whatever that is.
        if self.settings.declaration.is_some() {
            return true;
        }
        self.description.as_ref().is_none_or(|description| {
            let recorded = description.shapes.iter();
            let mut recorded = recorded.filter(|it| it.table == Some(ServedTable::ProtocolEvents));
            recorded.any(|it| it.kind == kind) || description.views.iter().any(|it| it.kind == kind)
        })
    }

    pub(super) fn has_role(&self, role: &str) -> bool {
        self.description.as_ref().is_none_or(|it| it.roles.contains(role))
    }
}
