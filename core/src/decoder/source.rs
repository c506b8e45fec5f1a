//! What a source declares about itself.

use super::{Decoder, Needs, Scope, TimeRule};
use crate::{registry::Shipped, served::ServedTable, table::labels};

#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    /// Raise it whenever the same ledgers give other rows, a change to its contracts included.
    pub(crate) version: u32,
    pub(crate) admission: Admission,
    /// Whether it keeps the rows of watched accounts, beside those of watched assets.
    pub(crate) watches_accounts: bool,
    pub(crate) needs: Needs,
    /// For a source that reads entry changes, which no hash covers: whether the rows that it derives
    /// without them are still true, in a call of this function. Only then can a proof prove those rows.
    pub(crate) holds_without_changes: fn(function: &[u8]) -> bool,
    pub(crate) tables: &'static [ServedTable],
    pub(crate) time_rule: Option<TimeRule>,
    pub(crate) shipped: Shipped,
    /// The shipped list has every contract that its factories had announced by this ledger.
    pub(crate) listed_through: Option<u32>,
    /// Whether [`Decoder::children`] knows where every child is found.
    pub(crate) finds_all_children: bool,
    pub(crate) events: &'static str,
    pub(crate) decoder: fn() -> Box<dyn Decoder>,
}

impl Source {
    pub(crate) const fn new(
        name: &'static str,
        version: u32,
        admission: Admission,
        summary: &'static str,
    ) -> Self {
        let tables: &[_] = match admission {
            Admission::Factory | Admission::Derivation => {
                &[ServedTable::ProtocolEvents, ServedTable::Announcements]
            }
            _ => &[ServedTable::ProtocolEvents],
        };
        Self {
            name,
            summary,
            version,
            admission,
            watches_accounts: false,
            needs: EVENTS,
            holds_without_changes: |_| false,
            tables,
            time_rule: None,
            shipped: Shipped(""),
            listed_through: None,
            finds_all_children: false,
            events: "",
            decoder: || Box::new(Recorder),
        }
    }
}

pub(crate) const EVENTS: Needs = Needs { events: Scope::Calls, ..Needs::NOTHING };
pub(crate) const WHOLE_CALLS: Needs = Needs {
    operations: Scope::Calls,
    events: Scope::Calls,
    changes: Scope::Calls,
    ..Needs::NOTHING
};

/// The decoder of a source whose shapes say everything.
struct Recorder;

impl Decoder for Recorder {}

labels! {
    /// What admits a source's data.
    Admission {
        /// The network itself wrote it.
        Ledger = "ledger",
        /// The contract is on a list.
        AllowList = "allow_list",
        /// The contract is a trust root, or one announced it.
        Factory = "factory",
        /// As for a factory, or the contract's address derives from a trust root's.
        Derivation = "derivation",
        /// The asset is watched.
        Watch = "watch",
    }
}

impl Admission {
    /// The rule, as a phrase.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Ledger => "none is needed: the network itself wrote the data",
            Self::AllowList => "the contract is listed",
            Self::Factory => "the contract is listed, or an admitted factory announced it",
            Self::Derivation => {
                "the contract is listed or announced, or its address derives from a factory's"
            }
            Self::Watch => "the asset is watched",
        }
    }
}
