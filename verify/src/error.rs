use ledgerproof_core::{Hash, LedgerSeq};
use ledgerproof_ingest::{archive::ArchiveError, bucket::BucketError};
use ledgerproof_services::StoreError;
use ledgerproof_services::Transient;

/// Why a run could not be finished. What is wrong with the data is reported, not raised.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error(transparent)]
    Ingest(#[from] ledgerproof_ingest::Error),
    #[error("the history of code is in the lake, and there is none")]
    NoLake,
    #[error(
        "nothing was repaired: the bucket does not have ledger {ledger} with the trusted hash {hash}"
    )]
    UntrustedBucket { ledger: LedgerSeq, hash: Hash },
    #[error(
        "nothing was repaired: the stores have lost the hash of ledger {0}, and the bucket would \
         replace its rows. Give --trusted with the hash of that ledger or a later one"
    )]
    UnconfirmedBucket(LedgerSeq),
}

impl Transient for VerifyError {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Ingest(error) if error.is_transient())
    }
}

impl From<StoreError> for VerifyError {
    fn from(error: StoreError) -> Self {
        Self::Ingest(error.into())
    }
}

impl From<BucketError> for VerifyError {
    fn from(error: BucketError) -> Self {
        Self::Ingest(error.into())
    }
}

impl From<ArchiveError> for VerifyError {
    fn from(error: ArchiveError) -> Self {
        Self::Ingest(error.into())
    }
}

impl From<tokio::task::JoinError> for VerifyError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Ingest(error.into())
    }
}

pub(crate) type Result<T> = std::result::Result<T, VerifyError>;

/// Text that is not the kind of option that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct OptionError {
    text: String,
    expected: String,
}

impl OptionError {
    pub(crate) fn new(text: &str, expected: impl Into<String>) -> Self {
        Self { text: text.chars().take(100).collect(), expected: expected.into() }
    }
}
