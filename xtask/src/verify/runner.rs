//! Runs the tests with cargo-nextest, or with `cargo test` where that is not installed.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, thread};

use anyhow::{Context, anyhow};

use super::build::Build;
use super::interrupt::Interrupt;
use super::stack::RunningStack;
use super::tally::Tests;
use crate::shell::{self, cargo};

pub(super) struct Runner<'a> {
    pub(super) build: &'a Build,
    pub(super) stack: &'a RunningStack,
    pub(super) interrupt: &'a Interrupt,
    pub(super) reports: &'a Path,
}

impl Runner<'_> {
    pub(super) fn run(&self, filters: &[String]) -> anyhow::Result<Tests> {
        let mut tests = Tests::default();
        if shell::succeeds_quietly(&mut cargo(&["nextest", "--version"])) {
            self.nextest(filters, &mut tests)?;
            // nextest cannot run the examples in doc comments.
            if filters.is_empty() {
                self.cargo_test(&["--doc".into()], &mut tests)?;
            }
        } else {
            eprintln!("cargo-nextest is not installed: using `cargo test`, which leaves no JUnit");
            self.cargo_test(filters, &mut tests)?;
        }
        Ok(tests)
    }

    fn nextest(&self, filters: &[String], tests: &mut Tests) -> anyhow::Result<()> {
        let written = shell::target("nextest/verify/junit.xml");
        if written.exists() {
            fs::remove_file(&written)?;
        }
        let mut command = self.command(&["nextest", "run", "--profile", "verify"], filters);
        let status = self.interrupt.wait_for(command.spawn()?)?;
        let junit = fs::read_to_string(written)
            .with_context(|| format!("cargo-nextest left no report ({status})"))?;
        fs::write(self.reports.join("junit.xml"), &junit)?;
        tests.runner_failed |= !status.success();
        tests.add_junit(&junit)
    }

    fn cargo_test(&self, filters: &[String], tests: &mut Tests) -> anyhow::Result<()> {
        // One pipe for both streams keeps each binary's name ahead of its results.
        let (reader, writer) = io::pipe()?;
        let child = self
            .command(&["test", "--no-fail-fast", "--color=never"], filters)
            .args(["--", "--show-output"])
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let echo = thread::spawn(|| {
            let lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
            lines.inspect(|line| eprintln!("{line}")).collect::<Vec<_>>()
        });
        tests.runner_failed |= !self.interrupt.wait_for(child)?.success();
        let lines = echo.join().map_err(|_| anyhow!("could not read the tests' output"))?;
        tests.add_libtest(lines.iter().map(String::as_str), |binary| self.build.package_of(binary));
        Ok(())
    }

    fn command(&self, arguments: &[&str], filters: &[String]) -> Command {
        let mut command = cargo(arguments);
        command.args(self.build.selection).args(filters).stdin(Stdio::null());
        command.envs(self.stack.variables());
        command.env("LEDGERPROOF_REPORTS", self.reports).env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }
}
