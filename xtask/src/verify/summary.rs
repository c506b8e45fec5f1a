//! The end of a run: the sabotage matrix, one table of gates and tests, and the totals.

use std::path::Path;
use std::{fmt, fs, io};

use anyhow::Context;
use comfy_table::{Table, presets};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::tally::{Tally, Tests};
use crate::hypercore;

/// What `ledgerproof verify --format json` prints.
#[derive(Deserialize)]
struct Verdict {
    ok: bool,
    gates: Vec<Gate>,
}

#[derive(Deserialize)]
struct Gate {
    name: String,
    status: String,
    checked: serde_json::Value,
    findings: Vec<IgnoredAny>,
}

pub(super) struct Summary {
    stack: String,
    tests: Tests,
    verdict: Option<Verdict>,
    /// The gates of the HyperCore contract.
    contract: Option<Verdict>,
    sabotage: Option<String>,
    /// No filter left any test out.
    is_whole: bool,
}

impl Summary {
    /// Takes in what the tests left in `reports`.
    pub(super) fn new(
        stack: String,
        tests: Tests,
        reports: &Path,
        is_whole: bool,
    ) -> anyhow::Result<Self> {
        let read = |name: &str| match fs::read_to_string(reports.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| format!("could not read {name}")),
        };
        let verdict = read("report.json")?.map(|json| serde_json::from_str(&json)).transpose();
        let verdict = verdict.context("report.json is not a verifier's report")?;
        let contract = read(hypercore::REPORT)?.map(|json| serde_json::from_str(&json));
        let contract = contract.transpose().context(hypercore::REPORT)?;
        Ok(Self { stack, tests, verdict, contract, sabotage: read("sabotage.txt")?, is_whole })
    }

    pub(super) fn is_green(&self) -> bool {
        self.tests.total(|tally| tally.failed) == 0
            && self.other_failure().is_none()
            && self.verdicts().all(|verdict| verdict.ok)
    }

    fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.verdict.iter().chain(&self.contract)
    }

    /// A failure that no package's row would show.
    fn other_failure(&self) -> Option<&'static str> {
        if self.tests.packages.is_empty() {
            Some("no test ran")
        } else if self.tests.runner_failed && self.tests.total(|tally| tally.failed) == 0 {
            Some("the test runner failed; see its output above")
        } else if self.is_whole && (self.verdict.is_none() || self.sabotage.is_none()) {
            Some("no test left the verifier's report and the sabotage matrix")
        } else {
            None
        }
    }

    fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        table.set_header(["Check", "Result", "Passed", "Failed", "Skipped", "Notes"]);
        let mut add_note = |check: &str, result: &str, note: &str| {
            table.add_row([check, result, "", "", "", note]);
        };
        if self.verdict.is_none() {
            add_note("gates", "skipped", "no test left a report.json");
        }
        for Gate { name, status, checked, findings } in self.verdicts().flat_map(|v| &v.gates) {
            let note = format!("{checked} checked, {} findings", findings.len());
            add_note(&format!("gate {name}"), status, &note);
        }
        if let Some(failure) = self.other_failure() {
            add_note("tests", "failed", failure);
        }
        table.add_rows(self.tests.packages.iter().map(|(name, tally)| package_row(name, tally)));
        table
    }
}

fn package_row(package: &str, tally: &Tally) -> [String; 6] {
    let result = match tally {
        Tally { failed: 1.., .. } => "failed",
        Tally { passed: 0, .. } => "skipped",
        _ => "passed",
    };
    let skips = tally.skips.iter().map(|(reason, count)| format!("SKIPPED ({count}): {reason}"));
    let [passed, failed, skipped] =
        [tally.passed, tally.failed, tally.skipped()].map(|count| count.to_string());
    let notes = skips.collect::<Vec<_>>().join("\n");
    [format!("tests {package}"), result.into(), passed, failed, skipped, notes]
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(matrix) = &self.sabotage {
            writeln!(f, "\n{}", matrix.trim_end())?;
        }
        writeln!(f, "\nStack: {}\nReports: target/verify/\n\n{}\n", self.stack, self.table())?;
        let [passed, failed] = [self.tests.total(|t| t.passed), self.tests.total(|t| t.failed)];
        writeln!(
            f,
            "{passed} passed, {failed} failed, {} skipped",
            self.tests.total(Tally::skipped)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(failed: usize, runner_failed: bool, gates_ok: bool) -> Summary {
        let reports = tempfile::tempdir().unwrap();
        let gate = r#"{"name": "chain", "status": "passed", "checked": 47, "findings": []}"#;
        let report = format!(r#"{{"ok": {gates_ok}, "gates": [{gate}], "more": 1}}"#);
        fs::write(reports.path().join("report.json"), report).unwrap();
        fs::write(reports.path().join("sabotage.txt"), "the matrix\n").unwrap();
        let tally = Tally { passed: 3, failed, skips: [("no corpus".into(), 2)].into() };
        let tests = Tests { packages: [("core".into(), tally)].into(), runner_failed };
        Summary::new("local programs".into(), tests, reports.path(), true).unwrap()
    }

    #[test]
    fn a_run_ends_with_the_matrix_one_table_and_the_totals() {
        let expected = "
the matrix

Stack: local programs
Reports: target/verify/

| Check      | Result | Passed | Failed | Skipped | Notes                  |
|------------|--------|--------|--------|---------|------------------------|
| gate chain | passed |        |        |         | 47 checked, 0 findings |
| tests core | passed | 3      | 0      | 2       | SKIPPED (2): no corpus |

3 passed, 0 failed, 2 skipped
";
        assert_eq!(summary(0, false, true).to_string(), expected);
    }

    #[test]
    fn a_failed_test_runner_or_gate_or_an_empty_run_is_not_green() {
        assert!(summary(0, false, true).is_green());
        assert!(!summary(1, false, true).is_green());
        assert!(!summary(0, true, true).is_green());
        assert!(!summary(0, false, false).is_green());
        assert!(!Summary { verdict: None, ..summary(0, false, true) }.is_green());
        assert!(Summary { verdict: None, is_whole: false, ..summary(0, false, true) }.is_green());
        let contract = Some(Verdict { ok: false, gates: vec![] });
        assert!(!Summary { contract, ..summary(0, false, true) }.is_green());
        assert!(!Summary { tests: Tests::default(), ..summary(0, false, true) }.is_green());
    }
}
