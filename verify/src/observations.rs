//! What gates write down as they work: what they compared, and what they found.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_report::{Finding, Storage};

use crate::{
    Gate,
    remedy::{Defect, Remedy},
    rows::TableRef,
    skipped::SkipReason,
    verdict::StartingState,
    wasm::Exposure,
};

/// What a verdict is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Lake,
    /// Its damage says nothing about the stores.
    Bucket,
    Source(String),
    /// The tables that all sources share.
    EverySource,
}

/// One gate's notes from one step of the pass.
#[derive(Default)]
pub(crate) struct Observations {
    pub(crate) defects: Vec<Defect>,
    pub(crate) warnings: Vec<Finding>,
    pub(crate) notes: Vec<String>,
    /// In the gate's unit.
    pub(crate) count: u64,
    pub(crate) compared: Vec<(Subject, RangeSet)>,
    pub(crate) tables: BTreeSet<(Storage, &'static str)>,
    pub(crate) skipped: Vec<(SkipReason, RangeSet)>,
    pub(crate) skip_reason: Option<&'static str>,
    /// Ledgers whose rows in the lake must not be used.
    pub(crate) distrusted: RangeSet,
    /// Ledgers that a writer changed while they were read.
    pub(crate) changing: RangeSet,
    /// Ledgers that do not have a hash that this run was given.
    pub(crate) contradicted: RangeSet,
    /// By source.
    pub(crate) exposures: Vec<(String, Exposure)>,
    pub(crate) starting_state: Option<StartingState>,
}

impl Observations {
    pub(crate) fn fail(&mut self, remedy: &Remedy, findings: impl IntoIterator<Item = Finding>) {
        let defect = |finding| Defect { finding, remedy: remedy.clone() };
        self.defects.extend(findings.into_iter().map(defect));
    }

    pub(crate) fn count(&mut self, items: usize) {
        self.count += items as u64;
    }

    /// Also counts the ledger.
    pub(crate) fn compared_ledger(&mut self, ledger: LedgerSeq) {
        self.count(1);
        self.compared.push((Subject::Lake, LedgerRange::single(ledger).into()));
    }

    pub(crate) fn compared_source(&mut self, source: &str, ledgers: RangeSet) {
        self.compared.push((Subject::Source(source.to_owned()), ledgers));
    }

    pub(crate) fn compared_tables(&mut self, tables: impl IntoIterator<Item: Into<TableRef>>) {
        self.tables.extend(tables.into_iter().map(Into::into).map(|it| (it.store, it.name)));
    }

    pub(crate) fn skip_ledger(&mut self, why: SkipReason, ledger: LedgerSeq) {
        self.skipped.push((why, LedgerRange::single(ledger).into()));
    }

    /// What the report says if the gate ends up having checked nothing.
    pub(crate) fn set_skip_reason(&mut self, reason: &'static str) {
        self.skip_reason = Some(reason);
    }

    pub(crate) fn mark_unsound(&mut self, ledger: LedgerSeq) {
        self.distrusted.insert(LedgerRange::single(ledger));
    }

    /// Ledgers that a writer is changing do not count as compared.
    pub(crate) fn mark_changing(&mut self, changing: &RangeSet) {
        for (_, ledgers) in &mut self.compared {
            *ledgers = ledgers.difference(changing);
        }
        self.changing.extend(changing.ranges());
    }

    fn merge(&mut self, other: Self) {
        self.defects.extend(other.defects);
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
        self.count += other.count;
        self.compared.extend(other.compared);
        self.tables.extend(other.tables);
        self.skipped.extend(other.skipped);
        self.skip_reason = other.skip_reason.or(self.skip_reason);
        self.distrusted.extend(other.distrusted.ranges());
        self.changing.extend(other.changing.ranges());
        self.contradicted.extend(other.contradicted.ranges());
        self.exposures.extend(other.exposures);
        self.starting_state = other.starting_state.or(self.starting_state);
    }
}

#[derive(Default)]
pub(crate) struct ObservationsByGate(pub(crate) BTreeMap<Gate, Observations>);

impl ObservationsByGate {
    pub(crate) fn of(&mut self, gate: Gate) -> &mut Observations {
        self.0.entry(gate).or_default()
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (gate, seen) in other.0 {
            self.of(gate).merge(seen);
        }
    }

    pub(crate) fn has_defects(&self) -> bool {
        self.0.values().any(|seen| !seen.defects.is_empty())
    }

    pub(crate) fn distrusts(&self, ledger: LedgerSeq) -> bool {
        self.0.values().any(|seen| seen.distrusted.contains(ledger))
    }

    pub(crate) fn mark_changing(&mut self, changing: &RangeSet) {
        self.0.values_mut().for_each(|seen| seen.mark_changing(changing));
    }

    /// Drops the findings that an earlier read did not have too, and marks their ledgers changing.
    pub(crate) fn keep_persistent(&mut self, earlier: &Self) {
        let place = |it: &Defect| (it.finding.ledger, it.finding.table.clone());
        let mut changing = RangeSet::new();
        for (gate, seen) in &mut self.0 {
            let earlier = earlier.0.get(gate).into_iter().flat_map(|it| &it.defects);
            let places: BTreeSet<_> = earlier.map(place).collect();
            let transient = seen.defects.extract_if(.., |it| !places.contains(&place(it)));
            changing.extend(transient.filter_map(|it| it.finding.ledgers()));
        }
        self.mark_changing(&changing);
    }

    /// Keeps nothing but the findings that have this remedy.
    pub(crate) fn keep_only(&mut self, remedy: &Remedy) {
        for seen in self.0.values_mut() {
            let defects = seen.defects.extract_if(.., |it| it.remedy == *remedy).collect();
            *seen = Observations { defects, ..Observations::default() };
        }
    }
}
