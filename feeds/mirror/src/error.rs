use ledgerproof_report::Finding;
use ledgerproof_services::{StoreError, Transient};

/// Why a command stopped. No message holds a secret, or more of the URL than its origin.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the mirror file cannot be used: {0}")]
    File(String),
    #[error("{0}")]
    Usage(String),
    #[error("the source is unreachable: {0}")]
    Unreachable(String),
    #[error("the source refused access ({0}): check --token or --admin-secret")]
    Denied(String),
    #[error("the URL is not a GraphQL endpoint, which usually ends in /v1/graphql: {0}")]
    NotGraphql(String),
    #[error("the source rejected a query: {0}")]
    Rejected(String),
    #[error("the source cannot be mirrored: {0}")]
    Protocol(String),
    #[error(
        "the source is at block {progress}, and had reached {reached}: it is re-indexing, so \
         nothing is taken from it until it is back"
    )]
    Reindexing { progress: u64, reached: u64 },
    #[error(
        "another writer ({0}) holds the lease on the mirror's database: stop it, or wait for it"
    )]
    LeaseHeld(String),
    #[error("the lease on the mirror's database ran out, and another writer took it")]
    LeaseLost,
    #[error("the mirror's database cannot be used: {0}")]
    Database(String),
    #[error(
        "the mirror's database belongs to another source: {0}. Set another `database` in the \
         mirror file, or if this is that source, run `ledgerproof mirror adopt`"
    )]
    OtherSource(String),
    #[error("{}", .0.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"))]
    Findings(Vec<Finding>),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("work stopped unexpectedly")]
    Worker(#[from] tokio::task::JoinError),
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self::Findings(vec![finding])
    }
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_))
    }
}

impl Error {
    pub(crate) fn unless_empty(findings: Vec<Finding>) -> Result<(), Self> {
        if findings.is_empty() { Ok(()) } else { Err(Self::Findings(findings)) }
    }
}
