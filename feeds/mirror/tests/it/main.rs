#![cfg(test)]

mod chaos;
mod files;
mod following;
#[path = "../hasura/mod.rs"]
mod hasura;
mod operations;
mod relay;
mod rig;
mod schema;
mod transport;
mod traps;
mod writers;
