//! A run's findings, sorted by what mends them.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{ContractId, RangeSet, served::ServedTable};

use crate::{Fault, Finding, Gate, Store, rows::Table};

/// Every finding of a run, those that its report leaves out too, sorted by what mends it.
#[derive(Default)]
pub(crate) struct Damage {
    pub(super) lake: RangeSet,
    pub(super) unrequested: RangeSet,
    pub(super) disputed: RangeSet,
    pub(super) served: RangeSet,
    /// By source.
    pub(super) phantom_rows: BTreeMap<String, RangeSet>,
    pub(super) phantom_coverage: BTreeMap<String, RangeSet>,
    pub(super) phantom_links: RangeSet,
    /// By source, where a stored row is to be deleted or changed.
    pub(super) replaced: BTreeMap<String, RangeSet>,
    /// Where rows of `announcements` are wrong or missing.
    pub(super) announcing: RangeSet,
    /// By source, the contracts whose rows in `contracts` are wrong or missing.
    pub(super) contracts: BTreeMap<String, BTreeSet<ContractId>>,
    /// By key, the right name or else none.
    pub(super) assets: BTreeMap<String, Option<String>>,
    pub(super) rollups: RangeSet,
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
        if finding.fault != Fault::Missing && ServedTable::ALL.iter().any(|it| is((*it).into())) {
            self.replaced.entry(source.clone()).or_default().extend(finding.ledgers());
        }
        if is(ServedTable::Announcements.into()) {
            self.announcing.extend(finding.ledgers());
        }
        let ledgers = match finding.fault {
            Fault::Disputed => &mut self.disputed,
            _ if is(Table::REQUESTS) => &mut self.unrequested,
            _ if finding.store == Store::Lake => &mut self.lake,
            _ if is(Table::CONTRACTS) => return self.note_contract(source, finding),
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

    fn note_contract(&mut self, source: String, finding: &Finding) {
        let address = finding.row.as_ref().and_then(|row| row.rsplit_once("contract="));
        let contract = address.and_then(|(_, address)| address.parse::<ContractId>().ok());
        self.contracts.entry(source).or_default().extend(contract);
    }

    fn note_asset(&mut self, finding: &Finding) {
        let key = finding.row.as_ref().and_then(|row| row.strip_prefix("asset="));
        let name = finding.expected.get("name").and_then(|name| name.as_str());
        self.assets.extend(key.map(|key| (key.to_owned(), name.map(str::to_owned))));
    }
}
