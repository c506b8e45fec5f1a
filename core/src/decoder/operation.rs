//! What a decoder is shown.

use stellar_xdr::{
    ContractDataEntry, InvokeHostFunctionOp, LedgerEntry, LedgerEntryData, OperationBody, ReadXdr,
    ScMap, ScVal,
};

use super::{Context, DecodeError, Event, LedgerInput, input::Group, shape::Shapes};
use crate::{
    ContractId, Network, Timestamp,
    lake::{ChangeKind, EntryChangeRow, EventRow, OperationRow},
    registry::Listed,
    served::Place,
    xdr,
};

/// One operation of a successful transaction, cut down to what its source declared that it needs.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub(crate) context: &'a Context,
    pub(crate) ledger: &'a LedgerInput,
    pub(crate) group: &'a Group,
    /// The call and the events of admitted contracts that have a declared shape, in order.
    pub(crate) understood: &'a [Event<'a>],
}

impl<'a> Operation<'a> {
    pub(crate) fn network(self) -> &'a Network {
        &self.context.network
    }

    pub(crate) fn listed(self) -> &'a Listed {
        &self.context.listed
    }

    pub(crate) fn shapes(self) -> &'a Shapes {
        &self.context.shapes
    }

    pub(crate) fn watches(self, asset: &ContractId) -> bool {
        self.context.watch.covers(asset)
    }

    pub(crate) fn closed_at(self) -> Timestamp {
        self.ledger.link().closed_at
    }

    pub(crate) fn row(self) -> Option<&'a OperationRow> {
        let row = self.ledger.operations[self.group.operation.clone()].first();
        row.filter(|row| self.context.needs.takes_operation(row))
    }

    pub(crate) fn events(self) -> impl Iterator<Item = &'a EventRow> {
        let rows = self.ledger.events[self.group.events.clone()].iter();
        rows.filter(move |row| self.context.needs.takes_event(row))
    }

    pub(crate) fn changes(self) -> impl Iterator<Item = &'a EntryChangeRow> {
        let rows = self.ledger.changes[self.group.changes.clone()].iter();
        rows.filter(move |row| self.context.needs.takes_change(row))
    }

    /// The body of a contract call.
    pub(crate) fn invocation(self) -> Option<InvokeHostFunctionOp> {
        match self.decode(&self.row()?.body_xdr).ok()? {
            OperationBody::InvokeHostFunction(invocation) => Some(invocation),
            _ => None,
        }
    }

    /// The entries that the operation wrote in a contract's storage, each with its value before.
    pub(crate) fn written(
        self,
        contract: ContractId,
    ) -> impl Iterator<Item = (ContractDataEntry, Option<ScVal>)> {
        let data = move |bytes: &[u8]| match self.decode::<LedgerEntry>(bytes).ok()?.data {
            LedgerEntryData::ContractData(data) => Some(data),
            _ => None,
        };
        self.changes()
            .filter(move |row| row.contract == Some(contract) && row.change != ChangeKind::Restored)
            .filter_map(move |row| {
                let before = row.before_xdr.as_deref().and_then(data).map(|entry| entry.val);
                Some((data(row.after_xdr.as_deref()?)?, before))
            })
    }

    /// A contract's instance storage, if the operation rewrote it.
    pub(crate) fn instance(self, contract: ContractId) -> Option<ScMap> {
        self.written(contract).find_map(|(entry, _)| match (entry.key, entry.val) {
            (ScVal::LedgerKeyContractInstance, ScVal::ContractInstance(it)) => it.storage,
            _ => None,
        })
    }

    /// Decodes one of the rows' XDR columns.
    pub(crate) fn decode<T: ReadXdr>(self, bytes: &[u8]) -> Result<T, DecodeError> {
        xdr::decode(bytes, &self.context.limits)
            .map_err(|error| DecodeError::new(format!("unreadable XDR: {error}")))
    }

    pub(crate) fn place(self, event_index: Option<u32>) -> Place {
        let Group { tx_hash, tx_index, op_index, .. } = *self.group;
        Place { tx_hash, tx_index, op_index, event_index }
    }
}
