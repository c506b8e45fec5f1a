//! Adds up what a pass sees: for the report, for the verdict and for `repair`.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use crate::{Finding, Gate, GateReport, Options, Store, repair::Damage};

/// One changed row can shift all those after it, and the first few tell as much as all.
const KEPT_PER_PLACE: usize = 3;

/// What a verdict speaks of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Lake,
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
    /// Ledgers that a gate could not check, and why.
    pub(crate) passed_over: Vec<(Gate, &'static str, RangeSet)>,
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

    pub(crate) fn pass_over(&mut self, gate: Gate, why: &'static str, ledger: LedgerSeq) {
        self.passed_over.push((gate, why, LedgerRange::single(ledger).into()));
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.warnings.extend(other.warnings);
        self.counts.extend(other.counts);
        self.checked.extend(other.checked);
        self.passed_over.extend(other.passed_over);
    }

    /// Drops the findings that an earlier reading did not have too. Their ledgers are changing, so
    /// they do not count as checked either.
    pub(crate) fn keep_persistent(&mut self, earlier: &Self) {
        let place = |(gate, it): &(Gate, Finding)| (*gate, it.ledger, it.table.clone());
        let places: BTreeSet<_> = earlier.findings.iter().map(place).collect();
        let fleeting = self.findings.extract_if(.., |it| !places.contains(&place(it)));
        let changing: RangeSet = fleeting.filter_map(|(_, it)| it.ledgers()).collect();
        self.checked.iter_mut().for_each(|(.., ledgers)| *ledgers = ledgers.difference(&changing));
    }
}

pub(crate) struct GateTally {
    pub(crate) report: GateReport,
    pub(crate) checked: BTreeMap<Subject, RangeSet>,
    pub(crate) failed: BTreeMap<Subject, RangeSet>,
    passed_over: BTreeMap<&'static str, RangeSet>,
}

pub(crate) struct Tally {
    pub(crate) gates: BTreeMap<Gate, GateTally>,
    pub(crate) damage: Damage,
    strict: bool,
    /// The bucket as it is written in a command.
    bucket: Option<String>,
}

impl Tally {
    pub(crate) fn new(options: &Options, bucket: Option<&str>) -> Self {
        let blank = |gate: &Gate| {
            let report =
                GateReport { required: options.gates.contains(gate), ..gate.blank_report() };
            let (checked, failed, passed_over) = Default::default();
            (*gate, GateTally { report, checked, failed, passed_over })
        };
        let gates = Gate::ALL.iter().filter(|gate| options.runs(**gate)).map(blank).collect();
        Self {
            gates,
            damage: Damage::default(),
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
            self.with(gate, |it| it.passed_over.entry(why).or_default().extend(ledgers.ranges()));
        }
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
            for (why, ledgers) in tally.passed_over.iter().filter(|(_, it)| !it.is_empty()) {
                report.notes.push_first(format!("{ledgers:.5} not checked: {why}"));
                (*why).clone_into(&mut report.if_skipped);
            }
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
