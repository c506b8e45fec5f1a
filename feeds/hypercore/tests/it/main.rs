#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod contract;
mod copies;
mod corpus;
mod crashes;
mod faults;
mod files;
mod ingest;
mod losses;
mod normalise;
mod pyiceberg;
mod recovery;
mod released;
mod support;
mod tables;
mod upkeep;
mod verify;
mod versions;
