//! The report for a CI server: a test case for each gate.

use ledgerproof_core::text::printable;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::{AuditSection, GateReport, GateStatus, Report, Unchecked, VerdictSection};

pub(crate) fn render<A: AuditSection, V: VerdictSection>(report: &Report<A, V>) -> String {
    let mut suite = TestSuite::new("gates");
    suite.add_test_cases(report.gates.iter().map(case));
    if !report.has_checked() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(report.conclusion());
        suite.add_test_case(TestCase::new("something was checked", status));
    }
    suite.add_test_cases(report.unchecked.iter().map(unchecked_case));
    let mut lines = vec![printable(&report.subject)];
    lines.extend(report.audit_lines().iter().map(|(label, line)| format!("{label}: {line}")));
    lines.extend(report.verdict.iter().map(ToString::to_string));
    lines.extend(report.caveats.iter().map(|caveat| printable(caveat)));
    suite.set_system_out(lines.join("\n"));
    let mut junit = quick_junit::Report::new("ledgerproof");
    junit.add_test_suite(suite);
    junit.to_string().unwrap_or_else(|error| error.to_string())
}

fn unchecked_case(unchecked: &Unchecked) -> TestCase {
    let mut status = if unchecked.fails_run {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    } else {
        TestCaseStatus::skipped()
    };
    status.set_message(unchecked.why).set_description(unchecked.to_string());
    let mut case = TestCase::new(format!("not checked: {}", unchecked.place()), status);
    case.set_classname("ledgerproof.verify");
    case
}

fn case(gate: &GateReport) -> TestCase {
    let mut status = match gate.status() {
        _ if gate.fails_run() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        GateStatus::Skipped => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let findings: Vec<_> = gate.findings.kept().iter().map(ToString::to_string).collect();
    status.set_message(printable(&gate.summary())).set_description(findings.join("\n\n"));
    let mut lines = vec![printable(&gate.summary())];
    lines.extend(gate.warnings.kept().iter().map(|warning| format!("warning: {warning}")));
    lines.extend(gate.notes.kept().iter().map(|note| format!("note: {}", printable(note))));
    let mut case = TestCase::new(printable(&gate.name), status);
    case.set_classname("ledgerproof.verify").set_system_out(lines.join("\n"));
    case
}
