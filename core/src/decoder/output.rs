//! Where a decoder puts its rows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Map;

use super::{DecodeError, Event, Operation};
use crate::{
    ClassicAsset, ContractId,
    lake::Evidence,
    served::{Fact, Origin, Place, ProtocolEvent, ServedRow, Undecoded, UndecodedReason},
    table::{Json, Label},
};

/// The collections that a source's results go into.
pub(crate) struct Sink<'a> {
    pub(crate) rows: &'a mut Vec<ServedRow>,
    pub(crate) assets: &'a mut BTreeMap<ContractId, ClassicAsset>,
    pub(crate) undecoded: &'a mut BTreeSet<Undecoded>,
}

/// Takes the rows read from one event or operation.
pub(crate) struct Output<'a> {
    pub(crate) op: Operation<'a>,
    pub(crate) place: Place,
    pub(crate) evidence: Evidence,
    pub(crate) sink: Sink<'a>,
}

impl Output<'_> {
    /// `position` tells apart the rows of one event or operation. Take it from the raw data, so
    /// that skipping an item renumbers no other.
    pub(crate) fn push(&mut self, position: usize, fact: impl Into<Fact>) {
        let link = self.op.ledger.link();
        let origin = Origin {
            source: self.op.context.name.clone(),
            id: self.place.row_id(link.ledger, position),
            ledger: link.ledger,
            closed_at: link.closed_at,
            evidence: self.evidence,
        };
        self.sink.rows.push(ServedRow { origin, place: Some(self.place), fact: fact.into() });
    }

    /// Keeps an event's fields in `protocol_events`.
    pub(crate) fn record(&mut self, event: &Event) {
        for (position, fields) in event.rows.iter().enumerate() {
            self.record_as(event.shape.kind.clone(), event, position, fields.json());
        }
    }

    /// Keeps an event's one row of fields, and some that were worked out.
    pub(crate) fn record_with(
        &mut self,
        event: &Event,
        added: impl IntoIterator<Item = (&'static str, Json)>,
    ) -> Result<(), DecodeError> {
        let mut fields = event.fields()?.json();
        fields.extend(added.into_iter().map(|(name, value)| (name.to_owned(), value)));
        self.record_as(event.shape.kind.clone(), event, 0, fields);
        Ok(())
    }

    pub(crate) fn record_as(
        &mut self,
        kind: Label,
        event: &Event,
        position: usize,
        fields: Map<String, Json>,
    ) {
        let contract = event.contract();
        let role = event.emitter.role.clone().into();
        self.push(position, ProtocolEvent { contract, role, kind, fields: fields.into() });
    }

    /// Notes that a token's event looks like a movement but has no row. It does not fail `verify`,
    /// because anyone can deploy a contract that emits one.
    pub(crate) fn note_unreadable(&mut self, event: &Event) {
        self.sink.undecoded.insert(Undecoded {
            source: self.op.context.name.clone(),
            ledger: self.op.ledger.link().ledger,
            tx_hash: Some(self.place.tx_hash),
            contract: Some(event.contract()),
            kind: None,
            reason: UndecodedReason::Unreadable,
        });
    }

    /// Call it before pushing rows that are read from entry changes, which no hash covers.
    pub(crate) fn mark_uncommitted(&mut self) {
        self.evidence = Evidence::Uncommitted;
    }

    /// A classic asset's key. The asset's name goes into the dictionary.
    pub(crate) fn asset(&mut self, asset: impl Into<ClassicAsset>) -> ContractId {
        let asset = asset.into();
        let key = asset.contract_id(self.op.network());
        self.sink.assets.insert(key, asset);
        key
    }
}
