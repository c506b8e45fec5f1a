//! What the stores say that they hold as a pass begins.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, RangeSet,
    project::{Needs, Projector},
    served::ServedTable,
    sources,
    table::Record,
};
use ledgerproof_ingest::{
    lake::{Lake, LakeCoverage, LakeFacts},
    served::{Logged, Served, ServedState, SourceState},
};

use crate::{Standing, Verdict, error::Result};

pub(crate) struct Survey {
    /// Both empty where there is no lake.
    pub(crate) lake_facts: LakeFacts,
    pub(crate) lake: LakeCoverage,
    pub(crate) served: ServedState,
    /// Read before `served`, so whatever was written in between counts as written since.
    pub(crate) log: Logged,
    /// By source. Read before `served` too.
    pub(crate) unannotated: BTreeMap<String, RangeSet>,
    /// Where the served tier has failed, by the stored verdict.
    pub(crate) failed: RangeSet,
    /// Those that this release can derive.
    pub(crate) sources: Vec<Source>,
    /// Those of which it has a newer version than the store has seen. All their rows are stale.
    pub(crate) outdated: Vec<String>,
}

pub(crate) struct Source {
    pub(crate) projector: Projector,
    /// Written, not stale and not pruned.
    pub(crate) fresh: RangeSet,
    /// As stored, and not to be trusted: each contract's earliest.
    pub(crate) announcements: Vec<Record>,
    pub(crate) contracts: Vec<Record>,
}

impl Source {
    pub(crate) fn name(&self) -> &str {
        self.projector.name()
    }

    /// Where either stored table says that a contract was announced.
    pub(crate) fn announcing_ledgers(&self) -> impl Iterator<Item = LedgerSeq> {
        self.announcements.iter().chain(&self.contracts).filter_map(Record::ledger)
    }
}

impl Survey {
    pub(crate) async fn take(
        lake: Option<&Lake>,
        served: &Served,
        limits: &Limits,
    ) -> Result<Self> {
        let (lake_facts, lake) = survey_lake(lake).await?;
        let log = served.audit()?.logged(0).await?;
        let unannotated = served.audit()?.unannotated().await?;
        let (verdict, _) = Verdict::as_stored(served).await?;
        let mut snapshot = served.store().snapshot().await?;
        let state = snapshot.state().await?;
        let (mut sources, mut outdated) = (Vec::new(), Vec::new());
        for name in state.sources.keys() {
            let Some(projector) = state.projector(name, limits) else {
                outdated.extend(is_outdated(&state, name, limits).then(|| name.clone()));
                continue;
            };
            sources.push(Source {
                projector,
                fresh: state.fresh(name).within(kept_by(&state, name)),
                announcements: snapshot.announcements(name, None).await?,
                contracts: snapshot.contracts(name).await?,
            });
        }
        snapshot.commit().await?;
        let failed = |it: &Standing| {
            it.failures().intersection(&state.covered(&it.name)).within(kept_by(&state, &it.name))
        };
        let failed = verdict.sources.iter().map(failed).flat_map(Vec::from);
        let failed = failed.chain(verdict.failed.values().flat_map(RangeSet::ranges)).collect();
        Ok(Self { lake_facts, lake, served: state, log, unannotated, failed, sources, outdated })
    }

    pub(crate) fn network(&self) -> Option<&Network> {
        self.lake_facts.network.as_ref().or(self.served.network())
    }

    /// Whether the lake has the ledger, or ought to.
    pub(crate) fn lake_keeps(&self, ledger: LedgerSeq) -> bool {
        let facts = &self.lake_facts;
        self.lake.held.contains(ledger)
            || (facts.requested.contains(ledger) && facts.kept().contains(ledger))
    }

    /// The ledgers that some source has rows for. Forged coverage must not size the work, so a
    /// write of them must be logged too.
    pub(crate) fn served_ledgers(&self) -> RangeSet {
        let logged = self.log.touched.values().flat_map(RangeSet::ranges).collect();
        self.served.covered_by_any().intersection(&logged).within(unpruned(&self.served))
    }

    /// The ledgers that either store has. Below both floors only holdings are left, and they are
    /// worth a bucket's ledger only where they have failed.
    pub(crate) fn stored_ledgers(&self) -> RangeSet {
        let failed = self.failed.intersection(&self.served.covered_by_any());
        let left = failed.difference(&unpruned(&self.served).into());
        self.lake.held.union(&self.served_ledgers()).union(&left)
    }

    pub(crate) fn stale(&self, source: &str) -> RangeSet {
        let is_outdated = self.outdated.iter().any(|name| name == source);
        let stale =
            if is_outdated { self.served.covered(source) } else { self.served.stale(source) };
        stale.within(kept_by(&self.served, source))
    }

    /// By its coverage or by the log. Where those differ there is a finding of its own.
    pub(crate) fn written_by(&self, source: &str) -> RangeSet {
        let logged = self.log.covered.get(source).cloned().unwrap_or_default();
        self.served.covered(source).union(&logged)
    }

    /// What the sources that have written anything read, all together.
    pub(crate) fn needs(&self) -> Needs {
        let active = self.sources.iter().filter(|it| !self.served.covered(it.name()).is_empty());
        active.map(|source| source.projector.needs()).fold(Needs::NOTHING, Needs::union)
    }
}

/// A ledger is requested before it is written, so what is held is read first.
pub(crate) async fn survey_lake(lake: Option<&Lake>) -> Result<(LakeFacts, LakeCoverage)> {
    let Some(lake) = lake else { return Ok(Default::default()) };
    let mut coverage = lake.coverage(&LedgerRange::ALL.into()).await?;
    let facts = lake.facts().await?;
    coverage.held = coverage.held.within(facts.kept());
    coverage.stale = coverage.stale.within(facts.kept());
    Ok((facts, coverage))
}

fn is_outdated(state: &ServedState, name: &str, limits: &Limits) -> bool {
    let ours = |source: &SourceState| {
        sources::projector(name, source.settings.as_ref()?, state.network()?, limits).ok()
    };
    state
        .sources
        .get(name)
        .is_some_and(|it| ours(it).is_some_and(|ours| ours.version() > it.version))
}

pub(crate) fn unpruned(state: &ServedState) -> LedgerRange {
    state.facts.floor.map_or(LedgerRange::ALL, LedgerRange::starting_at)
}

/// Where a source has all its rows. Retention takes none from the one that writes `holdings`.
pub(crate) fn kept_by(state: &ServedState, source: &str) -> LedgerRange {
    let holdings = ServedTable::Holdings;
    if source == holdings.name() { state.facts.kept(holdings) } else { unpruned(state) }
}
