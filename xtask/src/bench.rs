//! `cargo xtask bench`: builds the binary and a benchmark for release, and runs the benchmark.

use std::ffi::OsString;

use crate::shell::{self, cargo};

/// A first argument that names one of these runs it instead of the indexer's benchmark.
const OTHERS: &[&str] = &[
    "api",
    "index",
    "mirror",
    "prices",
    "rpc",
    "source",
    "state",
    "statement",
    "hypercore",
    "hypercore-day",
];

pub(crate) fn run(arguments: &[OsString]) -> anyhow::Result<()> {
    let named = OTHERS.iter().find(|name| arguments.first().is_some_and(|first| first == **name));
    let (program, arguments) = match named {
        Some(name) => (format!("bench-{name}"), &arguments[1..]),
        None => ("ledgerproof-bench".to_owned(), arguments),
    };
    let mut build = cargo(&["build", "--release", "--bin", "ledgerproof", "--bin", &program]);
    build.args(["--package", "ledgerproof", "--package", "ledgerproof-bench"]);
    if named.is_none() {
        // Two of its rows are theirs.
        build.args(["--bin", "bench-api", "--bin", "bench-index"]);
    }
    if !program.contains("hypercore") {
        build.arg("--no-default-features");
    }
    shell::run(&mut build)?;
    // `cargo run` would build again, with the features that one package alone asks for.
    shell::run(shell::command(shell::target("release").join(program), &[]).args(arguments))
}
