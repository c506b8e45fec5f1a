use crate::{ExtractError, Hash, LedgerSeq, text::printable};

use super::{MAX_LATER_HEADERS, MAX_PROOF_BYTES};

/// Why a proof cannot be made, read or believed. Whatever it quotes from a file is made printable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProofError {
    /// A file of another kind. Every other error is one of data that fails a check.
    #[error("this is not a proof: {}", printable(.0))]
    NotAProof(String),
    #[error("the file is beyond the limit of {MAX_PROOF_BYTES} bytes for a proof")]
    TooLarge,
    #[error("a proof is limited to {MAX_LATER_HEADERS} headers after its own")]
    TooManyHeaders,
    #[error("the proof is malformed: {}", printable(.0))]
    Malformed(String),
    #[error("{}", printable(&.0.to_string()))]
    Ledger(#[from] ExtractError),
    #[error("ledger {ledger} has no transaction {tx_hash}")]
    NoSuchTransaction { ledger: LedgerSeq, tx_hash: Hash },
    #[error("the proof states {field} {stated}, but its bytes give {found}")]
    Misstated { field: &'static str, stated: String, found: String },
    #[error("the call's return value and events do not match the transaction's result")]
    Call,
    #[error("the header after ledger {0} does not follow from it")]
    BrokenLink(LedgerSeq),
    #[error("the rows are not those of the transaction: {}", printable(.0))]
    Rows(String),
    #[error("no header in the proof has the trusted hash {trusted}; its last is ledger {last}'s")]
    Untrusted { trusted: Hash, last: LedgerSeq },
}
