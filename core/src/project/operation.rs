//! What a decoder is shown.

use stellar_xdr::{ContractEvent, ContractEventBody, ReadXdr, ScVal};

use super::{LedgerInput, Projector, Unknown, input::Group};
use crate::{
    ContractId, Network, Timestamp,
    lake::{EntryChangeRow, EventRow, OperationRow},
    registry::Member,
    served::Place,
    xdr,
};

/// One operation of a successful transaction, cut down to what its source declared that it needs.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub(super) projector: &'a Projector,
    pub(super) ledger: &'a LedgerInput,
    pub(super) group: &'a Group,
}

impl<'a> Operation<'a> {
    pub(crate) fn network(self) -> &'a Network {
        &self.projector.network
    }

    pub(crate) fn closed_at(self) -> Timestamp {
        self.ledger.link().closed_at
    }

    pub(crate) fn row(self) -> Option<&'a OperationRow> {
        let row = self.ledger.operations[self.group.operation.clone()].first();
        row.filter(|row| self.projector.needs().takes_operation(row))
    }

    pub(crate) fn events(self) -> impl Iterator<Item = &'a EventRow> {
        let rows = self.ledger.events[self.group.events.clone()].iter();
        rows.filter(move |row| self.projector.needs().takes_event(row))
    }

    pub(crate) fn changes(self) -> impl Iterator<Item = &'a EntryChangeRow> {
        let rows = self.ledger.changes[self.group.changes.clone()].iter();
        rows.filter(move |row| self.projector.needs().takes_change(row))
    }

    /// Decodes one of the rows' XDR columns.
    pub(crate) fn decode<T: ReadXdr>(self, bytes: &[u8]) -> Result<T, Unknown> {
        xdr::decode(bytes, &self.projector.limits)
            .map_err(|error| Unknown::new(format!("unreadable XDR: {error}")))
    }

    pub(super) fn place(self, event_index: Option<u32>) -> Place {
        let Group { tx_hash, tx_index, op_index, .. } = *self.group;
        Place { tx_hash, tx_index, op_index, event_index }
    }
}

/// A decoded event of an admitted contract.
pub(crate) struct Event {
    pub(crate) emitter: Member,
    pub(crate) topics: Vec<ScVal>,
    pub(crate) data: ScVal,
}

impl Event {
    pub(super) fn decode(row: &EventRow, emitter: Member, op: Operation) -> Result<Self, Unknown> {
        let ContractEventBody::V0(body) = op.decode::<ContractEvent>(&row.event_xdr)?.body;
        Ok(Self { emitter, topics: body.topics.into(), data: body.data })
    }

    pub(crate) fn contract(&self) -> ContractId {
        self.emitter.contract
    }
}
