//! The one list of sources. It drives ingest, rebuild, the verifier and the docs.
//!
//! A source's folder holds its pubnet contracts and audited code in `contracts.txt`, the shapes of
//! its events in `events.txt`, and in `mod.rs` whatever a shape cannot say.

mod declared;
mod derive;
mod setup;
mod swap;

pub(crate) use self::holdings::balance::{Balance, Token, balances};
pub use self::setup::{check_declared, projector, unknown_source};
use crate::{
    decoder::{Admission, Source},
    served::ServedTable,
};

/// A source made of the two files beside the caller. It records its events and does no more.
macro_rules! source {
    ($name:literal, version $version:literal, $admission:ident, $summary:literal) => {
        crate::decoder::Source {
            shipped: crate::registry::Shipped(include_str!("contracts.txt")),
            events: include_str!("events.txt"),
            ..crate::decoder::Source::new(
                $name,
                $version,
                crate::decoder::Admission::$admission,
                $summary,
            )
        }
    };
}

mod aquarius;
mod band;
mod blend;
mod blend_backstop;
mod blend_emitter;
mod cctp;
mod chainlink;
mod comet;
mod defindex;
mod holdings;
mod movements;
mod phoenix;
mod pool_reserves;
mod redstone;
mod reflector;
mod rozo;
mod sdex;
mod sep41;
mod sorocredit;
mod soroswap;
mod soroswap_router;
mod sushiswap_v3;
mod tokens;
mod upshift;

const BUILT_IN: &[Source] = &[
    sdex::SOURCE,
    soroswap::SOURCE,
    aquarius::SOURCE,
    phoenix::SOURCE,
    comet::SOURCE,
    sushiswap_v3::SOURCE,
    soroswap_router::SOURCE,
    reflector::SOURCE,
    redstone::SOURCE,
    band::SOURCE,
    chainlink::SOURCE,
    blend::SOURCE,
    blend_backstop::SOURCE,
    blend_emitter::SOURCE,
    defindex::SOURCE,
    sorocredit::SOURCE,
    upshift::SOURCE,
    cctp::SOURCE,
    rozo::SOURCE,
    sep41::SOURCE,
    holdings::SOURCE,
    movements::SOURCE,
    tokens::SOURCE,
    pool_reserves::SOURCE,
];

/// The tables of an exchange whose pools come from a factory.
const EXCHANGE_TABLES: &[ServedTable] =
    &[ServedTable::Trades, ServedTable::ProtocolEvents, ServedTable::Announcements];

/// The names of the built-in sources.
pub fn names() -> Vec<String> {
    BUILT_IN.iter().map(|source| source.name.to_owned()).collect()
}

/// A built-in source's version, without the cost of setting it up.
pub fn version(name: &str) -> Option<u32> {
    named(name).map(|source| source.version)
}

/// Whether a source's rows depend on [`SourceSettings::watch`](crate::project::SourceSettings).
pub fn watches_assets(name: &str) -> bool {
    named(name).is_some_and(|source| source.admission == Admission::Watch)
}

/// Whether they also depend on [`SourceSettings::accounts`](crate::project::SourceSettings).
pub fn watches_accounts(name: &str) -> bool {
    named(name).is_some_and(|source| source.watches_accounts)
}

pub(crate) fn named(name: &str) -> Option<Source> {
    BUILT_IN.iter().copied().find(|source| source.name == name)
}
