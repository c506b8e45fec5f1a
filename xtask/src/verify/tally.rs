//! Counts the tests' results by package. A test that printed `SKIPPED: …` has not passed.

use std::collections::BTreeMap;

use anyhow::Context;
use quick_junit::{Report, TestCaseStatus};

const SKIPPED: &str = "SKIPPED:";
const IGNORED: &str = "marked #[ignore]";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) passed: usize,
    pub(super) failed: usize,
    /// How many were skipped for each reason.
    pub(super) skips: BTreeMap<String, usize>,
}

impl Tally {
    pub(super) fn skipped(&self) -> usize {
        self.skips.values().sum()
    }

    fn skip(&mut self, reason: &str, count: usize) {
        if count > 0 {
            *self.skips.entry(reason.to_owned()).or_default() += count;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Tests {
    pub(super) packages: BTreeMap<String, Tally>,
    /// A runner can fail with no test to show for it, as when a test binary crashes.
    pub(super) runner_failed: bool,
}

impl Tests {
    pub(super) fn total(&self, count: impl Fn(&Tally) -> usize) -> usize {
        self.packages.values().map(count).sum()
    }

    /// Adds nextest's report, in which a suite is named `package` or `package::binary`.
    pub(super) fn add_junit(&mut self, xml: &str) -> anyhow::Result<()> {
        let report = Report::deserialize_from_str(xml).context("could not read junit.xml")?;
        for suite in report.test_suites {
            let tally = self.of(suite.name.split("::").next().unwrap_or_default());
            for case in suite.test_cases {
                let output = case.system_err.iter().chain(&case.system_out);
                match (&case.status, output.flat_map(|text| text.lines()).find_map(skip_reason)) {
                    (TestCaseStatus::NonSuccess { .. }, _) => tally.failed += 1,
                    (TestCaseStatus::Skipped { .. }, _) => tally.skip(IGNORED, 1),
                    (TestCaseStatus::Success { .. }, Some(reason)) => tally.skip(reason, 1),
                    (TestCaseStatus::Success { .. }, None) => tally.passed += 1,
                }
            }
        }
        Ok(())
    }

    /// Adds the output of `cargo test -- --show-output`.
    pub(super) fn add_libtest<'a>(
        &mut self,
        lines: impl Iterator<Item = &'a str>,
        package_of: impl Fn(&str) -> Option<&'a str>,
    ) {
        let mut package = String::new();
        let mut in_successes = false;
        let mut may_skip = false;
        let mut reasons = Vec::new();
        for line in lines {
            if let Some(binary) = line.strip_prefix("     Running ") {
                let binary = binary.trim_end_matches(')').rsplit('/').next().unwrap_or(binary);
                package_of(binary).unwrap_or(binary).clone_into(&mut package);
            } else if let Some(library) = line.strip_prefix("   Doc-tests ") {
                package = library.replace('_', "-");
            } else if line == "successes:" || line == "failures:" {
                (in_successes, may_skip) = (line == "successes:", false);
            } else if line.starts_with("---- ") && line.ends_with(" stdout ----") {
                may_skip = in_successes;
            } else if may_skip && let Some(reason) = skip_reason(line) {
                reasons.push(reason);
                may_skip = false;
            } else if let Some(result) = line.strip_prefix("test result: ") {
                let tally = self.of(&package);
                tally.passed += count_of("passed", result).saturating_sub(reasons.len());
                tally.failed += count_of("failed", result);
                tally.skip(IGNORED, count_of("ignored", result));
                reasons.drain(..).for_each(|reason| tally.skip(reason, 1));
            }
        }
        self.packages.retain(|_, tally| *tally != Tally::default());
    }

    fn of(&mut self, package: &str) -> &mut Tally {
        self.packages.entry(package.to_owned()).or_default()
    }
}

fn skip_reason(line: &str) -> Option<&str> {
    line.strip_prefix(SKIPPED).map(str::trim)
}

/// Reads one count out of `ok. 3 passed; 0 failed; …`.
fn count_of(what: &str, result: &str) -> usize {
    let part = result.split(';').find_map(|part| part.strip_suffix(what));
    part.and_then(|part| part.split_whitespace().last()?.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both runners' samples hold the same five tests.
    fn check(tests: &Tests) {
        let skips = [("no corpus".to_owned(), 1), (IGNORED.to_owned(), 1)].into();
        let expected = [("a-b".to_owned(), Tally { passed: 2, failed: 1, skips })];
        assert_eq!(tests.packages, expected.into());
    }

    #[test]
    fn junit_tells_skips_from_passes_and_failures() {
        let xml = r#"<testsuites name="run" tests="5" failures="1" errors="0">
<testsuite name="a-b" tests="1" disabled="0" errors="0" failures="0"><testcase name="unit"/></testsuite>
<testsuite name="a-b::it" tests="4" disabled="1" errors="0" failures="1">
<testcase name="passes"><system-err>not SKIPPED: at all</system-err></testcase>
<testcase name="skips"><system-err>SKIPPED: no corpus
SKIPPED: no corpus</system-err></testcase>
<testcase name="fails"><failure type="panic"/><system-err>SKIPPED: no corpus</system-err></testcase>
<testcase name="ignored"><skipped/></testcase>
</testsuite></testsuites>"#;
        let mut tests = Tests::default();
        tests.add_junit(xml).unwrap();
        check(&tests);
    }

    #[test]
    fn plain_output_tells_skips_from_passes_and_failures() {
        let output = "     Running tests/it/main.rs (target/debug/deps/it-1f)
successes:
---- passes stdout ----
not SKIPPED: at all
---- skips stdout ----
SKIPPED: no corpus
SKIPPED: no corpus
failures:
---- fails stdout ----
SKIPPED: no corpus
test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 9 filtered out; finished in 0.1s
   Doc-tests a_b
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.1s
   Doc-tests empty
test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.1s";
        let mut tests = Tests::default();
        tests.add_libtest(output.lines(), |binary| (binary == "it-1f").then_some("a-b"));
        check(&tests);
    }
}
