//! The sources, the registry and the projector.

mod aquarius;
mod captures;
mod corrupt_restores;
mod declared;
mod drafts;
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
mod patterns;
mod properties;
mod registry;
mod sample;
mod tokens;
