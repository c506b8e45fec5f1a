//! The verifier on trial, against real stores.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

mod anchors;
mod balances;
mod code;
mod corpus;
mod gates;
mod incidents;
mod index;
mod overclaims;
mod parity;
mod repairs;
mod sabotage;
mod safety;
mod support;
mod unchecked;
mod verdicts;
