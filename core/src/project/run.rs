//! One pass of a source over consecutive ledgers: first who is admitted, then what they said.

use super::{Event, LedgerInput, Operation, Output, Projection, Projector, Unknown, Unrecognised};
use crate::{
    ContractId, LedgerSeq,
    lake::{EventRow, Evidence},
    registry::{self, Announced, Announcement, Member},
    served::Place,
};

pub(super) fn project(
    projector: &Projector,
    ledgers: &[LedgerInput],
    known: &Announced,
) -> Projection {
    let Some(first) = ledgers.first().map(|ledger| ledger.link().ledger) else {
        return Projection::default();
    };
    let (learned, projection) = Default::default();
    let mut run = Run { projector, known, first, learned, projection };
    for ledger in ledgers {
        for group in &ledger.groups {
            run.operation(Operation { projector, ledger, group });
        }
    }
    run.projection
}

struct Run<'a> {
    projector: &'a Projector,
    known: &'a Announced,
    first: LedgerSeq,
    learned: Announced,
    projection: Projection,
}

impl Run<'_> {
    fn operation(&mut self, op: Operation) {
        let decoder = self.projector.source.decoder.as_ref();
        let first_row = self.projection.rows.len();
        let admitted = self.admit(op);
        self.read(op, op.place(None), Evidence::Proven, None, |out| decoder.operation(op, out));
        for (row, event) in admitted {
            let place = op.place(Some(row.event_index));
            self.read(op, place, row.evidence, row.contract, |out| decoder.event(&event?, op, out));
        }
        self.projection.rows[first_row..].sort_by(|a, b| a.origin.id.cmp(&b.origin.id));
    }

    /// The operation's events whose emitters are admitted, decoded. An announcement holds for the
    /// whole operation, so the search goes round until it admits no one new.
    fn admit<'e>(&mut self, op: Operation<'e>) -> Vec<(&'e EventRow, Result<Event, Unknown>)> {
        let mut admitted = Vec::new();
        if self.projector.listed.is_empty() {
            return admitted;
        }
        let mut waiting: Vec<_> = op.events().collect();
        loop {
            let before = waiting.len();
            waiting.retain(|row| {
                let event = self.decode_if_admitted(row, op);
                event.map(|event| admitted.push((*row, event))).is_none()
            });
            // An announcement is better evidence than a derivation, so it gets the first chance.
            if waiting.len() == before && !waiting.iter().any(|row| self.derive(row, op)) {
                break;
            }
        }
        for (row, event) in &mut admitted {
            if self.member(row.contract).is_some_and(|member| member.tokens.is_empty()) {
                self.derive(row, op);
            }
            if let (Ok(event), Some(member)) = (event, self.member(row.contract)) {
                event.emitter.clone_from(member);
            }
        }
        admitted
    }

    fn decode_if_admitted(
        &mut self,
        row: &EventRow,
        op: Operation,
    ) -> Option<Result<Event, Unknown>> {
        let event = Event::decode(row, self.member(row.contract)?.clone(), op);
        let decoder = &self.projector.source.decoder;
        if let Some(member) = event.as_ref().ok().and_then(|event| decoder.announced(event)) {
            self.announce(member, op, row, row.evidence);
        }
        Some(event)
    }

    fn derive(&mut self, row: &EventRow, op: Operation) -> bool {
        let decoder = &self.projector.source.decoder;
        let unannounced = row.contract.filter(|emitter| self.announced(emitter).is_none());
        let Some(member) = unannounced.and_then(|emitter| decoder.derive(emitter, op)) else {
            return false;
        };
        // An address is proof of itself, whatever told us where to look.
        self.announce(member, op, row, Evidence::Proven);
        true
    }

    fn announce(&mut self, member: Member, op: Operation, row: &EventRow, evidence: Evidence) {
        let place = op.place(Some(row.event_index));
        let position = usize::from(row.contract == Some(member.contract));
        let mut out = Output { op, place, evidence, projection: &mut self.projection };
        out.push(position, Announcement::from(&member));
        self.learned.add(op.ledger.link().ledger, member);
    }

    fn announced(&self, contract: &ContractId) -> Option<&Member> {
        let earlier = self.known.get(contract).filter(|(ledger, _)| *ledger < self.first);
        earlier.or_else(|| self.learned.get(contract)).map(|(_, member)| member)
    }

    fn member(&self, contract: Option<ContractId>) -> Option<&Member> {
        registry::in_force(self.projector.listed.get(&contract?), self.announced(&contract?))
    }

    /// Keeps all the rows that one reading gives, or none and a finding.
    fn read(
        &mut self,
        op: Operation,
        place: Place,
        evidence: Evidence,
        contract: Option<ContractId>,
        reading: impl FnOnce(&mut Output) -> Result<(), Unknown>,
    ) {
        let rows_before = self.projection.rows.len();
        let mut out = Output { op, place, evidence, projection: &mut self.projection };
        if let Err(Unknown(why)) = reading(&mut out) {
            self.projection.rows.truncate(rows_before);
            let ledger = op.ledger.link().ledger;
            self.projection.unrecognised.push(Unrecognised { ledger, place, contract, why });
        }
    }
}
