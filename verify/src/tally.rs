//! Adds up what a pass sees: for the report, for the verdict and for `repair`.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use crate::{
    Finding, Gate, GateReport, Options, Store, repair::Damage, rows::Table, unchecked::SkipReason,
};

/// One changed row can shift all those after it, and the first few tell as much as all.
const KEPT_PER_PLACE: usize = 3;

/// What a verdict speaks of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Lake,
    /// Its damage says nothing of the stores.
    Bucket,
    Source(String),
    /// The tables that all sources share.
    EverySource,
}

/// What the gates saw in one window.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) findings: Vec<(Gate, Finding)>,
    pub(crate) warnings: Vec<(Gate, Finding)>,
    pub(crate) counts: Vec<(Gate, u64)>,
    pub(crate) checked: Vec<(Gate, Subject, RangeSet)>,
    pub(crate) tables: BTreeSet<(Gate, Store, &'static str)>,
    /// Ledgers that a gate could not check, and why.
    pub(crate) passed_over: Vec<(Gate, SkipReason, RangeSet)>,
    /// Ledgers that a writer changed while they were read.
    pub(crate) changing: RangeSet,
    /// Ledgers that do not have a hash that this run was given.
    pub(crate) contradicted: RangeSet,
}

impl Seen {
    pub(crate) fn find(&mut self, gate: Gate, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().map(|finding| (gate, finding)));
    }

    pub(crate) fn count(&mut self, gate: Gate, items: usize) {
        self.counts.push((gate, items as u64));
    }

    pub(crate) fn check_ledger(&mut self, gate: Gate, ledger: LedgerSeq) {
        self.count(gate, 1);
        self.checked.push((gate, Subject::Lake, LedgerRange::single(ledger).into()));
    }

    pub(crate) fn read_tables(&mut self, gate: Gate, tables: impl IntoIterator<Item: Into<Table>>) {
        self.tables.extend(tables.into_iter().map(Into::into).map(|it| (gate, it.store, it.name)));
    }

    /// Takes ledgers that a writer is changing out of the record.
    pub(crate) fn set_aside(&mut self, changing: &RangeSet) {
        self.checked.iter_mut().for_each(|(.., ledgers)| *ledgers = ledgers.difference(changing));
        self.changing.extend(changing.ranges());
    }

    pub(crate) fn pass_over(&mut self, gate: Gate, why: SkipReason, ledger: LedgerSeq) {
        self.passed_over.push((gate, why, LedgerRange::single(ledger).into()));
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.warnings.extend(other.warnings);
        self.counts.extend(other.counts);
        self.checked.extend(other.checked);
        self.tables.extend(other.tables);
        self.passed_over.extend(other.passed_over);
        self.changing.extend(other.changing.ranges());
        self.contradicted.extend(other.contradicted.ranges());
    }

    /// Drops the findings that an earlier reading did not have too. Their ledgers are changing, so
    /// they do not count as checked either.
    pub(crate) fn keep_persistent(&mut self, earlier: &Self) {
        let place = |(gate, it): &(Gate, Finding)| (*gate, it.ledger, it.table.clone());
        let places: BTreeSet<_> = earlier.findings.iter().map(place).collect();
        let fleeting = self.findings.extract_if(.., |it| !places.contains(&place(it)));
        let changing: RangeSet = fleeting.filter_map(|(_, it)| it.ledgers()).collect();
        self.set_aside(&changing);
    }
}

/// One gate's record. Every verdict is computed from these.
pub(crate) struct GateTally {
    pub(crate) report: GateReport,
    checked: BTreeMap<Subject, RangeSet>,
    pub(crate) failed: BTreeMap<Subject, RangeSet>,
    /// It found something that has neither a ledger nor a source.
    pub(crate) has_unplaced: bool,
    pub(crate) skipped: BTreeMap<SkipReason, RangeSet>,
}

impl GateTally {
    pub(crate) fn compared(&self, subject: &Subject) -> RangeSet {
        self.checked.get(subject).cloned().unwrap_or_default()
    }

    /// The lake's ledgers if it judges the lake, and else those that it compared for any source.
    pub(crate) fn compared_by_any(&self) -> RangeSet {
        let of_sources = || self.checked.values().flat_map(RangeSet::ranges).collect();
        self.checked.get(&Subject::Lake).cloned().unwrap_or_else(of_sources)
    }
}

pub(crate) struct Tally {
    pub(crate) gates: BTreeMap<Gate, GateTally>,
    pub(crate) damage: Damage,
    pub(crate) changing: RangeSet,
    pub(crate) contradicted: RangeSet,
    strict: bool,
    /// The bucket as it is written in a command.
    bucket: Option<String>,
}

impl Tally {
    pub(crate) fn new(options: &Options, bucket: Option<&str>) -> Self {
        let blank = |gate: &Gate| {
            let report =
                GateReport { required: options.gates.contains(gate), ..gate.blank_report() };
            let (checked, failed, skipped) = Default::default();
            (*gate, GateTally { report, checked, failed, has_unplaced: false, skipped })
        };
        let gates = Gate::ALL.iter().filter(|gate| options.runs(**gate)).map(blank).collect();
        Self {
            gates,
            damage: Damage::default(),
            changing: RangeSet::new(),
            contradicted: RangeSet::new(),
            strict: options.strict,
            bucket: bucket.map(quoted),
        }
    }

