//! The sources, the registry and the projector.

mod captures;
mod declared;
mod exchanges;
mod generated;
mod harness;
mod mainnet;
mod manual;
mod oracles;
mod properties;
mod registry;
mod sample;
mod tokens;
