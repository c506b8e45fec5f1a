//! The project's own tasks.

mod codegen;
mod lint;
mod shell;
mod verify;

use std::process::ExitCode;

use clap::Parser;

/// The project's own tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test against real servers, and sum up the gates and the tests
    Verify(verify::Options),
    /// Check formatting, lints and types, in Rust and in Python
    Lint,
    /// Build stand-ins for the servers' Docker images, with no registry
    Images,
    /// Generate the XDR walker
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
        Task::Images => ledgerproof_containers::testing::build_images()?,
        Task::Codegen { check } => codegen::run(check)?,
    }
    Ok(ExitCode::SUCCESS)
}
