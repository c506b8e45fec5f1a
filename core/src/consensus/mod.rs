//! Ties headers to the signatures of validators, and a history archive's records to headers.
//!
//! Validators sign a ledger's input, and its results and state are computed afterwards. So it takes
//! the votes for ledger n + 1, and its whole transaction set, to anchor header n:
//!
//! ```text
//! votes for n + 1 → value → set's hash → set's previous hash → header n → every earlier header
//! ```

mod certificate;
mod config;
mod ledger;
mod quorum;
mod tx_set;
mod validators;
mod votes;

use stellar_xdr::WriteXdr;

pub use self::{
    certificate::{Anchored, Certificate},
    config::ConfigError,
    ledger::{ArchivedLedger, ArchivedTx, Header, LedgerError},
    quorum::Quorum,
    tx_set::TxSet,
    validators::{OtherNetwork, Validators},
    votes::{Agreement, Ignored, VoteError},
};

/// Writing to memory with no limits cannot fail.
fn encode(value: &impl WriteXdr) -> Vec<u8> {
    value.to_xdr(stellar_xdr::Limits::none()).unwrap_or_default()
}
