//! One pass of a source over consecutive ledgers: first who is admitted, then what they said.

use std::ops::Range;

use stellar_xdr::HostFunction;

use super::{Lookalike, Projection, Projector, Unrecognised, search::Searches};
use crate::{
    ContractId, LedgerSeq,
    decoder::{
        Admission, DecodeError, Event, LedgerInput, Operation, Output, WholeLedger, shape::Handling,
    },
    lake::{EventRow, Evidence},
    movements::Gap,
    registry::{self, Announced, Announcement, Member, Reason},
    served::Place,
};

/// Whether a run also lists the [`Lookalike`]s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookalikes {
    Ignored,
    Listed,
}

pub(super) fn project(
    projector: &Projector,
    ledgers: &[LedgerInput],
    known: &Announced,
    lookalikes: Lookalikes,
) -> Projection {
    let Some(first) = ledgers.first().map(|ledger| ledger.link().ledger) else {
        return Projection::default();
    };
    let context = &*projector.context;
    let mut run = Projecting {
        projector,
        known,
        first,
        lookalikes,
        learned: Announced::default(),
        searches: Searches::new(projector),
        projection: Projection::default(),
    };
    for ledger in ledgers {
        run.searches.begin_ledger();
        run.whole_ledger(ledger);
        for group in ledger.groups(projector.needs()) {
            run.operation(Operation { context, ledger, group, understood: &[] });
        }
    }
    run.projection
}

struct Projecting<'a> {
    projector: &'a Projector,
    known: &'a Announced,
    first: LedgerSeq,
    lookalikes: Lookalikes,
    learned: Announced,
    searches: Searches<'a>,
    projection: Projection,
}

/// An admitted contract's event or call, and what its shapes make of it.
type Admitted<'a> = (Option<u32>, ContractId, Result<Event<'a>, DecodeError>);

impl Projecting<'_> {
    fn whole_ledger(&mut self, ledger: &LedgerInput) {
        let context = &*self.projector.context;
        let sink = self.projection.sink();
        let mut whole = WholeLedger { context, ledger, sink, gaps: Vec::new() };
        self.projector.decoder.ledger(&mut whole);
        for Gap { tx_hash, tx_index, op_index, lacks, .. } in whole.gaps {
            self.projection.unrecognised.push(Unrecognised {
                ledger: ledger.link().ledger,
                place: Place {
                    tx_hash,
                    tx_index,
                    op_index: op_index.unwrap_or(0),
                    event_index: None,
                },
                contract: None,
                why: format!("its movements cannot be derived from this export: {lacks}"),
            });
        }
    }

    fn operation(&mut self, op: Operation) {
        let decoder = self.projector.decoder.as_ref();
        let first_row = self.projection.rows.len();
        let first_finding = self.projection.unrecognised.len();
        let mut understood = Vec::new();
        for (index, contract, event) in own_call(op).into_iter().chain(self.admit(op)) {
            match event {
                Ok(event) => understood.push(event),
                Err(error) => self.report(op, op.place(index), Some(contract), error),
            }
        }
        let op = Operation { understood: &understood, ..op };
        self.read(op, None, |out| decoder.operation(op, out));
        for event in understood.iter().filter(|event| event.shape.handling != Handling::Ignored) {
            self.read(op, Some(event), |out| decoder.event(event, op, out));
        }
        self.projection.rows[first_row..].sort_by(|a, b| a.origin.id.cmp(&b.origin.id));
        self.projection.unrecognised[first_finding..].sort_by_key(|it| it.place.event_index);
    }

    /// The operation's events whose emitters are admitted, in order. An announcement holds for the
    /// whole operation, so the search goes round until it admits no one new.
    fn admit<'e>(&mut self, op: Operation<'e>) -> Vec<Admitted<'e>> {
        if self.projector.source.admission == Admission::Watch {
            return watched(op);
        } else if self.projector.context.listed.is_empty() && self.lookalikes == Lookalikes::Ignored
        {
            return Vec::new();
        }
        self.searches.queue(op);
        let mut admitted = Vec::new();
        let mut waiting = op.events().collect::<Vec<_>>();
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
        waiting.retain(|row| !row.is_system() && row.evidence != Evidence::Uncommitted);
        if self.lookalikes == Lookalikes::Listed {
            for row in waiting {
                Lookalike::note(&mut self.projection.lookalikes, row, op);
            }
        }
        admitted.sort_by_key(|(row, _)| row.event_index);
        for (row, _) in &admitted {
            if self.member(row.contract).is_some_and(|member| member.tokens.is_empty()) {
                self.derive(row, op);
            }
        }
        let with_tokens = |(row, mut event): (&EventRow, Result<Event<'e>, DecodeError>)| {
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
    ) -> Option<Result<Event<'e>, DecodeError>> {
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
        // The derivation is proven even if an unhashed entry change suggested which tokens to try.
        self.announce(member, op, row, Evidence::Proven);
        true
    }

    fn announce(&mut self, member: Member, op: Operation, row: &EventRow, evidence: Evidence) {
        let place = op.place(Some(row.event_index));
        let position = usize::from(member.reason == Reason::Derived);
        let mut out = Output { op, place, evidence, sink: self.projection.sink() };
        out.push(position, Announcement::from(&member));
        self.learned.add(op.ledger.link().ledger, member);
    }

    fn announced(&self, contract: &ContractId) -> Option<&Member> {
        let earlier = self.known.get(contract).filter(|(ledger, _)| *ledger < self.first);
        earlier.or_else(|| self.learned.get(contract)).map(|(_, member)| member)
    }

    fn member(&self, contract: Option<ContractId>) -> Option<&Member> {
        registry::in_force(
            self.projector.context.listed.get(&contract?),
            self.announced(&contract?),
        )
    }

    /// Runs `reading`. If it fails, its rows are dropped and the failure is reported.
    fn read(
        &mut self,
        op: Operation,
        event: Option<&Event>,
        reading: impl FnOnce(&mut Output) -> Result<(), DecodeError>,
    ) {
        let rows_before = self.projection.rows.len();
        let place = op.place(event.and_then(|event| event.index));
        let evidence = event.map_or(Evidence::Proven, |event| event.evidence);
        let mut out = Output { op, place, evidence, sink: self.projection.sink() };
        if let Err(error) = reading(&mut out) {
            self.projection.rows.truncate(rows_before);
            self.report(op, place, event.map(Event::contract), error);
        }
    }

    fn report(
        &mut self,
        op: Operation,
        place: Place,
        contract: Option<ContractId>,
        why: DecodeError,
    ) {
        let (ledger, DecodeError(why)) = (op.ledger.link().ledger, why);
        self.projection.unrecognised.push(Unrecognised { ledger, place, contract, why });
    }
}

/// The operation's own call, if it is to a listed contract. Authorization trees prove no call.
fn own_call(op: Operation<'_>) -> Option<Admitted<'_>> {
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
fn watched(op: Operation<'_>) -> Vec<Admitted<'_>> {
    let read = |row: &EventRow| {
        let contract = row.contract.filter(|contract| op.watches(contract))?;
        let role = "token".to_owned();
        let tokens = Vec::new();
        let token = Member { contract, role, tokens, reason: Reason::Added, parent: None };
        Some((Some(row.event_index), contract, Ok(Event::read(row, token, op).ok()?)))
    };
    op.events().filter(|row| op.shapes().may_start_with(&row.topic)).filter_map(read).collect()
}
