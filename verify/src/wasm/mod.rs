//! Which code contracts ran, as far as the lake shows it, and whether that code is audited.
//!
//! A contract's code is known only within a run of stored ledgers in which it was upgraded or its
//! instance entry changed, or which the starting state leads into. Everywhere else it is unknown, and never taken to be attested.

mod audit;
mod find;
mod loaded;
mod sighting;
mod timeline;

use std::collections::BTreeSet;

use futures::TryStreamExt;
use ledgerproof_core::{
    ContractId, LedgerRange, Limits, RangeSet, project::Projector, registry::Announced, sources,
};
use ledgerproof_ingest::{
    Error, Pipeline, Workers,
    lake::Lake,
    reader::{LedgerReader, Unavailable},
    served::{Served, SettingsChange},
};

pub use self::{
    audit::{Attestation, CodeSpan},
    find::{Wasm, last_known_code},
    sighting::Code,
};
pub(crate) use self::{
    audit::{Exposure, audit},
    loaded::add_loaded,
    sighting::Sighting,
    timeline::Timelines,
};
use crate::{VerifyError, error::Result, pass::survey_lake};

/// Keeps a statement well under ClickHouse's `max_query_size`.
const CONTRACTS_PER_QUERY: usize = 1_000;
/// For a query that reads rows, and for one that reads little but an index.
const LEDGERS_PER_SCAN: u32 = 100_000;
const LEDGERS_PER_LOOKUP: u32 = 5_000_000;

/// A contract's code over all the lake's ledgers, ascending.
pub async fn history(pipeline: &Pipeline, contract: ContractId) -> Result<Vec<CodeSpan>> {
    let mut log = CodeHistory::open(pipeline).await?;
    add_loaded(&mut log.timelines, pipeline.served(), &[contract], &log.limits).await?;
    log.read(&[contract], &log.timelines.seen.clone()).await?;
    log.refuse_damage()?;
    let sources = sources(pipeline).await?;
    let owner =
        sources.iter().find(|(it, registry)| it.contract_row(&contract, registry).is_some());
    let spans = log.timelines.spans(&contract).into_iter();
    Ok(spans.map(|span| CodeSpan::new(owner.map(|(it, _)| it), contract, span)).collect())
}

/// Where, in a range, admitted contracts acted with unattested or unknown code.
pub async fn drift(pipeline: &Pipeline, range: LedgerRange) -> Result<Vec<CodeSpan>> {
    let mut log = CodeHistory::open(pipeline).await?;
    let mut spans = Vec::new();
    for (source, registry) in sources(pipeline).await? {
        spans.extend(log.audit(pipeline.served(), &source, &registry, range).await?);
    }
    log.refuse_damage()?;
    spans.retain(|span| span.attestation != Attestation::Attested);
    Ok(spans)
}

/// Where, in a range, one source's contracts are known to have acted with unattested code. Nothing
/// is known from a damaged ledger, or without a lake.
pub async fn unattested(
    pipeline: &Pipeline,
    source: &str,
    range: LedgerRange,
) -> Result<Vec<CodeSpan>> {
    let sources = sources(pipeline).await?;
    let unknown = || Error::from(sources::unknown_source(source));
    let (source, registry) =
        sources.iter().find(|(it, _)| **it.name() == *source).ok_or_else(unknown)?;
    if pipeline.lake().is_none() {
        return Ok(Vec::new());
    }
    let mut log = CodeHistory::open(pipeline).await?;
    let mut spans = log.audit(pipeline.served(), source, registry, range).await?;
    spans.retain(|span| span.attestation == Attestation::Unattested);
    Ok(spans)
}

/// Each source as this release would run it, with its stored registry.
async fn sources(pipeline: &Pipeline) -> Result<Vec<(Projector, Announced)>> {
    let limits = &pipeline.options().limits;
    let mut sources = Vec::new();
    let Some(network) = pipeline.network().await? else { return Ok(sources) };
    let mut snapshot = pipeline.served().store().snapshot().await?;
    let state = SettingsChange::default().applied_to(&snapshot.state().await?, &network, limits);
    let state = state.map_err(Error::from)?;
    for projector in state.sources.keys().filter_map(|name| state.projector(name, limits)) {
        let announcements = snapshot.announcements(projector.name(), None).await?;
        sources.push((projector, Announced::from_records(&announcements)));
    }
    snapshot.commit().await?;
    Ok(sources)
}

/// Timelines that are filled from the lake.
pub(crate) struct CodeHistory {
    lake: Lake,
    workers: Workers,
    limits: Limits,
    pub(crate) timelines: Timelines,
    /// The first ledger that was needed and is damaged.
    damaged: Option<Unavailable>,
}

impl CodeHistory {
    pub(crate) fn new(lake: Lake, workers: Workers, limits: Limits, timelines: Timelines) -> Self {
        Self { lake, workers, limits, timelines, damaged: None }
    }

