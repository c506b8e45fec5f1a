//! What the lake's rows show of a contract's code.

use std::fmt;

use ledgerproof_core::{
    Address, ContractId, Hash, LedgerSeq, Limits,
    lake::{ChangeKind, EntryChangeRow, EventRow, Evidence, LakeLedger},
    xdr,
};
use serde::{Serialize, Serializer};
use stellar_xdr::{
    ContractEvent, ContractEventBody, ContractExecutable, LedgerEntry, LedgerEntryData, ScVal,
};

const UPGRADE_TOPIC: &str = "executable_update";

/// What a contract runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Wasm(Hash),
    /// The Stellar Asset Contract, which is part of the protocol.
    Asset,
    /// Whatever this other contract names at the time.
    NamedBy(Address),
    /// A kind of executable that a later protocol added.
    Unrecognised,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wasm(hash) => hash.fmt(f),
            Self::Asset => f.write_str("the built-in asset contract"),
            Self::NamedBy(owner) => write!(f, "code that {owner} names"),
            Self::Unrecognised => f.write_str("code of a kind that this release does not know"),
        }
    }
}

impl Code {
    /// What an instance's `LedgerEntry` names.
    pub fn of_instance(entry: &[u8], limits: &Limits) -> Option<Self> {
        let LedgerEntryData::ContractData(data) =
            xdr::decode::<LedgerEntry>(entry, limits).ok()?.data
        else {
            return None;
        };
        let ScVal::ContractInstance(instance) = data.val else { return None };
        Some(match instance.executable {
            ContractExecutable::Wasm(hash) => Self::Wasm(Hash(hash.0)),
            ContractExecutable::StellarAsset => Self::Asset,
            ContractExecutable::ExternalRef(named) => {
                Self::NamedBy((&named.executable_owner).into())
            }
        })
    }

    /// What a contract runs once a ledger has closed, if that ledger shows it.
    pub fn after(ledger: &LakeLedger, contract: ContractId, limits: &Limits) -> Option<Self> {
        let own = Sighting::all_in(ledger, limits).into_iter().filter(|it| it.contract == contract);
        // Headers commit to the events of upgrades, and not to entry changes.
        own.max_by_key(|it| (it.evidence != Evidence::Uncommitted, it.at)).map(|it| it.after)
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The host's upgrade event, or one change to an instance entry.
#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub(crate) contract: ContractId,
    /// With its position among the ledger's events, or among its changes.
    pub(super) at: (LedgerSeq, u32),
    /// `None` where the contract was created.
    pub(super) before: Option<Code>,
    pub(super) after: Code,
    /// `Uncommitted` for a change, and only for a change.
    pub(super) evidence: Evidence,
}

impl Sighting {
    pub(crate) fn all_in(ledger: &LakeLedger, limits: &Limits) -> Vec<Self> {
        let events = ledger.events.iter().filter_map(|row| Self::of_event(row, limits));
        events.chain(ledger.changes.iter().filter_map(|row| Self::of_change(row, limits))).collect()
    }

    /// An instance entry that nothing changed at this place.
    pub(super) fn of_instance(
        contract: ContractId,
        at: (LedgerSeq, u32),
        entry: &[u8],
        limits: &Limits,
    ) -> Option<Self> {
        let code = Code::of_instance(entry, limits)?;
        Some(Self {
            contract,
            at,
            before: Some(code),
            after: code,
            evidence: Evidence::Uncommitted,
        })
    }

    pub(crate) fn ledger(&self) -> LedgerSeq {
        self.at.0
    }

    fn of_event(row: &EventRow, limits: &Limits) -> Option<Self> {
        if !row.is_system() || *row.topic != *UPGRADE_TOPIC || row.evidence == Evidence::Uncommitted
        {
            return None;
        }
        let event = xdr::decode::<ContractEvent>(&row.event_xdr, limits).ok()?;
        let ContractEventBody::V0(body) = event.body;
        let [_, before, after] = body.topics.as_slice() else { return None };
        Some(Self {
            contract: row.contract?,
            at: (row.ledger, row.position),
            before: Some(code_named(before)),
            after: code_named(after),
            evidence: row.evidence,
        })
    }

    fn of_change(row: &EntryChangeRow, limits: &Limits) -> Option<Self> {
        let contract = row.contract.filter(|_| row.is_of_instance())?;
        let after = Code::of_instance(row.after_xdr.as_ref()?, limits)?;
        let before = match (row.change, &row.before_xdr) {
            (ChangeKind::Created, _) => None,
            (_, Some(entry)) => Some(Code::of_instance(entry, limits)?),
            // Nothing changes an entry while it is archived.
            (_, None) => Some(after),
        };
        let at = (row.ledger, row.position);
        Some(Self { contract, at, before, after, evidence: Evidence::Uncommitted })
    }
}

/// An upgrade event has an executable as a list of its kind and what that kind needs.
fn code_named(executable: &ScVal) -> Code {
    let ScVal::Vec(Some(parts)) = executable else { return Code::Unrecognised };
    let [ScVal::Symbol(kind), rest @ ..] = parts.as_slice() else { return Code::Unrecognised };
    let code = match (kind.as_slice(), rest) {
        (b"Wasm", [ScVal::Bytes(hash)]) => {
            hash.as_slice().try_into().ok().map(Hash).map(Code::Wasm)
        }
        (b"StellarAsset", []) => Some(Code::Asset),
        (b"ExternalRef", [ScVal::Map(Some(fields))]) => {
            fields.iter().find_map(|field| match &field.val {
                ScVal::Address(owner) => Some(Code::NamedBy(owner.into())),
                _ => None,
            })
        }
        _ => None,
    };
    code.unwrap_or(Code::Unrecognised)
}
