//! One file that ties a transaction, and the rows read from it, to a ledger's hash.
//!
//! Checking believes nothing in the file. It hands the file's ledger to the same extraction as
//! ingest does, derives the rows again, and calls a row proven only if it also comes out with
//! everything that a forger could edit taken away.

mod assemble;
mod build;
mod check;
mod envelope;
mod error;
mod file;
mod json;
mod limits;
mod movements;
mod rows;
mod stated;
mod verdict;
mod votes;

pub use self::{
    build::Registered,
    error::ProofError,
    file::{Checkpoint, Proof},
    limits::{MAX_LATER_HEADERS, MAX_PROOF_BYTES},
    rows::PROVABLE_TABLES,
    verdict::{Basis, CheckedRow, Subject, UnsupportedRow, Verdict},
};
