//! A build's own description of its events (SEP-48). Anyone can upload anything, so none of it is
//! trusted.

use stellar_xdr::{Limited, ReadXdr, ScSpecEntry};
use wasmparser::{Parser, Payload};

use super::{layout::Layout, spec_types::Types};
use crate::{Hash, decoder::shape::Pattern, project::MAX_EVENTS};

const SECTION: &str = "contractspecv0";
/// Mainnet's are under 20 KB, and a whole contract has at most 128 KiB.
const MAX_SECTION_BYTES: usize = 1 << 20;
/// In the XDR reader's steps, of which a nested type takes three.
const MAX_XDR_DEPTH: u32 = 128;

/// What one WASM file says.
#[derive(Debug)]
pub struct Spec {
    pub(super) hash: Hash,
    pub(super) events: Vec<Layout>,
    /// Its structs, which may be the bodies of events that it does not describe.
    pub(super) types: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error("it is not a WASM file")]
    NotWasm,
    #[error("its WASM is malformed: {0}")]
    MalformedWasm(String),
    #[error("it has no spec: there is no section named {SECTION}")]
    Missing,
    #[error("its spec is malformed: entry {entry} {why}")]
    Malformed { entry: usize, why: &'static str },
    #[error("its spec is too large: {0}")]
    TooLarge(String),
}

impl Spec {
    pub fn from_wasm(wasm: &[u8]) -> Result<Self, SpecError> {
        let entries = entries(&section(wasm)?)?;
        let events = entries.iter().filter_map(|entry| match entry {
            ScSpecEntry::EventV0(event) => Some(event),
            _ => None,
        });
        if events.clone().count() > MAX_EVENTS {
            return Err(SpecError::TooLarge(format!("it has over {MAX_EVENTS} events")));
        }
        let hash = Hash::of([wasm]);
        let mut types = Types::new(&entries);
        let events = events.map(|event| types.layout(event, hash)).collect::<Result<_, _>>()?;
        Ok(Self { hash, events, types: types.structs() })
    }
}

/// A linker may leave several sections of the name, which then count as one.
fn section(wasm: &[u8]) -> Result<Vec<u8>, SpecError> {
    if !Parser::is_core_wasm(wasm) {
        return Err(SpecError::NotWasm);
    }
    let mut joined = None::<Vec<u8>>;
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload.map_err(|error| SpecError::MalformedWasm(error.to_string()))?;
        if let Payload::CustomSection(section) = payload
            && section.name() == SECTION
        {
            let joined = joined.get_or_insert_default();
            if joined.len() + section.data().len() > MAX_SECTION_BYTES {
                return Err(SpecError::TooLarge(format!("it has over {MAX_SECTION_BYTES} bytes")));
            }
            joined.extend(section.data());
        }
    }
    joined.ok_or(SpecError::Missing)
}

fn entries(section: &[u8]) -> Result<Vec<ScSpecEntry>, SpecError> {
    use stellar_xdr::Error;
    let limits = stellar_xdr::Limits { depth: MAX_XDR_DEPTH, len: section.len() };
    let mut reader = Limited::new(section, limits);
    let mut entries = Vec::new();
    while !reader.inner.is_empty() {
        let entry = ScSpecEntry::read_xdr(&mut reader).map_err(|error| {
            let why = match error {
                Error::DepthLimitExceeded => "nests its types too deep",
                Error::LengthLimitExceeded | Error::Io(_) => "is cut short",
                _ => "is not one that this release can read",
            };
            SpecError::Malformed { entry: entries.len() + 1, why }
        })?;
        entries.push(entry);
    }
    Ok(entries)
}
