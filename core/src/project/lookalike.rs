//! Contracts that are not admitted, but whose events have a source's shapes.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    ContractId, LedgerSeq,
    decoder::{Operation, topics_and_body},
    lake::EventRow,
    served::Place,
};

/// An emitter that is not admitted: a fork, an impostor, or a deployment that the registry lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lookalike {
    /// With `place`, its first such event.
    pub ledger: LedgerSeq,
    pub place: Place,
    pub events: u64,
    /// What its events would be, and what it would be to the source.
    pub kinds: BTreeSet<String>,
    pub roles: BTreeSet<String>,
}

impl Lookalike {
    /// Adds what other ledgers showed of the same contract.
    pub fn merge(&mut self, other: Self) {
        if other.ledger < self.ledger {
            (self.ledger, self.place) = (other.ledger, other.place);
        }
        self.events += other.events;
        self.kinds.extend(other.kinds);
        self.roles.extend(other.roles);
    }

    pub(super) fn note(all: &mut BTreeMap<ContractId, Self>, row: &EventRow, op: Operation) {
        let Some(contract) = row.contract else { return };
        if !op.shapes().may_start_with(&row.topic) {
            return;
        }
        let Ok((topics, body)) = topics_and_body(row, op) else { return };
        let shapes: Vec<_> = op.shapes().distinctive_matches(&topics, &body).collect();
        if shapes.is_empty() {
            return;
        }
        let seen = Self {
            ledger: row.ledger,
            place: op.place(Some(row.event_index)),
            events: 1,
            kinds: shapes.iter().map(|shape| shape.kind.to_string()).collect(),
            roles: shapes.iter().flat_map(|shape| shape.roles.clone()).collect(),
        };
        match all.get_mut(&contract) {
            Some(known) => known.merge(seen),
            None => drop(all.insert(contract, seen)),
        }
    }
}
