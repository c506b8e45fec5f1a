//! The four formats.

#![allow(clippy::unwrap_used, reason = "tests")]

use ledgerproof_core::table::Json;
use ledgerproof_report::{Fault, Finding, GateReport, Report, ReportFormat, Storage};

const FORMATS: [ReportFormat; 4] =
    [ReportFormat::Text, ReportFormat::Json, ReportFormat::Junit, ReportFormat::Html];
const HOSTILE: &str = "<script>alert(1)</script>]]>\u{1b}[2J\u{9b}\u{202e}\r\0\"'&";

fn report_of(findings: impl IntoIterator<Item = Finding>) -> Report {
    let mut gate = GateReport::new("feed", "It holds.", "lines");
    gate.checked = 3;
    findings.into_iter().for_each(|finding| gate.findings.push(finding));
    Report::new("a feed", vec![gate])
}

fn finding(text: &str) -> Finding {
    let finding = Finding::new(Storage::Served, text, Fault::Different, text);
    finding.of_source(text).in_row(text).mended_by(text).column(text, text, [text].to_vec())
}

fn json(report: &Report) -> Json {
    serde_json::from_str(&report.render(ReportFormat::Json)).unwrap()
}

#[test]
fn text_from_the_stores_stays_text_in_every_format() {
    let mut report = report_of([finding(HOSTILE)]);
    report.subject = HOSTILE.into();
    report.caveats.push(HOSTILE.into());
    report.gates[0].warnings.push(finding(HOSTILE));
    report.gates[0].notes.push(HOSTILE.into());
    for format in FORMATS {
        let shown = report.render(format);
        assert!(shown.contains("alert(1)"), "{format:?}");
        assert!(
            !shown.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'),
            "{format:?}"
        );
        let is_markup = matches!(format, ReportFormat::Junit | ReportFormat::Html);
        assert!(!is_markup || !shown.contains("<script"), "{shown}");
    }
    assert_eq!(json(&report)["gates"][0]["findings"][0]["message"], HOSTILE);
}

#[test]
fn findings_are_capped_and_counted() {
    let report = report_of(vec![finding("row"); 250]);
    let gate = &json(&report)["gates"][0];
    assert_eq!((&gate["status"], &gate["finding_count"]), (&"failed".into(), &250.into()));
    assert_eq!(gate["findings"].as_array().unwrap().len(), 100);
    assert_eq!(gate["findings"][0]["ledger"], Json::Null);
    for format in FORMATS {
        assert!(report.render(format).contains("250"), "{format:?}");
    }
}

#[test]
fn a_long_value_is_cut_down_to_where_it_differs() {
    let long = |middle| format!("{0}{middle}{0}", "é".repeat(5_000));
    let finding = finding("row").column("xdr", long("right"), long("wrong"));
    let shown = finding.to_string();
    assert!(shown.contains("éright") && shown.contains("éwrong") && shown.len() < 2_000, "{shown}");
}

#[test]
fn junit_fails_exactly_when_the_run_does() {
    let passed = report_of([]);
    let mut idle = passed.clone();
    idle.gates[0].checked = 0;
    let mut asked_for = passed.clone();
    asked_for.gates.push(GateReport::new("other", "It holds.", "lines"));
    let skipped = asked_for.clone();
    asked_for.gates[1].required = true;
    let cases = [
        (passed, true),
        (skipped, true),
        (idle, false),
        (asked_for, false),
        (report_of([finding("row")]), false),
    ];
    for (report, is_ok) in cases {
        assert_eq!((report.ok(), &json(&report)["ok"]), (is_ok, &is_ok.into()));
        assert_eq!(report.render(ReportFormat::Junit).contains("<failure"), !is_ok);
    }
}
