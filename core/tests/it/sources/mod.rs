//! The sources, the registry and the projector.

mod generated;
mod harness;
mod mainnet;
