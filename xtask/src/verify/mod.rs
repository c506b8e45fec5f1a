//! `cargo xtask verify`: every test, on one set of real servers, and a summary.

mod build;
mod interrupt;
mod runner;
mod stack;
mod summary;
mod tally;

use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;

use self::build::Build;
use self::interrupt::Interrupt;
use self::runner::Runner;
use self::stack::{RunningStack, StackChoice};
use self::summary::Summary;
use crate::{hypercore, shell};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where the servers come from
    #[arg(long, value_enum, default_value_t = StackChoice::Auto)]
    stack: StackChoice,
    /// Passed to cargo-nextest, or to `cargo test` where that is not installed
    #[arg(last = true)]
    filters: Vec<String>,
}

pub(crate) fn run(Options { stack, filters }: &Options) -> anyhow::Result<ExitCode> {
    let reports = shell::target("verify");
    empty(&reports).with_context(|| format!("could not empty {}", reports.display()))?;
    let build = Build::run(filters)?;
    if let Some(tool) = build.hypercore_tool() {
        hypercore::run_gates(tool, &reports)?;
    }

    let stack = RunningStack::start(build.test_stack()?, *stack)?;
    let description = stack.description().to_owned();
    eprintln!("Stack: {description}");
    let interrupt = Interrupt::catch()?;
    let runner = Runner { build: &build, stack: &stack, interrupt: &interrupt, reports: &reports };
    let tests = runner.run(filters);
    let stopped = stack.stop();
    if let Some(status) = interrupt.exit_code() {
        return stopped.map(|()| status);
    }

    let summary = Summary::new(description, tests?, &reports, filters.is_empty())?;
    print!("{summary}");
    stopped?;
    Ok(if summary.is_green() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn empty(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)
}
