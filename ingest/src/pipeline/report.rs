use std::collections::BTreeMap;

use ledgerproof_core::{LedgerRange, RangeSet};
use serde::Serialize;

use super::{Hazard, commit::Committed};
use crate::reader::{LakeFault, Ledgers, Origin, Refusal};

/// A report quotes this many problems. Its ranges hold them all.
const QUOTED_PROBLEMS: usize = 100;

/// What a run did, and what it could not do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FillReport {
    /// Read from a bucket and written.
    pub ingested: RangeSet,
    /// Read from the lake and derived again.
    pub rederived: RangeSet,
    /// Asked for, but in no bucket.
    pub missing: RangeSet,
    /// Failed a check in the bucket.
    pub refused: RangeSet,
    /// Not fit to derive from in the lake.
    pub damaged: RangeSet,
    /// Damaged in the lake, and derived from the bucket instead. The lake still needs a repair.
    pub bypassed: RangeSet,
    /// Why, for the first of those refused or damaged.
    pub problems: Vec<String>,
    /// Left as they were stored, because replacing them could have lost true rows.
    pub withheld: BTreeMap<Hazard, RangeSet>,
    /// Stale, and neither in the lake nor in a bucket to derive again.
    pub left_stale: RangeSet,
    /// The sources that stopped, and why. The others carried on.
    pub failed_sources: BTreeMap<String, String>,
    /// Events and calls of admitted contracts that no source understood.
    pub unrecognised: u64,
    /// It was told to stop before it was done.
    pub stopped_early: bool,
}

impl FillReport {
    /// Whether nothing failed a check or is missing.
    pub fn is_clean(&self) -> bool {
        self.failed_ledgers().is_empty()
            && self.bypassed.is_empty()
            && self.left_stale.is_empty()
            && self.failed_sources.is_empty()
    }

    /// The ledgers that this run will not try again.
    pub(super) fn failed_ledgers(&self) -> RangeSet {
        self.missing.union(&self.refused).union(&self.damaged).union(&self.withheld_ledgers())
    }

    /// A sentence for each reason that ledgers were withheld.
    pub fn describe_withheld(&self) -> impl Iterator<Item = String> {
        self.withheld
            .iter()
            .map(|(why, ledgers)| format!("ledgers {ledgers:.10} were left alone: {why}"))
    }

    pub(super) fn withheld_ledgers(&self) -> RangeSet {
        self.withheld.values().flat_map(RangeSet::ranges).collect()
    }

    pub(super) fn withhold(&mut self, hazard: Hazard, ledgers: &RangeSet) {
        if !ledgers.is_empty() {
            self.withheld.entry(hazard).or_default().extend(ledgers.ranges());
        }
    }

    pub(super) fn record_commit(&mut self, committed: Committed) {
        self.unrecognised += committed.unrecognised;
        self.failed_sources.extend(committed.failed);
        committed.withheld.iter().for_each(|(hazard, ledgers)| self.withhold(*hazard, ledgers));
    }

    pub fn merge(&mut self, later: Self) {
        self.ingested.extend(later.ingested.ranges());
        self.rederived.extend(later.rederived.ranges());
        self.missing.extend(later.missing.ranges());
        self.refused.extend(later.refused.ranges());
        self.damaged.extend(later.damaged.ranges());
        self.bypassed.extend(later.bypassed.ranges());
        self.left_stale.extend(later.left_stale.ranges());
        later.withheld.iter().for_each(|(hazard, ledgers)| self.withhold(*hazard, ledgers));
        later.problems.into_iter().for_each(|problem| self.add_problem(problem));
        self.failed_sources.extend(later.failed_sources);
        self.unrecognised += later.unrecognised;
        self.stopped_early |= later.stopped_early;
    }

    pub(super) fn record_refusal(&mut self, refusal: &Refusal) {
        self.refused.insert(refusal.ledgers);
        self.add_problem(refusal.to_string());
    }

    /// Names each ledger of a read that the lake has damaged, whether or not the bucket had it.
    pub fn record_lake_damage(&mut self, ledgers: &Ledgers) {
        for damaged in ledgers.unavailable.iter().filter(|it| it.is_damaged()) {
            self.damaged.insert(damaged.ledgers);
            self.withhold(Hazard::DamagedLake, &damaged.ledgers.into());
            self.add_problem(damaged.to_string());
        }
        for checked in &ledgers.checked {
            if let Origin::Bucket { because: fault @ LakeFault::Damaged(_) } = &checked.origin {
                let ledger = checked.rows.sequence();
                self.bypassed.insert(LedgerRange::single(ledger));
                self.add_problem(format!(
                    "ledger {ledger}: {fault}; the bucket's was read instead"
                ));
            }
        }
    }

    pub(super) fn add_problem(&mut self, problem: String) {
        if self.problems.len() < QUOTED_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

/// For a command that ends with these ledgers still to derive.
pub(super) fn warn_left_stale(ledgers: &RangeSet) {
    if !ledgers.is_empty() {
        tracing::warn!(
            "ledgers {ledgers:.10} are left stale, for `rebuild [BUCKET] --stale --write`"
        );
    }
}
