//! Checks of files against the contract, and of the warehouse against the files.

mod conformance;
mod digests;
mod losses;
mod verify;

use std::path::Path;

use ledgerproof_report::{Fault, Finding, Storage};

pub(crate) use self::losses::PresentFiles;
use crate::{
    Error,
    files::NodeFile,
    normalise::{Jump, JumpKind},
};

fn of_file(file: &NodeFile, fault: Fault, message: impl Into<String>) -> Finding {
    Finding::new(Storage::File, file.path.to_string_lossy(), fault, message)
}

fn unreadable(path: &Path, error: &Error) -> Finding {
    Finding::new(Storage::File, path.to_string_lossy(), Fault::Unreadable, error.to_string())
        .mended_by("restore the file")
}

fn jumped(file: &NodeFile, jump: Jump) -> Finding {
    let fault = if jump.kind == JumpKind::Hole { Fault::Missing } else { Fault::Phantom };
    of_file(file, fault, jump.to_string()).in_row(format!("line {}", jump.line))
}
