use std::fmt;

use ledgerproof_core::{ContractId, LedgerSeq, Network, project::SourceError};
use ledgerproof_services::{Store, StoreError, Transient};

use crate::{
    Anchor, archive::ArchiveError, bucket::BucketError, reader::Unavailable, state::StateError,
};

/// Why a command stopped. Trouble with single ledgers or sources is reported, not raised.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Bucket(#[from] BucketError),
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("wrong network: {what} is of \"{actual}\", not \"{expected}\"")]
    WrongNetwork { what: String, actual: Network, expected: Network },
    #[error(
        "wrong network: the transactions of ledger {ledger} were not signed for \"{expected}\""
    )]
    NotSignedFor { ledger: LedgerSeq, expected: Network },
    #[error("cannot tell the network of {bucket}: name it with --network")]
    UnknownNetwork { bucket: String },
    #[error(
        "link check failed: the hashes of ledger {offered} contradict ledger {held} in {store}. The \
         bucket may be of another history: if the network was reset, use new stores. \
         `ledgerproof verify` tells whether the store is damaged"
    )]
    Contradiction { store: Store, offered: LedgerSeq, held: LedgerSeq },
    #[error(
        "the bucket's history contradicts that of {store}: they part at ledger {ledger}. Check the \
         bucket; if the network was reset, use new stores. If it is the stored chain that is false, \
         `repair BUCKET --trusted LEDGER:HASH` replaces it, given a hash from another source that \
         sides with the bucket"
    )]
    OtherHistory { store: Store, ledger: LedgerSeq },
    #[error(
        "the bucket contradicts a stored anchor: ledger {} was verified, or its state loaded, with the hash {}. \
         The bucket is of another history, unless that hash was wrong: `repair --forget-anchors` \
         withdraws it",
        .0.ledger, .0.hash
    )]
    AgainstAnchor(Anchor),
    #[error("{0}; run `ledgerproof repair BUCKET`")]
    DamagedLake(Unavailable),
    #[error("another writer has just stored ledger {0} from a fuller export than this one")]
    PoorerExport(LedgerSeq),
    #[error("{0}: this ledger's XDR is newer than this release or damaged. Upgrade ledgerproof")]
    UnreadableXdr(String),
    #[error("source {0} is disabled: enable it with `ingest --source`")]
    Disabled(String),
    #[error(
        "[sources.{name}] no longer has {dropped}, so rows could be lost. Put it back, with any new \
         event last. Or run `rebuild --source {name}`, which shows what the change does and applies \
         it with --write, or `prune --drop-source {name}`"
    )]
    Narrowed { name: String, dropped: String },
    #[error(
        "{contract} already belongs to {name} as a {role}, and its rows could be lost under another \
         role or other tokens. If you added it, `registry remove` takes it back; if you declared \
         it, `rebuild --source {name}` shows the change"
    )]
    AlreadyAdmitted { name: String, contract: ContractId, role: String },
    #[error("work stopped unexpectedly: {0}")]
    Worker(String),
}

impl Error {
    /// Whether a store or the bucket failed a request. A follower outlives all of these, even one
    /// that needs an operator, such as a full disk, because it can go on with the other store.
    pub fn is_service_failure(&self) -> bool {
        use StoreError::{Busy, Refused, Unreachable};
        matches!(
            self,
            Self::Store(Unreachable { .. } | Busy { .. } | Refused { .. }) | Self::Bucket(_)
        )
    }

    pub(crate) fn wrong_network(
        what: impl fmt::Display,
        actual: Network,
        expected: &Network,
    ) -> Self {
        Self::WrongNetwork { what: what.to_string(), actual, expected: expected.clone() }
    }
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        match self {
            Self::Store(error) => error.is_transient(),
            Self::Bucket(error) => matches!(error, BucketError::Unreachable { .. }),
            Self::Archive(error) => error.is_transient(),
            Self::State(error) => error.is_transient(),
            _ => false,
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Worker(error.to_string())
    }
}
