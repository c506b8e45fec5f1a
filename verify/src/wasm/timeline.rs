//! Which code a contract ran when, from the changes to its instance entry.

use std::{collections::BTreeMap, fmt};

use ledgerproof_core::{
    Address, ContractId, Hash, LedgerRange, LedgerSeq, Limits, RangeSet,
    lake::{ChangeKind, EntryChangeRow},
    xdr,
};
use serde::{Serialize, Serializer};
use stellar_xdr::{ContractExecutable, LedgerEntry, LedgerEntryData, ScVal, ScValType};

/// An instance's key is its type, its contract's address, this tag and its durability.
const KEY_TAG_AT: usize = 40;

/// What a contract runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Code {
    Wasm(Hash),
    /// The Stellar Asset Contract, which is part of the protocol.
    Asset,
    /// Whatever this other contract names at the time.
    NamedBy(Address),
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wasm(hash) => hash.fmt(f),
            Self::Asset => f.write_str("the built-in asset contract"),
            Self::NamedBy(owner) => write!(f, "code that {owner} names"),
        }
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One change to an instance entry.
#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub(crate) contract: ContractId,
    at: (LedgerSeq, u32),
    /// `None` where the contract was created.
    before: Option<Code>,
    after: Code,
}

impl Sighting {
    pub(crate) fn ledger(&self) -> LedgerSeq {
        self.at.0
    }

    pub(crate) fn of(row: &EntryChangeRow, limits: &Limits) -> Option<Self> {
        let tag = (ScValType::LedgerKeyContractInstance as i32).to_be_bytes();
        let contract = row.contract?;
        row.key_xdr.get(KEY_TAG_AT..).filter(|rest| rest.starts_with(&tag))?;
        let after = code_in(row.after_xdr.as_ref()?, limits)?;
        let before = match (row.change, &row.before_xdr) {
            (ChangeKind::Created, _) => None,
            (_, Some(entry)) => Some(code_in(entry, limits)?),
            // Nothing changes an entry while it is archived.
            (_, None) => Some(after),
        };
        Some(Self { contract, at: (row.ledger, row.position), before, after })
    }
}

fn code_in(entry: &[u8], limits: &Limits) -> Option<Code> {
    let LedgerEntryData::ContractData(data) = xdr::decode::<LedgerEntry>(entry, limits).ok()?.data
    else {
        return None;
    };
    let ScVal::ContractInstance(instance) = data.val else { return None };
    Some(match instance.executable {
        ContractExecutable::Wasm(hash) => Code::Wasm(Hash(hash.0)),
        ContractExecutable::StellarAsset => Code::Asset,
        ContractExecutable::ExternalRef(named) => Code::NamedBy((&named.executable_owner).into()),
    })
}

/// Sightings by contract. One tells the code of every ledger between the upgrades around it, as
/// long as no ledger in between is unseen.
#[derive(Default)]
pub(crate) struct Timelines {
    /// Every upgrade in these ledgers has been added.
    pub(crate) seen: RangeSet,
    sightings: BTreeMap<ContractId, BTreeMap<(LedgerSeq, u32), Sighting>>,
}

impl Timelines {
    pub(crate) fn over(seen: RangeSet) -> Self {
        Self { seen, sightings: BTreeMap::new() }
    }

    /// A pool changes its instance at every swap, so a sighting that tells nothing new is dropped.
    pub(crate) fn add(&mut self, sighting: Sighting) {
        let known = self.sightings.entry(sighting.contract).or_default();
        let earlier = known.range(..sighting.at).next_back().map(|((ledger, _), _)| *ledger);
        let since = earlier.and_then(|ledger| LedgerRange::new(ledger, sighting.at.0));
        let is_implied = since.is_some_and(|since| self.seen.within(since).len() == since.len());
        if sighting.before != Some(sighting.after) || !is_implied {
            known.insert(sighting.at, sighting);
        }
    }

    /// Ascending. `None` is unknown code. The ledger of an upgrade is in both its spans, and
    /// ledgers before the contract's creation are in none.
    pub(crate) fn spans(&self, contract: &ContractId) -> Vec<(LedgerRange, Option<Code>)> {
        let mut spans = Vec::new();
        for run in self.seen.ranges() {
            let all = self.sightings.get(contract).into_iter();
            let mut sightings = all
                .flat_map(|all| all.range((run.first(), 0)..=(run.last(), u32::MAX)))
                .map(|(_, sighting)| sighting)
                .peekable();
            let Some(mut code) = sightings.peek().map(|first| first.before) else {
                spans.push((run, None));
                continue;
            };
            let mut from = run.first();
            let mut close = |from, to, code: Option<Code>| {
                spans.extend(LedgerRange::new(from, to).zip(code.map(Some)));
            };
            for sighting in sightings {
                if code != Some(sighting.after) {
                    close(from, sighting.at.0, code);
                    (from, code) = (sighting.at.0, Some(sighting.after));
                }
            }
            close(from, run.last(), code);
        }
        spans
    }
}
