//! The `ledgerproof` command.

mod api;
mod backup;
mod commands;
mod config;
mod context;
mod exit;
mod ledgers;
mod ops;
mod output;
mod progress;
mod status;
mod tables;

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;

use self::{commands::Command, config::Flags, context::Context, exit::Exit};

/// Decoding makes many small allocations, on which the system's allocator spends a third of `verify`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Stellar indexer that proves its own data.
#[derive(Parser)]
#[command(name = "ledgerproof", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  ledgerproof demo
  ledgerproof ingest pubnet --last 100
  ledgerproof verify pubnet

Exit status: 0 done; 1 data failed a check or is missing; 2 wrong usage, configuration or file
type; 3 a service is unreachable.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    let Cli { command, flags } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::report_usage(&error).into(),
    };
    output::start_logging(flags.log_format);
    let context = Context::new(flags).map_err(|error| Exit::Usage.because(error));
    let exit = context.and_then(|context| run(command, context));
    exit.unwrap_or_else(|error| exit::report(&error)).into()
}

/// Every thread gets the stack that the deepest XDR needs, this one's work included.
fn run(command: Command, context: Context) -> Result<Exit> {
    let stack = context.limits().stack_bytes();
    let work = move || {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.enable_all().thread_stack_size(stack).build()?;
        let exit = runtime.block_on(command.run(&context));
        // Its drop would wait for blocked work, and the process is about to end.
        std::mem::forget(runtime);
        exit
    };
    let thread = std::thread::Builder::new().stack_size(stack).spawn(work);
    let thread = thread.context("cannot get the stack that max-xdr-depth needs");
    let thread = thread.map_err(|error| Exit::Usage.because(error))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
