//! The pure core, tested through its public interface.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test helpers")]

mod changes;
mod consensus;
mod extraction;
mod extraction_corpus;
mod hash_checks;
mod hash_checks_rewrites;
mod layout;
mod movements;
mod prices;
mod proofs;
mod readable;
mod sources;
mod state;
mod statements;
mod support;
mod walker;
