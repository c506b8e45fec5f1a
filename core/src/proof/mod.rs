//! One file that ties a transaction, and the rows read from it, to a ledger's hash.
//!
//! Checking believes nothing in the file. It hands the file's ledger to the same extraction as
//! ingest does, derives the rows again, and calls a row proven only if it also comes out with
//! everything that a forger could edit taken away.

mod assemble;
mod build;
mod check;
mod error;
mod file;
mod json;
mod rows;
mod verdict;

pub use self::{
    build::Registered,
    error::ProofError,
    file::{Checkpoint, Proof},
    verdict::{Basis, CheckedRow, Verdict},
};

/// The most headers after a proof's own. They span about 16 hours and take 6 MB.
pub const MAX_LATER_HEADERS: usize = 10_000;

/// The most that a proof's file may take. One of a busy ledger takes half a megabyte.
pub const MAX_PROOF_BYTES: usize = 64 << 20;
