use std::fmt;

use crate::{LedgerSeq, table::labels, xdr::XdrError};

labels! {
    /// What a ledger must pass before any row of it is written.
    Check {
        /// The bytes are one well-formed ledger.
        Xdr = "xdr",
        /// The header has the hash given beside it.
        Header = "header",
        /// The ledger follows the one before.
        Link = "link",
        /// The envelopes have the hash that the header gives.
        TxSet = "tx_set",
        /// The results have the hash that the header gives.
        Results = "results",
        /// Under the network's passphrase, envelopes and results pair up by hash.
        Network = "network",
        /// A call's return value and events have the hash that its result gives.
        Events = "events",
    }
}

impl Check {
    pub(super) fn require(self, holds: bool, otherwise: &str) -> Result<(), CheckFailure> {
        if holds { Ok(()) } else { Err(self.failed(otherwise)) }
    }

    pub(super) fn failed(self, detail: impl Into<String>) -> CheckFailure {
        CheckFailure { check: self, detail: detail.into(), unknown_xdr: false }
    }
}

/// A failed check, before it is known in which ledger.
pub(super) struct CheckFailure {
    check: Check,
    detail: String,
    unknown_xdr: bool,
}

impl CheckFailure {
    pub(super) fn in_ledger(self, ledger: Option<LedgerSeq>) -> ExtractError {
        let Self { check, detail, unknown_xdr } = self;
        ExtractError { ledger, check, detail, unknown_xdr }
    }
}

impl From<XdrError> for CheckFailure {
    fn from(error: XdrError) -> Self {
        let unknown_xdr = error.is_unknown_tag();
        let advice = if unknown_xdr { "; if it is from a newer protocol, upgrade" } else { "" };
        Self { unknown_xdr, ..Check::Xdr.failed(format!("unreadable XDR: {error}{advice}")) }
    }
}

impl From<stellar_xdr::Error> for CheckFailure {
    fn from(error: stellar_xdr::Error) -> Self {
        Check::Xdr.failed(format!("unreadable XDR: {error}"))
    }
}

/// Why a ledger was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtractError {
    /// As its header says, if the ledger could be read that far.
    pub ledger: Option<LedgerSeq>,
    pub check: Check,
    pub detail: String,
    /// The XDR has a tag that this version does not know, as a newer protocol's would.
    pub unknown_xdr: bool,
}

impl fmt::Display for ExtractError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(ledger) = self.ledger {
            write!(f, "ledger {ledger}: ")?;
        }
        write!(f, "{} check failed: {}", self.check, self.detail)
    }
}

impl std::error::Error for ExtractError {}
