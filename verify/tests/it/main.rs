//! The verifier on trial, against real stores.

#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod anchors;
mod code;
mod corpus;
mod gates;
mod incidents;
mod overclaims;
mod repairs;
mod reports;
mod sabotage;
mod support;
mod unchecked;
mod verdicts;
