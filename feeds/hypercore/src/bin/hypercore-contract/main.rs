//! Derives the schemas from the `.proto` files, and runs the contract's three gates.
//! `cargo xtask codegen` and `cargo xtask verify` call it.

mod compile;
mod emit;
mod gates;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use ledgerproof_report::{Report, ReportFormat};

use self::compile::Contract;

#[derive(Parser)]
struct Arguments {
    /// The contract's folder
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/contract"))]
    folder: PathBuf,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Write the Arrow schemas and the JSON Schemas
    Generate,
    /// Run the drift, breaking and conformance gates, and write nothing
    Check {
        #[arg(long, default_value = "text")]
        format: ReportFormat,
    },
    /// Record the contract as the released one, which later changes must not break
    Release,
}

fn main() -> ExitCode {
    run(&Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(Arguments { folder, task }: &Arguments) -> Result<ExitCode> {
    let contract = Contract::compile(&folder.join("proto"))?;
    match task {
        Task::Generate => {
            for (name, json) in emit::files(&contract) {
                write(&folder.join(name), &json)?;
            }
        }
        Task::Check { format } => {
            let gates = vec![
                gates::drift(&contract, folder),
                gates::breaking(&contract, folder)?,
                gates::conformance(&folder.join("samples"))?,
            ];
            let report = Report::new(format!("HyperCore contract {}", contract.version), gates);
            print!("{}", report.render(*format));
            return Ok(if report.ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Task::Release => {
            let path = folder.join(gates::RELEASED);
            if path.exists() {
                let report = Report::new("the release", vec![gates::breaking(&contract, folder)?]);
                ensure!(report.ok(), "{}", report.render(ReportFormat::Text));
            }
            write(&path, &serde_json::to_value(gates::Release::of(&contract))?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write(path: &Path, json: &serde_json::Value) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all);
    written
        .and_then(|()| fs::write(path, emit::layout(json, "") + "\n"))
        .with_context(|| format!("writing {}", path.display()))
}
