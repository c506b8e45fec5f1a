use crate::{
    ExtractError, Hash, LedgerSeq,
    consensus::{OtherNetwork, VoteError},
    text::printable,
};

/// Why a proof cannot be made, read or believed. Whatever it quotes from a file is made printable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    /// A file of another kind. Every other error is one of data that fails a check.
    #[error("this is not a proof: {}", printable(.0))]
    NotAProof(String),
    #[error("a proof is limited to {limit} {what}")]
    Limit { what: &'static str, limit: usize },
    #[error("the proof is malformed: {}", printable(.0))]
    Malformed(String),
    #[error("{}", printable(&.0.to_string()))]
    Ledger(#[from] ExtractError),
    #[error("ledger {ledger} has no transaction {tx_hash}")]
    NoSuchTransaction { ledger: LedgerSeq, tx_hash: Hash },
    #[error("the proof states {field} {stated}, but its bytes give {found}")]
    Misstated { field: &'static str, stated: String, found: String },
    #[error("the transaction set does not match the header of ledger {0}")]
    TxSet(LedgerSeq),
    #[error("the call's return value and events do not match the transaction's result")]
    Call,
    #[error("the header after ledger {0} does not follow from it")]
    BrokenLink(LedgerSeq),
    #[error("a row does not follow from the transaction: {}", printable(.0))]
    Rows(String),
    #[error("no header in the proof has the trusted hash {trusted}; its last is ledger {last}'s")]
    Untrusted { trusted: Hash, last: LedgerSeq },
    #[error("the proof has no votes: it must be made with `prove --history-archive`")]
    NoVotes,
    #[error(transparent)]
    Votes(#[from] VoteError),
    #[error(transparent)]
    OtherNetwork(#[from] OtherNetwork),
}
