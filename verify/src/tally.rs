//! Adds up the gates' observations: for the report, for the verdict and for `repair`.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{LedgerRange, RangeSet};
use ledgerproof_report::{Capped, Finding, GateReport, Storage};

use crate::{
    Gate, VerifyOptions,
    check::{Blames, Certifies},
    observations::{Observations, Subject},
    remedy::{Defect, MendLines, Remedy},
    repair::RepairTargets,
    skipped::SkipReason,
    verdict::StartingState,
    wasm::Exposure,
};

/// One changed row can shift all those after it, so few findings are kept for a ledger's table.
const KEPT_PER_PLACE: usize = 3;

/// One gate's totals. Every verdict is computed from these.
pub(crate) struct GateTally {
    /// All but the findings, whose `mend` lines are written last.
    report: GateReport,
    defects: Capped<Defect>,
    compared: BTreeMap<Subject, RangeSet>,
    pub(crate) failed: BTreeMap<Subject, RangeSet>,
    /// It found something that has neither a ledger nor a source.
    pub(crate) has_unplaced: bool,
    pub(crate) skipped: BTreeMap<SkipReason, RangeSet>,
    /// By source.
    pub(crate) exposures: BTreeMap<String, Exposure>,
}

impl GateTally {
    fn new(gate: Gate, required: bool) -> Self {
        let spec = gate.spec();
        Self {
            report: GateReport { required, ..GateReport::new(spec.name, spec.claim, spec.unit) },
            defects: Capped::default(),
            compared: BTreeMap::new(),
            failed: BTreeMap::new(),
            has_unplaced: false,
            skipped: BTreeMap::new(),
            exposures: BTreeMap::new(),
        }
    }

    pub(crate) fn compared(&self, subject: &Subject) -> RangeSet {
        self.compared.get(subject).cloned().unwrap_or_default()
    }

    /// The lake's ledgers if it compared any, and else those that it compared for any source.
    pub(crate) fn compared_by_any(&self) -> RangeSet {
        let of_sources = || self.compared.values().flat_map(RangeSet::ranges).collect();
        self.compared.get(&Subject::Lake).cloned().unwrap_or_else(of_sources)
    }

    fn add_defects(&mut self, blames: Blames, defects: Vec<Defect>) {
        let mut counts = BTreeMap::<_, usize>::new();
        for defect in defects {
            let finding = &defect.finding;
            let ledgers = finding.ledgers().or(finding.source.as_ref().map(|_| LedgerRange::ALL));
            self.has_unplaced |= ledgers.is_none();
            self.failed.entry(subject_of(blames, finding)).or_default().extend(ledgers);
            let count = counts.entry((finding.ledger, finding.table.clone())).or_default();
            *count += 1;
            if *count > KEPT_PER_PLACE && finding.ledger.is_some() {
                self.defects.push_omitted();
            } else {
                self.defects.push(defect);
            }
        }
    }

    fn report(&self, mend_lines: &MendLines) -> GateReport {
        let mut report = self.report.clone();
        report.findings = self.defects.map(|defect| mend_lines.complete(defect));
        let compared = self.compared_by_any();
        if let Some(reason) = self.skipped.keys().next() {
            reason.why().clone_into(&mut report.skip_reason);
        } else if compared.is_empty() && report.checked > 0 {
            "no ledger was there to compare with".clone_into(&mut report.skip_reason);
        }
        report.ledgers = Some(compared);
        report
    }
}

pub(crate) struct RunTally {
    /// Those that the run reports.
    pub(crate) gates: BTreeMap<Gate, GateTally>,
    pub(crate) targets: RepairTargets,
    pub(crate) changing: RangeSet,
    pub(crate) contradicted: RangeSet,
    pub(crate) starting_state: Option<StartingState>,
    /// Any window may come across the same wrong row of `assets`, which is reported once.
    reported_assets: BTreeSet<String>,
    strict: bool,
}

impl RunTally {
    pub(crate) fn new(options: &VerifyOptions) -> Self {
        let tally = |gate| (gate, GateTally::new(gate, options.gates.contains(&gate)));
        Self {
            gates: options.reported_gates().map(tally).collect(),
            targets: RepairTargets::default(),
            changing: RangeSet::new(),
            contradicted: RangeSet::new(),
            starting_state: None,
            reported_assets: BTreeSet::new(),
            strict: options.strict,
        }
    }

