//! The verifier on trial, against real stores.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod anchors;
mod code;
mod corpus;
mod gates;
mod incidents;
mod repairs;
mod reports;
mod sabotage;
mod support;
mod verdicts;