    async fn open(pipeline: &Pipeline) -> Result<Self> {
        let lake = pipeline.lake().ok_or(VerifyError::NoLake)?.clone();
        let timelines = Timelines::over(survey_lake(Some(&lake)).await?.1.held);
        let options = pipeline.options();
        Ok(Self::new(lake, options.workers.clone(), options.limits, timelines))
    }

    fn refuse_damage(&mut self) -> Result<()> {
        self.damaged.take().map_or(Ok(()), |ledger| Err(Error::DamagedLake(ledger).into()))
    }

    async fn audit(
        &mut self,
        served: &Served,
        source: &Projector,
        registry: &Announced,
        range: LedgerRange,
    ) -> Result<Vec<CodeSpan>> {
        if source.audited().is_empty() {
            return Ok(Vec::new());
        }
        let admitted = source.contract_rows(registry);
        let contracts: Vec<_> = admitted.iter().map(|row| row.contract).collect();
        let mut activity = Vec::new();
        for stretch in stretches(&self.timelines.seen.within(range), LEDGERS_PER_SCAN) {
            for some in contracts.chunks(CONTRACTS_PER_QUERY) {
                activity.extend(self.lake.code_log()?.activity(some, stretch).await?);
            }
        }
        let since_admitted = |(contract, ledgers): (ContractId, LedgerRange)| {
            let since = source.contract_row(&contract, registry)?.ledger;
            Some((contract, ledgers.intersection(since.map_or(ledgers, LedgerRange::starting_at))?))
        };
        let activity: Vec<_> = activity.into_iter().filter_map(since_admitted).collect();
        let active: BTreeSet<_> = activity.iter().map(|(contract, _)| *contract).collect();
        let ledgers: RangeSet = activity.iter().map(|(_, ledgers)| *ledgers).collect();
        let active = Vec::from_iter(active);
        add_loaded(&mut self.timelines, served, &active, &self.limits).await?;
        self.read(&active, &ledgers.intersection(&self.timelines.seen)).await?;
        Ok(audit(source, &activity, &self.timelines))
    }

    /// Adds all the lake's upgrades of these contracts. Where those leave a contract's code unknown
    /// in some of `ledgers`, looks there for any other change to its instance.
    pub(crate) async fn read(
        &mut self,
        contracts: &[ContractId],
        ledgers: &RangeSet,
    ) -> Result<()> {
        let lake = self.lake.clone();
        for some in contracts.chunks(CONTRACTS_PER_QUERY) {
            for stretch in stretches(&self.timelines.seen, LEDGERS_PER_LOOKUP) {
                self.add(some, &lake.code_log()?.upgrades(some, stretch).await?).await?;
            }
            for stretch in
                Vec::from(ledgers.clone()).into_iter().flat_map(|it| it.chunks(LEDGERS_PER_SCAN))
            {
                let is_unknown = |contract: &&ContractId| {
                    let mut spans = self.timelines.spans(contract).into_iter();
                    spans.any(|(span, code)| code.is_none() && span.contains(stretch.first()))
                };
                let unknown: Vec<_> = some.iter().filter(is_unknown).copied().collect();
                if !unknown.is_empty() {
                    let ledgers = lake.code_log()?.instances(&unknown, stretch).await?;
                    self.add(&unknown, &ledgers).await?;
                }
            }
        }
        Ok(())
    }

    /// Adds what these ledgers show of these contracts. A damaged ledger counts as not stored.
    async fn add(&mut self, contracts: &[ContractId], ledgers: &RangeSet) -> Result<()> {
        let reader = LedgerReader::new(Some(self.lake.clone()), self.workers.clone());
        let mut windows = reader.accepting_stale().stream(ledgers).await?;
        let limits = self.limits;
        while let Some(window) = windows.try_next().await? {
            for ledger in window.unavailable.into_iter().filter(Unavailable::is_damaged) {
                self.timelines.seen.remove(ledger.ledgers);
                self.damaged.get_or_insert(ledger);
            }
            let read = move || -> Vec<_> {
                window.checked.iter().flat_map(|it| Sighting::all_in(&it.rows, &limits)).collect()
            };
            let sightings = self.workers.run(read).await?.into_iter();
            for sighting in sightings.filter(|it| contracts.contains(&it.contract)) {
                self.timelines.add(sighting);
            }
        }
        Ok(())
    }
}

/// Ranges of at most `size` ledgers that cover these, spanning their gaps.
fn stretches(ledgers: &RangeSet, size: u32) -> Vec<LedgerRange> {
    let chunks = ledgers.span().into_iter().flat_map(|span| span.chunks(size));
    chunks.filter_map(|chunk| ledgers.within(chunk).span()).collect()
}
