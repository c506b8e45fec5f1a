//! Holds a contract call's return value and events to the hash in its result.

use bytes::Bytes;
use stellar_xdr::{ContractEvent, ContractEventType, OperationType};

use super::{
    Extraction, count,
    error::{Check, CheckFailure},
    events::events_of_first_operation,
    rewrite,
    transaction::AppliedTx,
};
use crate::{
    Hash,
    lake::Evidence,
    xdr::{self, Node, Part},
};

/// Later calls emit the shapes that exports rewrite older events into. The header's protocol decides
/// this, because nothing commits to the version of the meta.
const LAST_REWRITTEN_PROTOCOL: u32 = 22;

/// A successful call whose events are accounted for.
pub(super) struct ProvenCall<'a> {
    pub(super) return_value: Node<'a>,
    pub(super) original_events: Option<Bytes>,
    evidence: Evidence,
    /// How many leading events the export added.
    corrections: usize,
}

impl ProvenCall<'_> {
    pub(super) fn evidence_of(&self, event_index: u32) -> Evidence {
        if (event_index as usize) < self.corrections {
            Evidence::Uncommitted
        } else {
            self.evidence
        }
    }
}

/// What a call's result commits to, given its events.
struct Commitment<'a> {
    hash: Hash,
    return_value: Node<'a>,
}

impl<'a> Commitment<'a> {
    fn covers(&self, events: &[Node]) -> bool {
        let count = count(events.len()).to_be_bytes();
        let head = [self.return_value.bytes(), &count];
        Hash::of(head.into_iter().chain(events.iter().map(|event| event.bytes()))) == self.hash
    }

    fn call(&self, evidence: Evidence) -> ProvenCall<'a> {
        ProvenCall {
            return_value: self.return_value,
            original_events: None,
            evidence,
            corrections: 0,
        }
    }
}

impl<'a> Extraction<'a> {
    /// `None` unless the transaction is a successful contract call.
    pub(super) fn prove_call(
        &self,
        tx: &AppliedTx<'a>,
    ) -> Result<Option<ProvenCall<'a>>, CheckFailure> {
        let Some(hash) = success_hash(tx) else { return Ok(None) };
        let refuse = |what: &str| Check::Events.failed(format!("transaction {}: {what}", tx.hash));
        let return_value =
            tx.meta.find(Part::ReturnValue).ok_or_else(|| refuse("its return value is missing"))?;
        let commitment = Commitment { hash, return_value };
        let events: Vec<_> = events_of_first_operation(tx).collect();
        if commitment.covers(&events) {
            return Ok(Some(commitment.call(Evidence::Proven)));
        }
        let is_backfilled = tx.meta.tag()? == 4;
        let matched = if !is_backfilled {
            None
        } else if self.header.applied_protocol <= LAST_REWRITTEN_PROTOCOL {
            self.match_rewritten(tx, &commitment, &events)?
        } else {
            self.match_after_corrections(&commitment, &events)?
        };
        let mismatch = || refuse("its events and return value do not match its result");
        matched.map(Some).ok_or_else(mismatch)
    }

    /// Before protocol 23, exports rewrite asset contracts' events into the later shapes. The
    /// originals survive among the diagnostics, if the export has any.
    fn match_rewritten(
        &self,
        tx: &AppliedTx<'a>,
        commitment: &Commitment<'a>,
        events: &[Node],
    ) -> Result<Option<ProvenCall<'a>>, CheckFailure> {
        let exported = self.decode_events(events)?;
        if tx.meta.find(Part::Diagnostic).is_none() {
            let is_possible = exported.iter().any(|it| rewrite::may_be_rewritten(it, self.network));
            return Ok(is_possible.then(|| commitment.call(Evidence::Unproven)));
        }
        let originals: Vec<_> = tx.meta.children(Part::Diagnostic).filter_map(emitted).collect();
        let rewritten = self.decode_events(&originals)?.into_iter();
        if !commitment.covers(&originals)
            || !rewritten.map(|event| rewrite::to_protocol_23(event, self.network)).eq(exported)
        {
            return Ok(None);
        }
        let mut list = count(originals.len()).to_be_bytes().to_vec();
        list.extend(originals.iter().flat_map(|event| event.bytes()));
        Ok(Some(ProvenCall {
            original_events: Some(list.into()),
            ..commitment.call(Evidence::Proven)
        }))
    }

    /// Exports put a correcting mint or burn in front of the events of a call that restored a corrupt
    /// balance. The call's own events follow unchanged, so they can still be proven.
    fn match_after_corrections(
        &self,
        commitment: &Commitment<'a>,
        events: &[Node],
    ) -> Result<Option<ProvenCall<'a>>, CheckFailure> {
        if !self
            .network
            .corrupt_restore_ledgers()
            .is_some_and(|it| it.contains(self.header.sequence))
        {
            return Ok(None);
        }
        let exported = self.decode_events(events)?;
        let most = exported.iter().take_while(|it| rewrite::changes_supply(it, self.network));
        let corrections = (1..=most.count()).find(|added| commitment.covers(&events[*added..]));
        Ok(corrections
            .map(|corrections| ProvenCall { corrections, ..commitment.call(Evidence::Proven) }))
    }

    fn decode_events(&self, events: &[Node]) -> Result<Vec<ContractEvent>, CheckFailure> {
        events.iter().map(|event| Ok(xdr::decode(event.bytes(), self.limits)?)).collect()
    }
}

/// The hash in a successful `InvokeHostFunction` result: after `opINNER`, the type and success.
fn success_hash(tx: &AppliedTx) -> Option<Hash> {
    if !tx.successful {
        return None;
    }
    let result = tx.operation_results().next()?;
    let tags = [0, 4, 8].map(|offset| result.i32_at(offset).ok());
    let is_call = tags == [0, OperationType::InvokeHostFunction as i32, 0].map(Some);
    if is_call { result.array_at(12).ok().map(Hash) } else { None }
}

/// The event in a diagnostic that copies one which a successful call emitted.
fn emitted(diagnostic: Node) -> Option<Node> {
    if diagnostic.tag() != Ok(1) {
        return None;
    }
    let event = diagnostic.find(Part::Event)?;
    let type_at = if event.i32_at(4).ok()? == 1 { 40 } else { 8 };
    (event.i32_at(type_at).ok()? != ContractEventType::Diagnostic as i32).then_some(event)
}
