//! The pure core of ledgerproof: bytes become hash-checked lake rows, and lake rows become the
//! canonical rows that applications query.
//!
//! Nothing here does I/O, reads a clock, draws a random number or starts a thread, so the same
//! ledgers always give the same rows.

pub mod consensus;
mod decoder;
pub mod draft;
mod extract;
pub mod lake;
pub mod layout;
mod limits;
pub mod movements;
pub mod price;
pub mod project;
pub mod proof;
pub mod readable;
pub mod registry;
pub mod rollup;
pub mod rpc;
pub mod served;
pub mod sources;
pub mod state;
pub mod statement;
pub mod table;
pub mod text;
pub mod token;
mod types;
pub mod xdr;

pub use self::{
    extract::{Check, ExtractError, extract, recognise_network},
    limits::Limits,
    types::{
        Address, Amount, ClassicAsset, ContractId, Hash, LedgerRange, LedgerSeq, MuxedAddress,
        Network, ParseError, Party, RangeSet, Timestamp, TypedAsset,
    },
};
