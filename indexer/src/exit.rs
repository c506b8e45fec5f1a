//! The exit status, and which one an error means.

use std::{
    fmt,
    io::{self, Write},
    net::AddrParseError,
    num::{IntErrorKind, ParseIntError},
    process::ExitCode,
};

use ledgerproof_containers::StackError;
use ledgerproof_core::{ParseError, project::SourceError};
use ledgerproof_fixtures::FixtureError;
use ledgerproof_ingest::{
    Error,
    archive::ArchiveError,
    bucket::{BucketError, LocationError},
    state::StateError,
};
use ledgerproof_services::{StoreError, describe};
use ledgerproof_verify::VerifyError;

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    /// Data failed a check or is missing, or the command failed for a reason not listed here.
    Failed = 1,
    /// Wrong usage, configuration or file type.
    Usage = 2,
    /// A service is unreachable or busy. The same command may succeed later.
    Unreachable = 3,
}

impl Exit {
    pub(crate) fn unless_failed(is_ok: bool) -> Self {
        if is_ok { Self::Done } else { Self::Failed }
    }

    /// An error that ends the command with this status.
    pub(crate) fn because(self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        Classified { exit: self, error: error.into() }.into()
    }
}

/// An error in the arguments or the settings.
pub(crate) fn usage(message: impl fmt::Display) -> anyhow::Error {
    Exit::Usage.because(anyhow::anyhow!("{message}"))
}

/// As `anyhow::bail!`, with a [`usage`] error.
macro_rules! bail_usage {
    ($($message:tt)+) => { return Err($crate::exit::usage(format_args!($($message)+))) };
}

/// As `anyhow::ensure!`, with a [`usage`] error.
macro_rules! ensure_usage {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::exit::bail_usage!($($message)+);
        }
    };
}

pub(crate) use {bail_usage, ensure_usage};

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
struct Classified {
    exit: Exit,
    error: anyhow::Error,
}

impl fmt::Display for Classified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self.error.as_ref()))
    }
}

impl std::error::Error for Classified {}

/// Prints an error and gives its status. Only an error that is known to be one of usage has that
/// status, because a supervisor does not restart a command after it.
pub(crate) fn report(error: &anyhow::Error) -> Exit {
    output::error(&describe(error.as_ref()));
    error.chain().find_map(of_cause).unwrap_or(Exit::Failed)
}

/// Prints help, or what is wrong with the arguments without any URL's credentials.
pub(crate) fn report_usage(error: &clap::Error) -> Exit {
    let original = error.to_string();
    let message = in_plain_words(error).unwrap_or_else(|| original.clone());
    let credentials =
        message.split("://").skip(1).filter_map(|rest| rest.split('\'').next()?.rsplit_once('@'));
    let hidden =
        credentials.fold(message.clone(), |shown, (it, _)| shown.replace(&format!("{it}@"), "…@"));
    let queries =
        message.split("://").skip(1).filter_map(|rest| rest.split('\'').next()?.split_once('?'));
    let hidden = queries.fold(hidden, |shown, (_, it)| shown.replace(&format!("?{it}'"), "?…'"));
    if error.use_stderr() && hidden != original {
        _ = io::stderr().write_all(hidden.as_bytes());
    } else {
        _ = error.print();
    }
    if error.use_stderr() { Exit::Usage } else { Exit::Done }
}

/// The standard library's parsers say what they met, and not what they take.
fn in_plain_words(error: &clap::Error) -> Option<String> {
    let cause = std::error::Error::source(error)?;
    let expected = match cause.downcast_ref().map(ParseIntError::kind) {
        Some(IntErrorKind::InvalidDigit) => "expected a whole number, with no unit or separator",
        _ if cause.is::<AddrParseError>() => {
            "expected an IP address and a port, as in 127.0.0.1:8080"
        }
        _ => return None,
    };
    Some(error.to_string().replace(&cause.to_string(), expected))
}

