//! From findings to the writes that mend them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use ledgerproof_core::{LedgerRange, RangeSet, served::ServedTable, text::printable};
use ledgerproof_ingest::{Pipeline, Rebuild};
use serde::Serialize;

use crate::{
    Fault, Finding, Gate, Store,
    deployment::{Deployment, Run},
    error::Result,
    rows::Table,
};

/// Every finding of a run, those that its report leaves out too, sorted by what mends it.
#[derive(Default)]
pub(crate) struct Damage {
    lake: RangeSet,
    unrequested: RangeSet,
    disputed: RangeSet,
    served: RangeSet,
    /// By source.
    phantom_rows: BTreeMap<String, RangeSet>,
    phantom_coverage: BTreeMap<String, RangeSet>,
    phantom_links: RangeSet,
    contracts: BTreeSet<String>,
    /// By key, the right name or else none.
    assets: BTreeMap<String, Option<String>>,
    rollups: RangeSet,
    /// Where the rows are wrong that rollups are checked against.
    pub(crate) beneath_rollups: RangeSet,
}

impl Damage {
    pub(crate) fn needs_bucket(finding: &Finding) -> bool {
        finding.fault == Fault::Disputed
            || (finding.store == Store::Lake && finding.table != Table::REQUESTS.name)
    }

    pub(crate) fn note(&mut self, gate: Gate, finding: &Finding) {
        let is_mendable = match gate {
            Gate::Parity => finding.store == Store::Lake,
            Gate::Recognition | Gate::Wasm => false,
            _ => true,
        };
        if !is_mendable || finding.store == Store::Bucket || finding.fault == Fault::Unknown {
            return;
        }
        let is = |table: Table| (finding.store, &*finding.table) == (table.store, table.name);
        let source = finding.source.clone().unwrap_or_default();
        if [
            ServedTable::Trades.into(),
            ServedTable::OracleUpdates.into(),
            Table::LINKS,
            Table::COVERAGE,
        ]
        .into_iter()
        .any(is)
        {
            self.beneath_rollups.extend(finding.ledgers());
        }
        let ledgers = match finding.fault {
            Fault::Disputed => &mut self.disputed,
            _ if is(Table::REQUESTS) => &mut self.unrequested,
            _ if finding.store == Store::Lake => &mut self.lake,
            _ if is(Table::CONTRACTS) => return self.contracts.extend([source]),
            _ if is(Table::ASSETS) => return self.note_asset(finding),
            _ if is(Table::CANDLES) || is(Table::LATEST_PRICES) => &mut self.rollups,
            Fault::Phantom if is(Table::LINKS) => &mut self.phantom_links,
            Fault::Phantom if is(Table::COVERAGE) => {
                self.phantom_coverage.entry(source).or_default()
            }
            Fault::Phantom => self.phantom_rows.entry(source).or_default(),
            _ => &mut self.served,
        };
        ledgers.extend(finding.ledgers());
    }

    fn note_asset(&mut self, finding: &Finding) {
        let key = finding.row.as_ref().and_then(|row| row.strip_prefix("asset="));
        let name = finding.expected.get("name").and_then(|name| name.as_str());
        self.assets.extend(key.map(|key| (key.to_owned(), name.map(str::to_owned))));
    }
}

/// What a repair writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// Lake ledgers to read from the bucket again.
    pub refill: RangeSet,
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
}

impl Plan {
    /// `is_whole` says that the run has derived every stored row, and so knows every asset in use.
    pub(super) async fn of(run: &Run, deployment: &Deployment, is_whole: bool) -> Result<Self> {
        let (damage, survey) = (&run.outcome.tally.damage, &run.survey);
        let remove = damage.lake.intersection(&damage.unrequested);
        let mut plan = Self {
            refill: damage.lake.difference(&remove),
            request: damage.unrequested.difference(&remove),
            remove,
            rederive: damage.served.clone(),
            discard_links: damage.phantom_links.clone(),
            contracts: damage.contracts.clone(),
            assets: damage.assets.clone(),
            rollups: damage.rollups.clone(),
            ..Self::default()
        };
        plan.assets.retain(|_, name| name.is_some() || is_whole);
        for (source, ledgers) in &damage.phantom_rows {
            plan.sort_phantoms(source, ledgers, &survey.written_by(source));
        }
        for (source, ledgers) in &damage.phantom_coverage {
            // It may be the log that lost an entry. Ledgers with a link were written by someone.
            let is_known = survey.served.sources.contains_key(source);
            let linked = deployment.served.audit()?.strays(None, ledgers).await?;
            let onwards = linked.iter().filter(|_| is_known).map(|it| it.ledgers);
            plan.sort_phantoms(source, ledgers, &onwards.collect());
        }
        if deployment.bucket.is_none() {
            plan.needs_bucket = std::mem::take(&mut plan.refill).union(&damage.disputed);
            let underivable = plan.rederive.difference(&survey.lake.current());
            plan.needs_bucket = plan.needs_bucket.union(&underivable);
            plan.rederive = plan.rederive.difference(&plan.needs_bucket);
        }
        Ok(plan)
    }

    /// Adds what is stale or underived now. A repair that writes learns that as it goes.
    pub(super) async fn foresee_settling(
        &mut self,
        pipeline: &Pipeline,
        deployment: &Deployment,
    ) -> Result<()> {
        let mut rebuild = Rebuild::new(Vec::new(), LedgerRange::ALL);
        rebuild.bucket.clone_from(&deployment.bucket);
        let planned: RangeSet = self.ledgers().chain(self.remove.ranges()).collect();
        for source in pipeline.plan_rebuild(&rebuild).await?.sources {
            self.settle.extend(source.ledgers.difference(&planned).ranges());
            self.needs_bucket.extend(source.out_of_reach.difference(&planned).ranges());
        }
        Ok(())
    }

    fn sort_phantoms(&mut self, source: &str, phantoms: &RangeSet, written: &RangeSet) {
        self.rederive.extend(phantoms.intersection(written).ranges());
        for range in phantoms.difference(written).ranges() {
            self.discard.entry(source.to_owned()).or_default().insert(range);
        }
    }

    /// Whether it writes nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self { needs_bucket: self.needs_bucket.clone(), ..Self::default() }
    }

    pub(super) fn absorb(&mut self, later: Self) {
        self.refill.extend(later.refill.ranges());
        self.remove.extend(later.remove.ranges());
        self.request.extend(later.request.ranges());
        self.rederive.extend(later.rederive.ranges());
        for (source, ledgers) in later.discard {
            self.discard.entry(source).or_default().extend(ledgers.ranges());
        }
        self.discard_links.extend(later.discard_links.ranges());
        self.contracts.extend(later.contracts);
        self.assets.extend(later.assets);
        self.rollups.extend(later.rollups.ranges());
        self.needs_bucket = later.needs_bucket;
    }

    pub(super) fn ledgers(&self) -> impl Iterator<Item = LedgerRange> {
        let own = [&self.refill, &self.request, &self.rederive, &self.needs_bucket];
        own.into_iter().chain(self.discard.values()).flat_map(RangeSet::ranges)
    }
}

/// A line for each step.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = [
            ("refill the lake from the bucket", &self.refill),
            ("remove from the lake", &self.remove),
            ("record as asked of the lake", &self.request),
            ("derive the served rows again", &self.rederive),
            ("derive what is stale or underived", &self.settle),
            ("delete from the served `ledgers`", &self.discard_links),
            ("compute the rollups again", &self.rollups),
        ];
        for (step, ledgers) in steps.into_iter().filter(|(_, ledgers)| !ledgers.is_empty()) {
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
