//! Data goes to standard output, and logs to standard error. Text from the chain stays text.

mod log;
mod rows;

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use clap::ValueEnum;
use ledgerproof_core::text::{printable, printable_json};
use serde::Serialize;

pub(crate) use self::{
    log::{LogFormat, error, start_logging},
    rows::{RowFormat, RowPrinter, table},
};

/// For a command with one result.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Prints a command's result. A reader that has gone away does not change the exit status.
pub(crate) fn print(text: impl Display) -> Result<()> {
    let lines: String = text.to_string().lines().map(|line| printable(line) + "\n").collect();
    match io::stdout().lock().write_all(lines.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// Appends one line of JSON.
pub(crate) fn json_line(value: &impl Serialize, out: &mut String) -> Result<()> {
    let json = serde_json::to_string(value)?;
    if json.bytes().all(|byte| byte < 0x7f) {
        out.push_str(&json);
    } else {
        out.push_str(&printable_json(&json));
    }
    out.push('\n');
    Ok(())
}

/// `1 ledger`, `1,204 ledgers`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
