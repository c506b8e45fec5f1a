use std::io;
use std::path::{Path, PathBuf};

use crate::Service;

/// Why a stack could not be installed, started, stopped or inspected.
#[derive(Debug, thiserror::Error)]
pub enum StackError {
    /// A file or a program could not be used.
    #[error("could not {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// There is no Python to install the programs with.
    #[error("installing the local stack needs Python 3.9 or later, and `python3` did not run")]
    NoPython(#[source] io::Error),
    /// There is no folder to install the programs in.
    #[error("the local stack has no place for its programs: set HOME or LEDGERPROOF_PROGRAMS")]
    NoProgramsFolder,
    /// The installer failed, and has said why on standard error.
    #[error("could not install the local stack in {}; the next run starts afresh", .0.display())]
    Install(PathBuf),
    /// Postgres has data, but the password to it is gone.
    #[error("{} is missing, and the data beside it cannot be opened without it", .0.display())]
    CredentialsLost(PathBuf),
    /// A server ended, or was not ready in time.
    #[error("{service} did not start; {} ends with:\n{tail}", log.display())]
    Start { service: Service, log: PathBuf, tail: String },
    /// A server is running, and could not be stopped from here.
    #[error("{service} did not stop: {reason}")]
    Stop { service: Service, reason: String },
    /// The stand-in images could not be built; the builder has said why on standard error.
    #[error("could not build the stand-in images")]
    Images,
    /// The Docker engine, or a container on it, failed.
    #[error("could not run the servers in Docker")]
    Docker(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Says which path an I/O error is about.
pub(crate) trait PathContext<T> {
    fn with_path(self, action: &'static str, path: &Path) -> Result<T, StackError>;
}

impl<T, E: Into<io::Error>> PathContext<T> for Result<T, E> {
    fn with_path(self, action: &'static str, path: &Path) -> Result<T, StackError> {
        self.map_err(|error| StackError::Io { action, path: path.to_owned(), source: error.into() })
    }
}