    pub(crate) fn add(&mut self, gate: Gate, mut seen: Observations) {
        self.changing.extend(seen.changing.ranges());
        self.contradicted.extend(seen.contradicted.ranges());
        self.starting_state = seen.starting_state.or(self.starting_state);
        let Some(tally) = self.gates.get_mut(&gate) else { return };
        for finding in seen.warnings {
            if self.strict {
                seen.defects.push(Defect { remedy: Remedy::manual(&finding.mend), finding });
            } else {
                tally.report.warnings.push(finding);
            }
        }
        seen.defects.retain(|defect| match &defect.remedy {
            Remedy::SetAssetName { key, .. } => self.reported_assets.insert(key.clone()),
            _ => true,
        });
        seen.defects.sort_by_key(|defect| defect.finding.ledger);
        for defect in &seen.defects {
            self.targets.add(defect);
        }
        tally.add_defects(gate.spec().blames, seen.defects);

        tally.report.checked += seen.count;
        for (subject, ledgers) in seen.compared {
            tally.compared.entry(subject).or_default().extend(ledgers.ranges());
        }
        for (why, ledgers) in seen.skipped {
            tally.skipped.entry(why).or_default().extend(ledgers.ranges());
        }
        for (store, table) in seen.tables {
            tally.report.tables.insert(format!("{}.{table}", store.name()));
        }
        for note in seen.notes {
            tally.report.notes.push(note);
        }
        if let Some(reason) = seen.skip_reason {
            reason.clone_into(&mut tally.report.skip_reason);
        }
        tally.exposures.extend(seen.exposures);
    }

    /// Adds a finding about what the run was asked, which counts against no stored ledger.
    pub(crate) fn fail_run(&mut self, gate: Gate, finding: Finding, advice: String) {
        if let Some(tally) = self.gates.get_mut(&gate) {
            tally.defects.push(Defect { finding, remedy: Remedy::Manual(advice) });
        }
    }

    /// The ledgers that any finding names.
    pub(crate) fn failed(&self) -> RangeSet {
        let failed = self.gates.values().flat_map(|gate| gate.failed.values());
        failed.flat_map(RangeSet::ranges).filter(|it| *it != LedgerRange::ALL).collect()
    }

    /// The totals of the gate that certifies this, if the run reports it.
    pub(crate) fn certifier(&self, what: Certifies) -> Option<&GateTally> {
        let found = self.gates.iter().find(|(gate, _)| gate.spec().certifies == Some(what));
        found.map(|(_, tally)| tally)
    }

    /// The ledgers of `subject` that its certifying gate compared.
    pub(crate) fn certified(&self, subject: &Subject) -> RangeSet {
        let what = if *subject == Subject::Lake { Certifies::Lake } else { Certifies::Sources };
        self.certifier(what).map(|tally| tally.compared(subject)).unwrap_or_default()
    }

    /// The ledgers that failed the gate that certifies the lake.
    pub(crate) fn broken_ledgers(&self) -> RangeSet {
        let failed = self.certifier(Certifies::Lake).and_then(|it| it.failed.get(&Subject::Lake));
        failed.cloned().unwrap_or_default()
    }

    /// Those that the report shows.
    pub(crate) fn kept_defects(&self) -> impl Iterator<Item = &Defect> {
        self.gates.values().flat_map(|gate| gate.defects.kept())
    }

    pub(crate) fn reports(&self, mend_lines: &MendLines) -> Vec<GateReport> {
        self.gates.values().map(|tally| tally.report(mend_lines)).collect()
    }
}

fn subject_of(blames: Blames, finding: &Finding) -> Subject {
    match blames {
        Blames::LakeOrBucket if finding.store == Storage::Bucket => Subject::Bucket,
        Blames::Lake | Blames::LakeOrBucket => Subject::Lake,
        Blames::SourceRows | Blames::SourceCode => {
            finding.source.clone().map_or(Subject::EverySource, Subject::Source)
        }
    }
}