    /// What concerns a gate that does not run is dropped.
    pub(crate) fn add(&mut self, mut seen: Seen) {
        if self.strict {
            seen.findings.append(&mut seen.warnings);
        }
        self.add_findings(seen.findings);
        for (gate, warning) in seen.warnings {
            self.with(gate, |tally| tally.report.warnings.push(warning));
        }
        for (gate, count) in seen.counts {
            self.with(gate, |tally| tally.report.checked += count);
        }
        for (gate, subject, ledgers) in seen.checked {
            self.with(gate, |it| it.checked.entry(subject).or_default().extend(ledgers.ranges()));
        }
        for (gate, why, ledgers) in seen.passed_over {
            self.with(gate, |it| it.skipped.entry(why).or_default().extend(ledgers.ranges()));
        }
        for (gate, store, table) in seen.tables {
            self.with(gate, |it| _ = it.report.tables.insert(format!("{}.{table}", store.name())));
        }
        self.changing.extend(seen.changing.ranges());
        self.contradicted.extend(seen.contradicted.ranges());
    }

    /// Findings about what the run was asked, which count against no stored ledger.
    pub(crate) fn fail_run(&mut self, gate: Gate, findings: Vec<Finding>) {
        self.with(gate, |tally| findings.into_iter().for_each(|it| tally.report.findings.push(it)));
    }

    /// The ledgers that any finding names.
    pub(crate) fn failed(&self) -> RangeSet {
        let failed = self.gates.values().flat_map(|gate| gate.failed.values());
        failed.flat_map(RangeSet::ranges).filter(|it| *it != LedgerRange::ALL).collect()
    }

    pub(crate) fn failed_chain(&self) -> RangeSet {
        let chain = self.gates.get(&Gate::Chain);
        chain.and_then(|it| it.failed.get(&Subject::Lake)).cloned().unwrap_or_default()
    }

    pub(crate) fn note(&mut self, gate: Gate, note: String) {
        self.with(gate, |tally| tally.report.notes.push(note));
    }

    /// The reason that a gate gives if it checks nothing.
    pub(crate) fn excuse(&mut self, gate: Gate, reason: &str) {
        self.with(gate, |tally| reason.clone_into(&mut tally.report.if_skipped));
    }

    pub(crate) fn reports(&self) -> Vec<GateReport> {
        let finished = |tally: &GateTally| {
            let mut report = tally.report.clone();
            let compared = tally.compared_by_any();
            if let Some(reason) = tally.skipped.keys().next() {
                reason.why().clone_into(&mut report.if_skipped);
            } else if compared.is_empty() && report.checked > 0 {
                "no ledger was there to compare with".clone_into(&mut report.if_skipped);
            }
            report.ledgers = Some(compared);
            report
        };
        self.gates.values().map(finished).collect()
    }

    fn add_findings(&mut self, mut findings: Vec<(Gate, Finding)>) {
        findings.sort_by_key(|(_, finding)| finding.ledger);
        let mut places = BTreeMap::<_, usize>::new();
        for (gate, mut finding) in findings {
            let Some(tally) = self.gates.get_mut(&gate) else { continue };
            self.damage.note(gate, &finding);
            let ledgers = finding.ledgers().or(finding.source.as_ref().map(|_| LedgerRange::ALL));
            tally.has_unplaced |= ledgers.is_none();
            tally.failed.entry(subject_of(gate, &finding)).or_default().extend(ledgers);
            let seen_here =
                places.entry((gate, finding.ledger, finding.table.clone())).or_default();
            *seen_here += 1;
            if *seen_here > KEPT_PER_PLACE && finding.ledger.is_some() {
                tally.report.findings.pass_over();
                continue;
            }
            if finding.mend.is_empty() {
                finding.mend = repair_command(&finding, self.bucket.as_deref());
            }
            tally.report.findings.push(finding);
        }
    }

    fn with(&mut self, gate: Gate, change: impl FnOnce(&mut GateTally)) {
        if let Some(tally) = self.gates.get_mut(&gate) {
            change(tally);
        }
    }
}

fn subject_of(gate: Gate, finding: &Finding) -> Subject {
    match (gate, &finding.source) {
        (Gate::Census, _) if finding.store == Store::Bucket => Subject::Bucket,
        (Gate::Chain | Gate::Census, _) => Subject::Lake,
        (_, Some(source)) => Subject::Source(source.clone()),
        (_, None) => Subject::EverySource,
    }
}

fn repair_command(finding: &Finding, bucket: Option<&str>) -> String {
    let bucket = bucket.or(Damage::needs_bucket(finding).then_some("BUCKET"));
    let range = finding.ledgers().map(|it| format!("--from {} --to {}", it.first(), it.last()));
    let words = [Some("ledgerproof repair"), bucket, range.as_deref(), Some("--write")];
    match finding.store {
        Store::Bucket => "export or copy the object again".to_owned(),
        _ => words.into_iter().flatten().collect::<Vec<_>>().join(" "),
    }
}

/// One word of a shell command.
pub(crate) fn quoted(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
