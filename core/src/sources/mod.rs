//! The one list of sources. It drives ingest, rebuild, the verifier and the docs.
//!
//! A source's folder holds its pubnet contracts and audited code in `contracts.txt`, the shapes of
//! its events in `events.txt`, and in `mod.rs` whatever a shape cannot say.

mod corrupt_restores;
mod declared;
mod derive;
mod describe;
pub(crate) mod shape;
mod swap;
mod time_rule;
mod token;
pub(crate) mod value;
mod view;

pub use self::{
    corrupt_restores::corrupt_restore_ledgers,
    declared::{Declaration, DeclarationError, DeclaredEvent, check_declared},
    describe::{Checked, Description, Gate, ShapeDescription},
    shape::ShapeError,
    time_rule::TimeRule,
    view::{SqlType, View, ViewField},
};
use crate::{
    project::{Decoder, Needs, Scope},
    registry::Shipped,
    served::ServedTable,
};

/// A source made of the two files beside the caller. It records its events and does no more.
macro_rules! source {
    ($name:literal, version $version:literal, $gate:ident, $summary:literal) => {
        super::Source {
            shipped: crate::registry::Shipped(include_str!("contracts.txt")),
            events: include_str!("events.txt"),
            ..super::Source::new($name, $version, super::Gate::$gate, $summary)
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
mod phoenix;
mod redstone;
mod reflector;
mod rozo;
mod sdex;
mod sep41;
mod sorocredit;
mod soroswap;
mod soroswap_router;
mod sushiswap_v3;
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
];

#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    /// Raise it whenever the same ledgers give other rows, a change to its contracts included.
    pub(crate) version: u32,
    pub(crate) gate: Gate,
    pub(crate) needs: Needs,
    /// For a source that needs entry changes: whether the rows that it makes without them, of a
    /// transaction that calls this function, are true whatever they were. Else no proof proves them.
    pub(crate) stands_without_changes: fn(function: &[u8]) -> bool,
    pub(crate) tables: &'static [ServedTable],
    pub(crate) time_rule: Option<TimeRule>,
    pub(crate) shipped: Shipped,
    /// The shipped list has every contract that its factories had announced by this ledger.
    pub(crate) listed_through: Option<u32>,
    pub(crate) events: &'static str,
    pub(crate) decoder: fn() -> Box<dyn Decoder>,
}

impl Source {
    const fn new(name: &'static str, version: u32, gate: Gate, summary: &'static str) -> Self {
        let tables: &[_] = match gate {
            Gate::Factory | Gate::Derivation => {
                &[ServedTable::ProtocolEvents, ServedTable::Announcements]
            }
            _ => &[ServedTable::ProtocolEvents],
        };
        Self {
            name,
            summary,
            version,
            gate,
            needs: EVENTS,
            stands_without_changes: |_| false,
            tables,
            time_rule: None,
            shipped: Shipped(""),
            listed_through: None,
            events: "",
            decoder: || Box::new(Recorder),
        }
    }
}

const EVENTS: Needs = Needs { events: Scope::Calls, ..Needs::NOTHING };
const WHOLE_CALLS: Needs =
    Needs { operations: Scope::Calls, events: Scope::Calls, changes: Scope::Calls };

/// The tables of an exchange whose pools come from a factory.
const EXCHANGE_TABLES: &[ServedTable] =
    &[ServedTable::Trades, ServedTable::ProtocolEvents, ServedTable::Announcements];

/// The decoder of a source whose shapes say everything.
struct Recorder;

impl Decoder for Recorder {}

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
    named(name).is_some_and(|source| source.gate == Gate::Watch)
}

pub(crate) fn named(name: &str) -> Option<Source> {
    BUILT_IN.iter().copied().find(|source| source.name == name)
}
