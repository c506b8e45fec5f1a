//! A checkpoint's state: read from a history archive's buckets, and loaded into the served tier.

mod checkpoint;
mod load;
mod rows;
mod spool;
mod store;

use std::io;

use ledgerproof_core::LedgerSeq;
use ledgerproof_services::Transient;
use tokio::task::JoinError;

pub use self::{
    checkpoint::Checkpoint,
    load::{Load, LoadReport},
    rows::{CheckpointRows, StateHasher, StoredRows},
    spool::Entries,
    store::{LoadedState, StateStore},
};
use crate::archive::ArchiveError;

/// Why a checkpoint's state was not read, or not loaded.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error("an entry cannot be decoded: a bucket is damaged, or newer than this release")]
    Undecodable(#[from] stellar_xdr::Error),
    #[error("cannot keep the checkpoint's entries in a temporary file; TMPDIR sets the folder")]
    Spool(#[from] io::Error),
    #[error(
        "the archive is of another chain than the stores: they disagree on ledger {0}. If the \
         network was reset, use new stores"
    )]
    OtherChain(LedgerSeq),
    #[error(
        "nothing shows that the archive is of the stores' chain: it has no header of the ledgers \
         that they hold around {0}. Load a checkpoint next to those, or give --trusted or --validators"
    )]
    UnknownChain(LedgerSeq),
    #[error(
        "ledger {0} is of protocol 23, which archived outdated values on pubnet (CAP-76): load a \
         checkpoint of an earlier or a later protocol"
    )]
    OutdatedValues(LedgerSeq),
    #[error("another `state load` is at work on these stores")]
    OtherLoad,
}

impl From<JoinError> for StateError {
    fn from(error: JoinError) -> Self {
        Self::Archive(error.into())
    }
}

impl Transient for StateError {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Archive(error) if error.is_transient())
    }
}
