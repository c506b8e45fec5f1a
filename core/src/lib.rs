//! The pure heart of ledgerproof: bytes become hash-checked lake rows, and lake rows become the
//! canonical rows that applications query.
//!
//! Nothing here does I/O, reads a clock, draws a random number or starts a thread, so the same
//! ledgers always give the same rows.

pub mod layout;
mod limits;
mod types;
pub mod xdr;

pub use self::{
    limits::Limits,
    types::{
        Address, Amount, ContractId, Hash, LedgerRange, LedgerSeq, Network, ParseError, RangeSet,
        Timestamp,
    },
};
