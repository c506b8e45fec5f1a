//! The binary, run as a user runs it, against the real stores.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod alerts;
mod anchors;
mod api;
mod buckets;
mod captures;
mod code;
mod connections;
mod corpus;
mod crashes;
mod determinism;
mod exchanges;
mod export;
mod extracted_code;
mod following;
mod frozen;
mod huge_store;
mod hypercore;
mod lost_records;
mod manual;
mod mirror;
mod narrowing;
mod output;
mod own_contracts;
mod pipes;
mod proofs;
mod pruning;
mod refusals;
mod servers;
mod settings;
mod state;
mod statements;
mod support;
mod tls;
mod typed_values;
