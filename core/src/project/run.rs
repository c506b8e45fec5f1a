//! One pass of a source over consecutive ledgers: first who is admitted, then what they said.

use std::ops::Range;

use stellar_xdr::HostFunction;

use super::{
    Event, LedgerInput, Lookalike, Operation, Output, Projection, Projector, Unknown, Unrecognised,
    WholeLedger, search::Searches,
};
use crate::{
    ContractId, LedgerSeq,
    lake::{EventRow, Evidence},
    registry::{self, Announced, Announcement, Member, Reason},
    served::Place,
    sources::{Gate, shape::Outcome},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strangers {
    Ignored,
    Listed,
}

pub(super) fn project(
    projector: &Projector,
    ledgers: &[LedgerInput],
    known: &Announced,
    strangers: Strangers,
) -> Projection {
    let Some(first) = ledgers.first().map(|ledger| ledger.link().ledger) else {
        return Projection::default();
    };
    let (learned, searches, projection) = Default::default();
    let mut run = Run { projector, known, first, strangers, learned, searches, projection };
    for ledger in ledgers {
        run.searches.begin_ledger();
        projector.decoder.ledger(&mut WholeLedger {
            projector,
            ledger,
            projection: &mut run.projection,
        });
        for group in ledger.groups(projector.needs()) {
            run.operation(Operation { projector, ledger, group, understood: &[] });
        }
    }
    run.projection
}

struct Run<'a> {
    projector: &'a Projector,
    known: &'a Announced,
    first: LedgerSeq,
    strangers: Strangers,
    learned: Announced,
    searches: Searches,
    projection: Projection,
}

/// An admitted contract's event or call, and what its shapes make of it.
type Reading<'a> = (Option<u32>, ContractId, Result<Event<'a>, Unknown>);

