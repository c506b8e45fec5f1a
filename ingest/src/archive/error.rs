use std::{fmt, io, path::PathBuf};

use ledgerproof_core::{
    LedgerSeq,
    consensus::{OtherNetwork, VoteError},
    text::printable,
};
use ledgerproof_services::Transient;
use tokio::task::JoinError;

use crate::bucket::BucketError;

pub(super) type Result<T> = std::result::Result<T, ArchiveError>;

/// Why a history archive did not give what was asked for.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the history archive {archive} has no {file}")]
    Missing { archive: String, file: String },
    /// The file may merely be missing, but the likely cause is a wrong address.
    #[error("cannot use {archive} as a history archive: {file}: {why}")]
    Inaccessible { archive: String, file: String, why: &'static str },
    #[error("cannot use {archive} as a history archive: {problem}")]
    Unusable { archive: String, problem: String },
    #[error("{file} of the history archive {archive} is refused: {why}")]
    Damaged { archive: String, file: String, why: String },
    #[error(transparent)]
    Access(#[from] BucketError),
    /// Votes are optional, so this says nothing against the ledger.
    #[error("ledger {ledger} is not anchored by {archive}: {why}")]
    NotAnchored { archive: String, ledger: LedgerSeq, why: String, has_votes: bool },
    #[error("the history archive {archive} contradicts the validators: {why}")]
    AgainstVotes { archive: String, why: Box<VoteError> },
    #[error("cannot take validators from {name}: {why}")]
    Validators { name: String, why: String },
    #[error(transparent)]
    OtherNetwork(#[from] OtherNetwork),
    #[error("no history archive was given")]
    NoneGiven,
    #[error("cannot keep a download in {}", .folder.display())]
    Cache {
        folder: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error("work stopped unexpectedly")]
    Worker(#[from] JoinError),
}

impl ArchiveError {
    /// Whether the archive may simply lack the file. S3 answers "forbidden" for a missing key.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::Inaccessible { .. })
    }

    pub(super) fn damaged(archive: &str, file: &str, why: impl fmt::Display) -> Self {
        let why = printable(&why.to_string());
        Self::Damaged { archive: archive.to_owned(), file: file.to_owned(), why }
    }

    /// Of two archives' failures, the one to report. A missing file must not hide damage.
    pub(super) fn or_graver(self, earlier: Option<Self>) -> Self {
        earlier.filter(|earlier| self.is_absent() || !earlier.is_absent()).unwrap_or(self)
    }
}

impl Transient for ArchiveError {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Access(BucketError::Unreachable { .. }))
    }
}

/// `None` for a file that the archive lacks.
pub(super) fn optional<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is_absent() => Ok(None),
        read => read.map(Some),
    }
}
