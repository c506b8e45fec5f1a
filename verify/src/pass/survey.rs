//! What the stores say that they hold as a pass begins.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, RangeSet,
    project::{Needs, Projector},
    sources,
    table::Record,
};
use ledgerproof_ingest::{
    lake::{Lake, LakeCoverage, LakeFacts},
    served::{Logged, Served, ServedFacts, ServedState},
};

use crate::{Standing, error::Result, verdict::StoredVerdict};

pub(crate) struct Survey {
    /// Both empty where there is no lake.
    pub(crate) lake_facts: LakeFacts,
    pub(crate) lake: LakeCoverage,
    pub(crate) served: ServedState,
    /// Read before `served`, so whatever was written in between counts as written since.
    pub(crate) log: Logged,
    /// By source. Read before `served` too.
    pub(crate) unannotated: BTreeMap<String, RangeSet>,
    pub(crate) verdict: StoredVerdict,
    /// Where the served tier has failed, by the stored verdict.
    pub(crate) failed: RangeSet,
    /// Those that this release can derive.
    pub(crate) sources: Vec<SurveyedSource>,
    /// The sources that write only tables which retention leaves whole.
    never_pruned: BTreeSet<String>,
}

pub(crate) struct SurveyedSource {
    pub(crate) projector: Projector,
    /// Written, not stale and not pruned.
    pub(crate) fresh: RangeSet,
    /// As stored, and not to be trusted: each contract's earliest.
    pub(crate) announcements: Vec<Record>,
    pub(crate) contracts: Vec<Record>,
}

impl SurveyedSource {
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
        verdict: StoredVerdict,
        limits: &Limits,
    ) -> Result<Self> {
        let (lake_facts, lake) = survey_lake(lake).await?;
        let log = served.audit()?.logged(0).await?;
        let unannotated = served.audit()?.unannotated().await?;
        let mut snapshot = served.store().snapshot().await?;
        let state = snapshot.state().await?;
        let mut sources = Vec::new();
        let mut never_pruned = BTreeSet::new();
        for name in state.sources.keys() {
            let projector = state.projector(name, limits);
            if keeps_all_rows(&state, name, projector.as_ref(), limits) {
                never_pruned.insert(name.clone());
            }
            if let Some(projector) = projector {
                sources.push(SurveyedSource {
                    projector,
                    fresh: state.fresh(name).within(kept_range(&never_pruned, name, &state)),
                    announcements: snapshot.announcements(name, None).await?,
                    contracts: snapshot.contracts(name).await?,
                });
            }
        }
        snapshot.commit().await?;
        let still_stored = |it: &Standing| {
            let kept = kept_range(&never_pruned, &it.name, &state);
            it.failures().intersection(&state.covered(&it.name)).within(kept)
        };
        let of_sources = verdict.verdict.sources.iter().map(still_stored).flat_map(Vec::from);
        let shared = verdict.verdict.failed.values().flat_map(RangeSet::ranges);
        let failed = of_sources.chain(shared).collect();
        Ok(Self {
            lake_facts,
            lake,
            served: state,
            log,
            unannotated,
            verdict,
            failed,
            sources,
            never_pruned,
        })
    }

    /// `None` if this release cannot derive it.
    pub(crate) fn source(&self, name: &str) -> Option<&SurveyedSource> {
        self.sources.iter().find(|source| source.name() == name)
    }

    /// Where a source has all its rows, given the served tier's state then or later.
    pub(crate) fn kept_by(&self, source: &str, state: &ServedState) -> LedgerRange {
        kept_range(&self.never_pruned, source, state)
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

    /// The ledgers that some source has rows for. A write of them must be logged too, or forged
    /// coverage could make a pass endless.
    pub(crate) fn served_ledgers(&self) -> RangeSet {
        let logged = self.log.touched.values().flat_map(RangeSet::ranges).collect();
        self.served.covered_by_any().intersection(&logged).within(unpruned(&self.served))
    }

    /// The ledgers that either store has. Below the floors of the index and the served tier only
    /// holdings are left, and the bucket is read for those only where they have failed.
    pub(crate) fn stored_ledgers(&self) -> RangeSet {
        let failed = self.failed.intersection(&self.served.covered_by_any());
        let left = failed.difference(&unpruned(&self.served).into());
        self.lake.headers().union(&self.served_ledgers()).union(&left)
    }

    pub(crate) fn stale(&self, source: &str) -> RangeSet {
        self.served.outdated(source).within(self.kept_by(source, &self.served))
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
    coverage.index_only = coverage.index_only.within(facts.indexable());
    coverage.stale = coverage.stale.within(facts.indexable());
    Ok((facts, coverage))
}

pub(crate) fn unpruned(state: &ServedState) -> LedgerRange {
    state.facts.floor.map_or(LedgerRange::ALL, LedgerRange::starting_at)
}

fn kept_range(never_pruned: &BTreeSet<String>, source: &str, state: &ServedState) -> LedgerRange {
    if never_pruned.contains(source) { LedgerRange::ALL } else { unpruned(state) }
}

/// A source that is stored under another version still writes the tables of this release's.
fn keeps_all_rows(
    state: &ServedState,
    name: &str,
    current: Option<&Projector>,
    limits: &Limits,
) -> bool {
    let of_this_release = || {
        let settings = state.sources.get(name)?.settings.clone().unwrap_or_default();
        sources::projector(name, &settings, state.network()?, limits).ok()
    };
    let projector = current.cloned().or_else(of_this_release);
    projector.is_some_and(|it| !it.tables().iter().any(|table| ServedFacts::prunes(*table)))
}
