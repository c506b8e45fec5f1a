//! The binary, run as a user runs it, against the real stores.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod captures;
mod proofs;
mod support;
