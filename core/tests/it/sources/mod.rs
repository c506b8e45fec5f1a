//! The sources, the registry and the projector.

mod aquarius;
mod captures;
mod corrupt_restores;
mod declared;
mod entries;
mod exchanges;
mod generated;
mod harness;
mod holdings;
mod mainnet;
mod manual;
mod movements;
mod oracles;
mod order;
mod properties;
mod registry;
mod sample;
mod tokens;
