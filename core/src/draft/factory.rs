//! Which events look like a factory's announcement. No spec says, so this only suggests.

use std::collections::BTreeSet;

use stellar_xdr::ScVal;

use super::{layout::Layout, names::mend, seen::Sighting};
use crate::{
    ContractId,
    decoder::{
        shape::{Fields, Pattern, Scalar},
        value,
    },
    lake::{ChangeKind, EventRow, LakeLedger},
};

const CREATING: [&str; 9] =
    ["new", "add", "create", "created", "deploy", "deployed", "launch", "launched", "opened"];
/// What a factory's field for its child is usually called, if the event's name does not tell.
const CHILDREN: [&str; 7] = ["contract", "address", "pair", "pool", "vault", "instance", "child"];
/// These are about a contract, and not what it made.
const PARTIES: [&str; 8] =
    ["admin", "owner", "account", "user", "signer", "member", "role", "liquidity"];

pub(super) struct Announcement {
    pub(super) field: String,
    /// Whether every such event named a contract that its operation had created.
    pub(super) is_observed: bool,
}

/// The contracts that an event's operation created, besides its emitter.
pub(super) fn created_beside(event: &EventRow, ledger: &LakeLedger) -> BTreeSet<ContractId> {
    let changes = ledger.changes.iter().filter(|it| it.change == ChangeKind::Created);
    let own =
        changes.filter(|it| (it.tx_index, it.op_index) == (Some(event.tx_index), event.op_index));
    let instances = own.filter(|it| it.is_of_instance() && it.contract != event.contract);
    instances.filter_map(|it| it.contract).collect()
}

/// Whether a topic, the body or one of its parts is a contract that the operation created.
pub(super) fn names_created(Sighting { topics, body, created, .. }: &Sighting) -> bool {
    let members = if let ScVal::Map(Some(entries)) = body { entries.as_slice() } else { &[] };
    let values = value::items(topics).iter().chain(value::items(body)).chain([body]);
    let values = values.chain(members.iter().map(|entry| &entry.val));
    values.filter_map(value::contract).any(|contract| created.contains(&contract))
}

pub(super) fn announcement(layout: &Layout) -> Option<Announcement> {
    let addresses = layout.fields().filter(|(_, it)| **it == Pattern::Scalar(Scalar::Address));
    let mut fields: Vec<_> = addresses.map(|(name, _)| name).collect();
    let found = |field: &str, is_observed| Announcement { field: field.to_owned(), is_observed };

    if let Some(Sighting { topics, body, created, .. }) = &layout.sightings.first {
        let row = Fields::rows([(&layout.topics, topics), (&layout.body, body)]).ok()?.pop()?;
        fields.retain(|name| row.contract(name).is_ok());
        let is_new = |name: &&&str| row.contract(name).is_ok_and(|it| created.contains(&it));
        if layout.sightings.creating == layout.sightings.count
            && let Some(field) = fields.iter().find(is_new)
        {
            return Some(found(field, true));
        }
    }

    let name = mend(&layout.name, "event");
    let words: Vec<_> = name.split('_').collect();
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(word));
    if !has_any(&CREATING) || has_any(&PARTIES) {
        return None;
    }
    let by_word = |list: &[&str]| {
        let is_named = |field: &&&str| field.split('_').any(|word| list.contains(&word));
        fields.iter().find(|it| list.contains(*it)).or_else(|| fields.iter().find(is_named))
    };
    // An unnamed field can be the child, and a body's is likelier than a topic.
    let unnamed = || fields.iter().find(|it| it.starts_with("data"));
    let field = by_word(&words).or_else(|| by_word(&CHILDREN)).or_else(unnamed)?;
    Some(found(field, false))
}
