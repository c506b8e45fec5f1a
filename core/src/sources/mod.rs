//! The one list of sources. It drives ingest, rebuild, the verifier and the docs.

mod sdex;

use std::sync::Arc;

use crate::{
    project::{Decoder, Needs},
    registry::Shipped,
    served::ServedTable,
    table::Label,
};

const BUILT_IN: &[fn() -> Source] = &[sdex::source];

#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) name: Label,
    /// Raise it whenever the same ledgers give other rows, a change to `shipped` included.
    pub(crate) version: u32,
    pub(crate) needs: Needs,
    pub(crate) tables: &'static [ServedTable],
    pub(crate) shipped: Shipped,
    pub(crate) decoder: Arc<dyn Decoder>,
}

/// The names of the built-in sources.
pub fn names() -> Vec<String> {
    BUILT_IN.iter().map(|source| source().name.to_string()).collect()
}

pub(crate) fn named(name: &str) -> Option<Source> {
    BUILT_IN.iter().map(|source| source()).find(|source| *source.name == *name)
}
