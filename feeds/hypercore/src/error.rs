//! What can go wrong, by who can mend it.

use std::{
    error::Error as StdError,
    io, iter,
    path::{Path, PathBuf},
};

pub(crate) type Cause = Box<dyn StdError + Send + Sync>;
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A wrong path, URL or kind of file.
    #[error("{0}")]
    Usage(String),
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "{} starts as the ingested {source_file} did, but its first {bytes} bytes are no longer \
         the same: restore it, or take it out of the folder",
        path.display()
    )]
    Changed { path: PathBuf, source_file: String, bytes: u64 },
    #[error("{service} is unreachable: {why}")]
    Unreachable { service: String, why: String },
    /// The tables or their catalog cannot be read or written.
    #[error("the warehouse failed: {0}")]
    Warehouse(String),
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

impl Error {
    pub(crate) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Unreadable { path: path.to_owned(), cause }
    }

    pub(crate) fn warehouse(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        // Storage errors come back wrapped by Iceberg and Parquet.
        match chain(&*cause).find_map(|it| it.downcast_ref()) {
            Some(Self::Unreachable { service, why }) => {
                Self::Unreachable { service: service.clone(), why: why.clone() }
            }
            _ => Self::Warehouse(cause.to_string()),
        }
    }

    /// Whether it concerns one file, so that the others can go on.
    pub(crate) fn affects_one_file(&self) -> bool {
        matches!(self, Self::Unreadable { .. } | Self::Changed { .. })
    }

    /// Whether the system failed to read a file, rather than its content being at fault.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if cause.raw_os_error().is_some())
    }
}

impl From<iceberg::Error> for Error {
    fn from(cause: iceberg::Error) -> Self {
        Self::warehouse(cause)
    }
}

pub(crate) fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}
