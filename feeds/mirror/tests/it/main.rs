#![cfg(test)]

mod chaos;
mod files;
mod following;
#[path = "../hasura/mod.rs"]
mod hasura;
mod keys;
mod listings;
mod operations;
mod ownership;
mod relay;
mod released;
mod rig;
mod schema;
mod transport;
mod traps;
mod writers;
