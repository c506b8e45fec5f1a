//! `cargo xtask bench`: builds the binary and its benchmark for release, and runs the benchmark.

use std::ffi::OsString;

use crate::shell::{self, cargo};

pub(crate) fn run(arguments: &[OsString]) -> anyhow::Result<()> {
    let packages = ["--package", "ledgerproof", "--package", "ledgerproof-bench"];
    shell::run(cargo(&["build", "--release"]).args(packages))?;
    // `cargo run` would build again, with the features that one package alone asks for.
    shell::run(shell::command(shell::target("release/ledgerproof-bench"), &[]).args(arguments))
}