impl Run<'_> {
    fn operation(&mut self, op: Operation) {
        let decoder = self.projector.decoder.as_ref();
        let (first_row, first_finding) =
            (self.projection.rows.len(), self.projection.unrecognised.len());
        let mut understood = Vec::new();
        for (index, contract, event) in own_call(op).into_iter().chain(self.admit(op)) {
            match event {
                Ok(event) => understood.push(event),
                Err(unknown) => self.report(op, op.place(index), Some(contract), unknown),
            }
        }
        let op = Operation { understood: &understood, ..op };
        self.read(op, None, |out| decoder.operation(op, out));
        for event in understood.iter().filter(|event| event.shape.outcome != Outcome::Ignored) {
            self.read(op, Some(event), |out| decoder.event(event, op, out));
        }
        self.projection.rows[first_row..].sort_by(|a, b| a.origin.id.cmp(&b.origin.id));
        self.projection.unrecognised[first_finding..].sort_by_key(|it| it.place.event_index);
    }

    /// The operation's events whose emitters are admitted, in order. An announcement holds for the
    /// whole operation, so the search goes round until it admits no one new.
    fn admit<'e>(&mut self, op: Operation<'e>) -> Vec<Reading<'e>> {
        if self.projector.source.gate == Gate::Watch {
            return watched(op);
        } else if self.projector.listed.is_empty() && self.strangers == Strangers::Ignored {
            return Vec::new();
        }
        self.searches.queue(op);
        let (mut admitted, mut waiting) = (Vec::new(), op.events().collect::<Vec<_>>());
        loop {
            let before = waiting.len();
            waiting.retain(|row| {
                let event = self.read_if_admitted(row, op);
                event.map(|event| admitted.push((*row, event))).is_none()
            });
            // An announcement is better evidence than a derivation, so it gets the first chance.
            if waiting.len() == before && !waiting.iter().any(|row| self.derive(row, op)) {
                break;
            }
        }
        // The host's events are not the contract's own, so a source need not have their shapes.
        admitted.retain(|(row, event)| event.is_ok() || !row.is_system());
        waiting.retain(|row| !row.is_system());
        for row in waiting.into_iter().filter(|_| self.strangers == Strangers::Listed) {
            Lookalike::note(&mut self.projection.lookalikes, row, op);
        }
        admitted.sort_by_key(|(row, _)| row.event_index);
        for (row, _) in &admitted {
            if self.member(row.contract).is_some_and(|member| member.tokens.is_empty()) {
                self.derive(row, op);
            }
        }
        let with_tokens = |(row, mut event): (&EventRow, Result<Event<'e>, Unknown>)| {
            let member = self.member(row.contract)?;
            if let Ok(event) = &mut event {
                event.emitter.tokens.clone_from(&member.tokens);
            }
            Some((Some(row.event_index), member.contract, event))
        };
        admitted.into_iter().filter_map(with_tokens).collect()
    }

    fn read_if_admitted<'e>(
        &mut self,
        row: &EventRow,
        op: Operation<'e>,
    ) -> Option<Result<Event<'e>, Unknown>> {
        let event = Event::read(row, self.member(row.contract)?.clone(), op);
        if let Some(member) = event.as_ref().ok().and_then(Event::announced) {
            self.announce(member, op, row, row.evidence);
        }
        Some(event)
    }

    fn derive(&mut self, row: &EventRow, op: Operation) -> bool {
        let unannounced = row.contract.filter(|emitter| self.announced(emitter).is_none());
        let derive = |emitter| {
            let derived = self.projector.decoder.derive(emitter, &row.topic, op);
            derived.or_else(|| self.searches.find(emitter, op))
        };
        let Some(member) = unannounced.and_then(derive) else {
            return false;
        };
        // An address is proof of itself, whatever told us where to look.
        self.announce(member, op, row, Evidence::Proven);
        true
    }

    fn announce(&mut self, member: Member, op: Operation, row: &EventRow, evidence: Evidence) {
        let place = op.place(Some(row.event_index));
        let position = usize::from(member.reason == Reason::Derived);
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
        event: Option<&Event>,
        reading: impl FnOnce(&mut Output) -> Result<(), Unknown>,
    ) {
        let rows_before = self.projection.rows.len();
        let place = op.place(event.and_then(|event| event.index));
        let evidence = event.map_or(Evidence::Proven, |event| event.evidence);
        let mut out = Output { op, place, evidence, projection: &mut self.projection };
        if let Err(unknown) = reading(&mut out) {
            self.projection.rows.truncate(rows_before);
            self.report(op, place, event.map(Event::contract), unknown);
        }
    }

    fn report(&mut self, op: Operation, place: Place, contract: Option<ContractId>, why: Unknown) {
        let (ledger, Unknown(why)) = (op.ledger.link().ledger, why);
        self.projection.unrecognised.push(Unrecognised { ledger, place, contract, why });
    }
}

/// The operation's own call, if it is to a listed contract. Authorization trees prove no call.
fn own_call(op: Operation<'_>) -> Option<Reading<'_>> {
    // Where a call's body has the contract, after three tags. Most calls are not worth decoding.
    const CALLEE: Range<usize> = 12..44;
    let callee = ContractId(op.row()?.body_xdr.get(CALLEE)?.try_into().ok()?);
    op.listed().get(&callee)?;
    let HostFunction::InvokeContract(call) = op.invocation()?.host_function else {
        return None;
    };
    Some((None, callee, Event::of_call(&call, op)?))
}

/// The token events of watched contracts. Whatever else a token emits is not the source's concern.
fn watched(op: Operation<'_>) -> Vec<Reading<'_>> {
    let read = |row: &EventRow| {
        let contract = row.contract.filter(|contract| op.projector.watch.covers(contract))?;
        let (role, tokens) = ("token".to_owned(), Vec::new());
        let token = Member { contract, role, tokens, reason: Reason::Added, parent: None };
        Some((Some(row.event_index), contract, Ok(Event::read(row, token, op).ok()?)))
    };
    op.events().filter(|row| op.shapes().may_open(&row.topic)).filter_map(read).collect()
}
