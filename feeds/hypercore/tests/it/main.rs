#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod contract;
mod corpus;
mod crashes;
mod files;
mod ingest;
mod normalise;
mod pyiceberg;
mod support;
mod tables;
mod verify;
