//! What can go wrong with a bucket, sorted by what the caller should do about it.

use std::{error::Error, io};

use ledgerproof_core::{LedgerRange, LedgerSeq, xdr::XdrError};

pub(super) type Cause = Box<dyn Error + Send + Sync>;

/// A bucket could not be opened, listed or read. `name` is the bucket or the object at fault.
#[derive(Debug, thiserror::Error)]
pub enum BucketError {
    #[error("{name} does not exist")]
    NotFound {
        name: String,
        #[source]
        cause: Cause,
    },
    #[error("access to {name} was denied")]
    Denied {
        name: String,
        #[source]
        cause: Cause,
    },
    /// The only kind that trying again later may cure. The request has had its retries already.
    #[error("cannot reach {name}")]
    Unreachable {
        name: String,
        #[source]
        cause: Cause,
    },
    /// A wrong setting, or a file or folder of another kind.
    #[error("cannot use {name} as a bucket")]
    Usage {
        name: String,
        #[source]
        cause: Cause,
    },
    #[error(transparent)]
    Damaged(#[from] ObjectError),
}

impl BucketError {
    pub(super) fn usage(name: &str, cause: impl Into<Cause>) -> Self {
        Self::Usage { name: name.to_owned(), cause: cause.into() }
    }

    pub(super) fn unreachable(name: &str, cause: impl Into<Cause>) -> Self {
        Self::Unreachable { name: name.to_owned(), cause: cause.into() }
    }

    pub(super) fn from_io(name: &str, cause: io::Error) -> Self {
        use io::ErrorKind::{
            InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound, PermissionDenied,
        };
        let name = name.to_owned();
        let kind = cause.kind();
        let cause = cause.into();
        match kind {
            NotFound | NotADirectory => Self::NotFound { name, cause },
            PermissionDenied => Self::Denied { name, cause },
            InvalidFilename | InvalidInput | IsADirectory => Self::Usage { name, cause },
            _ => Self::Unreachable { name, cause },
        }
    }
}

/// An object's bytes are not the ledgers that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{damage} ({object})")]
pub struct ObjectError {
    pub object: String,
    pub damage: Damage,
}

/// What is wrong with an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the data is truncated")]
    Truncated,
    #[error("the data is beyond the limit max-ledger-bytes of {limit}")]
    TooLarge { limit: usize },
    #[error("the data does not decompress: {0}")]
    Compression(String),
    #[error("the XDR cannot be read: {0}")]
    Xdr(XdrError),
    #[error("{0} trailing bytes follow the last ledger")]
    Trailing(usize),
    #[error("the batch claims {count} ledgers from {start} to {end}")]
    BatchHeader { start: u32, end: u32, count: u32 },
    #[error("name and content disagree: the name says {named}, the content {found}")]
    Misnamed { named: LedgerRange, found: LedgerRange },
    #[error("ledger {found} stands in the place of ledger {expected}")]
    Misplaced { expected: LedgerSeq, found: LedgerSeq },
    #[error("the ledger does not have the length that its record mark gives")]
    RecordMark,
    #[error("the file holds two different ledgers of this number")]
    Conflict,
    #[error("the data is not a ledger")]
    NotALedger,
    #[error("the JSON cannot be read: {0}")]
    Json(String),
    /// Its number is lost with it, so the nearest number that the file lacks stands in.
    #[error("{damage}, in a record next to ledger {neighbour}")]
    Unnumbered { neighbour: LedgerSeq, damage: Box<Damage> },
}

impl Damage {
    pub(super) fn of(self, object: &str) -> ObjectError {
        ObjectError { object: object.to_owned(), damage: self }
    }

    pub(super) fn from_decompressor(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Compression(error.to_string()),
        }
    }
}

impl From<XdrError> for Damage {
    fn from(error: XdrError) -> Self {
        if error.is_truncated() { Self::Truncated } else { Self::Xdr(error) }
    }
}
