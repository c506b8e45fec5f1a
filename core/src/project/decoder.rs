//! What a source implements.

use super::{Event, Operation, Projection};
use crate::{
    ClassicAsset, ContractId,
    lake::Evidence,
    registry::Member,
    served::{Fact, Origin, Place, ServedRow},
};

/// One protocol's pure decoder. It holds no state: the projector keeps the registry, and shows it
/// only the events of admitted contracts.
pub(crate) trait Decoder: Send + Sync {
    /// The contract that an event announces. It is admitted for the whole operation.
    fn announced(&self, _event: &Event) -> Option<Member> {
        None
    }

    /// Proves from its address that an emitter descends from a trust root.
    fn derive(&self, _emitter: ContractId, _op: Operation) -> Option<Member> {
        None
    }

    /// Reads one event. `Ok` without a row declares that the event needs none.
    fn event(&self, _event: &Event, _op: Operation, _out: &mut Output) -> Result<(), Unknown> {
        Err(Unknown::new("the source reads no events"))
    }

    /// Reads the operation itself: its body, result or entry changes.
    fn operation(&self, _op: Operation, _out: &mut Output) -> Result<(), Unknown> {
        Ok(())
    }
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

    /// A classic asset's key. The asset's name goes into the dictionary.
    pub(crate) fn asset(&mut self, asset: impl Into<ClassicAsset>) -> ContractId {
        let asset = asset.into();
        let key = asset.contract_id(self.op.network());
        self.projection.assets.insert(key, asset);
        key
    }
}
