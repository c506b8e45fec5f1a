//! Data goes to standard output, and logs to standard error. Text from the chain stays text.

mod log;
mod rows;

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use anyhow::Result;
use clap::ValueEnum;
use ledgerproof_core::text::{printable, printable_json};
use serde::Serialize;

pub(crate) use self::{
    log::{LogFormat, error, start_logging},
    rows::{RowFormat, RowPrinter, escape_csv_formula, table},
};

/// For a command with one result.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Standard output's reader has gone away, as `head` does. A command that streams stops at this,
/// and exits with the status of what it had read.
#[derive(Debug)]
pub(crate) struct Closed;

impl Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for Closed {}

/// Writes text that is already safe to show. Fails with [`Closed`] if nobody reads it.
pub(crate) fn write(text: &str) -> Result<()> {
    io::stdout().lock().write_all(text.as_bytes()).map_err(write_error)
}

fn write_error(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { Closed.into() } else { error.into() }
}

/// For output whose loss does not change the exit status.
pub(crate) fn ignore_closed(written: Result<()>) -> Result<()> {
    written.or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}

/// Prints a command's result.
pub(crate) fn print(text: impl Display) -> Result<()> {
    let lines: String = text.to_string().lines().map(|line| printable(line) + "\n").collect();
    ignore_closed(write(&lines))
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
