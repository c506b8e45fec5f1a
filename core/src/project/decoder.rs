//! What a source implements.

use serde_json::Map;

use super::{Event, Operation, Projection, WholeLedger};
use crate::{
    ClassicAsset, ContractId,
    lake::{EventRow, Evidence},
    registry::Member,
    served::{Fact, Origin, Place, ProtocolEvent, ServedRow, Undecoded, UndecodedReason},
    table::{Json, Label},
};

/// One protocol's pure decoder. It holds no state: the projector keeps the registry, and shows it
/// only the events of admitted contracts.
pub(crate) trait Decoder: Send + Sync {
    /// Proves from its address that an emitter descends from a trust root.
    fn derive(&self, _emitter: ContractId, _topic: &str, _op: Operation) -> Option<Member> {
        None
    }

    /// The tokens with which an unlisted emitter is worth a [`Self::search`].
    fn claimed_tokens(&self, _event: &EventRow, _op: Operation) -> Option<Vec<ContractId>> {
        None
    }

    /// As [`Self::derive`], where that is costly. The projector limits and caches these calls, so
    /// the result must not depend on what the operation did.
    fn search(
        &self,
        _emitter: ContractId,
        _tokens: &[ContractId],
        _op: Operation,
    ) -> Option<Member> {
        None
    }

    /// Reads one event or call that has a declared shape. `Ok` without a row declares that it
    /// needs none.
    fn event(&self, event: &Event, _op: Operation, out: &mut Output) -> Result<(), Unknown> {
        out.record(event);
        Ok(())
    }

    /// Reads the operation itself: its body, result or entry changes.
    fn operation(&self, _op: Operation, _out: &mut Output) -> Result<(), Unknown> {
        Ok(())
    }

    /// Reads all of a ledger's entry changes.
    fn ledger(&self, _ledger: &mut WholeLedger) {}
}

/// Why something was not understood. It becomes a finding and never stops ingest.
#[derive(Debug)]
pub(crate) struct Unknown(pub(super) String);

impl Unknown {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}

/// Takes the rows read from one event or operation.
pub(crate) struct Output<'a> {
    pub(super) op: Operation<'a>,
    pub(super) place: Place,
    pub(super) evidence: Evidence,
    pub(super) projection: &'a mut Projection,
}

impl Output<'_> {
    /// `position` tells apart the rows of one event or operation. Take it from the raw data, so
    /// that skipping an item renumbers no other.
    pub(crate) fn push(&mut self, position: usize, fact: impl Into<Fact>) {
        let link = self.op.ledger.link();
        let origin = Origin {
            source: self.op.projector.name().clone(),
            id: self.place.row_id(link.ledger, position),
            ledger: link.ledger,
            closed_at: link.closed_at,
            evidence: self.evidence,
        };
        self.projection.rows.push(ServedRow { origin, place: Some(self.place), fact: fact.into() });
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
    ) -> Result<(), Unknown> {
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
        let (contract, role) = (event.contract(), event.emitter.role.clone().into());
        self.push(position, ProtocolEvent { contract, role, kind, fields: fields.into() });
    }

    /// Notes that a token's event may be a movement that has no row. This is no finding, because any
    /// stranger can emit one.
    pub(crate) fn note_unreadable(&mut self, event: &Event) {
        self.projection.annotations.undecoded.insert(Undecoded {
            source: self.op.projector.name().clone(),
            ledger: self.op.ledger.link().ledger,
            tx_hash: Some(self.place.tx_hash),
            contract: Some(event.contract()),
            kind: None,
            reason: UndecodedReason::Unreadable,
        });
    }

    /// The rows that follow rest on entry changes, to which the header does not commit.
    pub(crate) fn rests_on_changes(&mut self) {
        self.evidence = Evidence::Uncommitted;
    }

    /// A classic asset's key. The asset's name goes into the dictionary.
    pub(crate) fn asset(&mut self, asset: impl Into<ClassicAsset>) -> ContractId {
        let asset = asset.into();
        let key = asset.contract_id(self.op.network());
        self.projection.assets.insert(key, asset);
        key
    }
}