fn of_cause(cause: &(dyn std::error::Error + 'static)) -> Option<Exit> {
    (cause.downcast_ref().map(|it: &Classified| it.exit))
        .or_else(|| cause.downcast_ref().map(of_verify))
        .or_else(|| cause.downcast_ref().map(of_ingest))
        .or_else(|| cause.downcast_ref().map(of_store))
        .or_else(|| cause.downcast_ref().map(of_state))
        .or_else(|| cause.downcast_ref().map(of_archive))
        .or_else(|| cause.downcast_ref().map(of_bucket))
        .or_else(|| cause.downcast_ref().map(of_io))
        .or_else(|| cause.downcast_ref().map(of_fixture))
        .or_else(|| cause.downcast_ref().map(|_: &StackError| Exit::Unreachable))
        .or_else(|| is_from_parsing(cause).then_some(Exit::Usage))
}

/// A feed's command classifies the errors of its work. Any other is from parsing its settings.
fn is_from_parsing(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<ParseError>()
        || cause.is::<LocationError>()
        || cause.is::<SourceError>()
        || cause.is::<ledgerproof_exchanges::Error>()
        || cause.is::<ledgerproof_mirror::Error>()
}

/// Files and addresses are named by the user.
fn of_io(error: &io::Error) -> Exit {
    use io::ErrorKind as Kind;
    match error.kind() {
        Kind::AddrInUse
        | Kind::AddrNotAvailable
        | Kind::AlreadyExists
        | Kind::FileTooLarge
        | Kind::InvalidData
        | Kind::InvalidFilename
        | Kind::InvalidInput
        | Kind::IsADirectory
        | Kind::NotADirectory
        | Kind::NotFound
        | Kind::PermissionDenied
        | Kind::ReadOnlyFilesystem => Exit::Usage,
        Kind::ConnectionRefused | Kind::ConnectionReset | Kind::TimedOut => Exit::Unreachable,
        _ => Exit::Failed,
    }
}

fn of_fixture(error: &FixtureError) -> Exit {
    match error {
        FixtureError::Io { source, .. } => of_io(source),
        _ => Exit::Usage,
    }
}

fn of_verify(error: &VerifyError) -> Exit {
    match error {
        VerifyError::Ingest(error) => of_ingest(error),
        VerifyError::UntrustedBucket { .. } | VerifyError::UnconfirmedBucket(_) => Exit::Failed,
        VerifyError::NoLake => Exit::Usage,
    }
}

fn of_ingest(error: &Error) -> Exit {
    match error {
        // The store took the connection and the schema, so the settings are not the likely cause.
        Error::Store(StoreError::Refused { .. })
        | Error::Contradiction { .. }
        | Error::OtherHistory { .. }
        | Error::AgainstAnchor(_)
        | Error::DamagedLake(_)
        | Error::PoorerExport(_)
        | Error::UnreadableXdr(_)
        | Error::Worker(_) => Exit::Failed,
        Error::Store(error) => of_store(error),
        Error::Bucket(error) => of_bucket(error),
        Error::Archive(error) => of_archive(error),
        Error::State(error) => of_state(error),
        Error::Source(_)
        | Error::WrongNetwork { .. }
        | Error::NotSignedFor { .. }
        | Error::UnknownNetwork { .. }
        | Error::Disabled(_)
        | Error::Narrowed { .. }
        | Error::AlreadyAdmitted { .. } => Exit::Usage,
    }
}

fn of_store(error: &StoreError) -> Exit {
    match error {
        StoreError::Unreachable { .. } | StoreError::Busy { .. } => Exit::Unreachable,
        StoreError::Damaged { .. } => Exit::Failed,
        StoreError::Refused { .. } | StoreError::Unusable { .. } => Exit::Usage,
    }
}

fn of_state(error: &StateError) -> Exit {
    match error {
        StateError::Archive(error) => of_archive(error),
        StateError::Spool(error) => of_io(error),
        StateError::Undecodable(_) | StateError::OtherChain(_) => Exit::Failed,
        StateError::UnknownChain(_) | StateError::OutdatedValues(_) => Exit::Usage,
        StateError::OtherLoad => Exit::Unreachable,
    }
}

fn of_archive(error: &ArchiveError) -> Exit {
    match error {
        ArchiveError::Access(error) => of_bucket(error),
        ArchiveError::Cache { cause, .. } => of_io(cause),
        ArchiveError::Missing { .. }
        | ArchiveError::Damaged { .. }
        | ArchiveError::NotAnchored { .. }
        | ArchiveError::AgainstVotes { .. }
        | ArchiveError::Worker(_) => Exit::Failed,
        ArchiveError::Inaccessible { .. }
        | ArchiveError::Unusable { .. }
        | ArchiveError::Validators { .. }
        | ArchiveError::OtherNetwork(_)
        | ArchiveError::NoneGiven => Exit::Usage,
    }
}

fn of_bucket(error: &BucketError) -> Exit {
    match error {
        BucketError::Unreachable { .. } => Exit::Unreachable,
        BucketError::Damaged(_) => Exit::Failed,
        BucketError::NotFound { .. } | BucketError::Denied { .. } | BucketError::Usage { .. } => {
            Exit::Usage
        }
    }
}
