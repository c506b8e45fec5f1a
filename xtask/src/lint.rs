//! `cargo xtask lint`: formatting, lints, types and packaging.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::hypercore::FEATURE;
use crate::shell::{self, cargo, command};

const REQUIREMENTS: &str = "ci/lint-requirements.txt";

/// The fuzz targets are a workspace of their own.
const FUZZ: &str = "--manifest-path=fuzz/Cargo.toml";
/// So is the program that tests `/rpc` with Stellar's client.
const RPC_CLIENT: &str = "--manifest-path=ci/rpc-client/Cargo.toml";

/// Runs every check, the quick ones first, and fails at the end if any did.
pub(crate) fn run() -> anyhow::Result<()> {
    let tools = python_tools().context("could not install ruff and mypy")?;
    let checks = [
        ("rustfmt", cargo(&["fmt", "--all", "--check"])),
        ("rustfmt of fuzz", cargo(&["fmt", FUZZ, "--check"])),
        ("rustfmt of the RPC client", cargo(&["fmt", RPC_CLIENT, "--check"])),
        ("rustfmt of the gates", gates_format()?),
        ("ruff check", command(tools.join("ruff"), &["check"])),
        ("ruff format", command(tools.join("ruff"), &["format", "--diff"])),
        ("mypy", command(tools.join("python"), &["-m", "mypy"])),
        (
            "packaging",
            cargo(&["package", "--quiet", "--workspace", "--no-verify", "--allow-dirty"]),
        ),
        (
            "clippy",
            cargo(&["clippy", "--workspace", FEATURE, "--all-targets", "--", "-D", "warnings"]),
        ),
        ("clippy of fuzz", fuzz_clippy()?),
    ];
    let mut failed = Vec::new();
    for (name, mut check) in checks {
        eprintln!("== {name}");
        if let Err(error) = shell::run(&mut check) {
            eprintln!("{error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// `cargo fmt` does not find the modules that a macro declares.
fn gates_format() -> anyhow::Result<Command> {
    let mut rustfmt = command("rustfmt", &["--edition=2024", "--check"]);
    for entry in fs::read_dir(shell::root().join("verify/src/gates"))? {
        let path = entry?.path();
        rustfmt.arg(if path.is_dir() { path.join("mod.rs") } else { path });
    }
    Ok(rustfmt)
}

/// Clippy for the fuzz targets, with the product's dependency versions and target folder.
fn fuzz_clippy() -> anyhow::Result<Command> {
    fs::copy(shell::root().join("Cargo.lock"), shell::root().join("fuzz/Cargo.lock"))?;
    let mut clippy = cargo(&["clippy", FUZZ, "--all-features", "--", "-D", "warnings"]);
    clippy.env("CARGO_TARGET_DIR", shell::target(""));
    Ok(clippy)
}

/// The folder of the pinned tools' programs, installed if they are absent or the pins have changed.
fn python_tools() -> anyhow::Result<PathBuf> {
    let venv = shell::target("lint-venv");
    let programs = venv.join("bin");
    let installed = venv.join("installed.txt");
    let wanted = fs::read(shell::root().join(REQUIREMENTS))?;
    let python = programs.join("python");
    if !python.exists() || fs::read(&installed).ok().as_ref() != Some(&wanted) {
        shell::run(command("python3", &["-m", "venv", "--clear"]).arg(&venv))?;
        shell::run(&mut command(python, &["-m", "pip", "install", "--quiet", "-r", REQUIREMENTS]))?;
        fs::write(installed, wanted)?;
    }
    Ok(programs)
}
