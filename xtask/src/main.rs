//! The project's own tasks.

mod bench;
mod codegen;
mod hypercore;
mod lint;
mod shell;
mod simulate;
mod verify;

use std::process::ExitCode;

use clap::Parser;

/// The project's own tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test against real servers, and sum up the gates and the tests
    Verify(verify::Options),
    /// Check formatting, lints and types, in Rust and in Python, and that the crates package
    Lint,
    /// Run the pipeline on simulated stores and time, with faults drawn from seeds
    Simulate(simulate::Options),
    /// Build stand-ins for the servers' Docker images, with no registry
    Images,
    /// Measure the indexer against its targets, or else api, mirror, state, hypercore or hypercore-day
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    /// Generate the XDR walker and the HyperCore schemas
    Codegen {
        /// Fail if the committed code differs, and write nothing
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    run(Task::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> anyhow::Result<ExitCode> {
    match task {
        Task::Verify(options) => return verify::run(&options),
        Task::Lint => lint::run()?,
        Task::Simulate(options) => simulate::run(&options)?,
        Task::Images => ledgerproof_containers::testing::build_images()?,
        Task::Bench { arguments } => bench::run(&arguments)?,
        Task::Codegen { check } => codegen::run(check).and_then(|()| hypercore::codegen(check))?,
    }
    Ok(ExitCode::SUCCESS)
}
