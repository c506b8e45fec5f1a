//! The HyperCore contract's tool. It is that crate's own binary, which keeps Arrow out of xtask.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::shell::{self, cargo, command};

/// The cargo flag that builds the feed into `ledgerproof`.
pub(crate) const FEATURE: &str = "--features=ledgerproof/hypercore";
pub(crate) const TOOL: &str = "hypercore-contract";
/// The report of the contract's gates, among a run's reports.
pub(crate) const REPORT: &str = "hypercore.json";

/// Writes the schemas, or with `check` only runs the gates.
pub(crate) fn codegen(check: bool) -> anyhow::Result<()> {
    let mut run = cargo(&["run", "--package", "ledgerproof-hypercore", "--bin", TOOL, "--"]);
    shell::run(run.arg(if check { "check" } else { "generate" }))
}

/// Runs the drift, breaking and conformance gates. One that fails is in the report, and no error.
pub(crate) fn run_gates(tool: &Path, reports: &Path) -> anyhow::Result<()> {
    let mut check = command(tool, &["check", "--format", "json"]);
    let status = check.stdout(File::create(reports.join(REPORT))?).status().context(TOOL)?;
    ensure!(matches!(status.code(), Some(0 | 1)), "{TOOL} could not run its gates ({status})");
    Ok(())
}
