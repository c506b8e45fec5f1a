//! The movements against the events of classic assets: a call's, and those that CAP-67 adds.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Address, ContractId, Network,
    lake::{EventRow, Evidence, LakeTable},
    movements::{Derived, Kind, Movement},
    xdr,
};
use ledgerproof_report::Fault;
use stellar_xdr::{ContractEvent, ContractEventBody, ScVal};

use super::{
    Audit, Step,
    entries::{Change, Holding, amount_of},
};

/// What an event and a movement both state.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Flow {
    kind: Kind,
    from: Option<Address>,
    to: Option<Address>,
    asset: ContractId,
    amount: i128,
}

impl Flow {
    fn of(movement: &Movement) -> Self {
        let Movement { kind, from, to, asset, amount, .. } = *movement;
        Self { kind, from, to, asset, amount }
    }

    /// The one balance that a mint or a burn changes.
    fn sole_holding(&self) -> Option<Holding> {
        Some(Holding::Asset { holder: self.from.xor(self.to)?, asset: self.asset })
    }
}

/// A transaction's fee events are added up into one.
pub(super) struct AssetEvent {
    flow: Flow,
    is_hashed: bool,
}

pub(super) type AssetEvents = BTreeMap<Step, Vec<AssetEvent>>;

impl Audit<'_> {
    pub(super) fn read_events(&mut self) -> AssetEvents {
        let mut events = AssetEvents::new();
        for row in &self.ledger.events {
            let Some(kind) = Kind::named(&row.topic) else { continue };
            let step = Step::new(row.tx_index, row.op_index);
            let is_hashed = row.evidence != Evidence::Uncommitted;
            let Some(flow) = self.flow(row, kind) else {
                // A call's may be any token's. The others come from stellar-core alone.
                if !is_hashed {
                    let what = format!("this {} event is not that of a classic asset", kind.name());
                    let finding =
                        self.finding(LakeTable::ContractEvents, step, Fault::Phantom, what);
                    self.findings.push(finding);
                }
                continue;
            };
            let of_step = events.entry(step).or_default();
            match of_step.last_mut().map(|last| &mut last.flow) {
                Some(charge)
                    if kind == Kind::Fee && *charge == (Flow { amount: charge.amount, ..flow }) =>
                {
                    charge.amount = charge.amount.wrapping_add(flow.amount);
                }
                _ => of_step.push(AssetEvent { flow, is_hashed }),
            }
        }
        events
    }

    fn flow(&mut self, row: &EventRow, kind: Kind) -> Option<Flow> {
        let event: ContractEvent = xdr::decode(&row.event_xdr, &self.decoder.limits).ok()?;
        let ContractEventBody::V0(body) = &event.body;
        let (parties, asset) = match (kind, body.topics.as_slice()) {
            (Kind::Fee, [_, parties @ ..]) => (parties, self.assets.lumens),
            (_, [_, parties @ .., ScVal::String(name)]) => {
                (parties, self.assets.key_of_name(name)?)
            }
            _ => return None,
        };
        if event.contract_id.as_ref().map(ContractId::from) != Some(asset) {
            return None;
        }
        let (kind, from, to) = match (kind, parties) {
            (Kind::Transfer, [ScVal::Address(from), ScVal::Address(to)]) => {
                // Before protocol 23, a call's payment by or to the issuer stayed a transfer.
                let issuer = self.assets.issuer(asset);
                let [from, to] = [from, to].map(|party| Some(Address::from(party)));
                match (from == issuer, to == issuer) {
                    (true, false) => (Kind::Mint, None, to),
                    (false, true) => (Kind::Burn, from, None),
                    _ => (kind, from, to),
                }
            }
            // Before protocol 23, the admin came before the holder.
            (Kind::Mint, [.., ScVal::Address(to)]) => (kind, None, Some(to.into())),
            (Kind::Burn | Kind::Clawback, [.., ScVal::Address(from)])
            | (Kind::Fee, [ScVal::Address(from)]) => (kind, Some(from.into()), None),
            _ => return None,
        };
        Some(Flow { kind, from, to, asset, amount: amount_of(&body.data)? })
    }

    pub(super) fn compare_events(
        &mut self,
        derived: &Derived,
        mut events: AssetEvents,
        changes: &[Change],
    ) {
        let mut steps = BTreeMap::<Step, Vec<Flow>>::new();
        let corrupt = self.decoder.network.corrupt_restore_ledgers();
        if corrupt.is_some_and(|ledgers| ledgers.contains(self.ledger.sequence())) {
            take_corrections(derived, &mut events, changes);
        }
        for movement in &derived.movements {
            let step = Step::new(movement.tx_index, movement.op_index);
            let flow = Flow::of(movement);
            if movement.corrects_restore && !is_restored(changes, step, &flow) {
                let what = format!("{} corrects no restored balance", self.words(&flow));
                self.findings.push(self.finding(
                    LakeTable::EntryChanges,
                    step,
                    Fault::Missing,
                    what,
                ));
            }
            let has_events = self.ledger.head.has_classic_events || events.contains_key(&step);
            if has_events && self.is_reconciled(movement) {
                steps.entry(step).or_default().push(flow);
            }
        }
        for (step, moved) in steps {
            self.compare_step(step, &moved, &events.remove(&step).unwrap_or_default());
        }
        for (step, emitted) in events {
            self.compare_step(step, &[], &emitted);
        }
    }

    /// Reports only the first difference, since it shifts all that follows.
    fn compare_step(&mut self, step: Step, moved: &[Flow], emitted: &[AssetEvent]) {
        let mut emitted = emitted.iter().map(|event| &event.flow).peekable();
        let unmatched = moved
            .iter()
            .find(|flow| emitted.next_if_eq(flow).is_none() && !self.may_lack_event(flow));
        let (fault, what) = match (unmatched, emitted.peek()) {
            (None, None) => return,
            (Some(_), None) => (Fault::Missing, "a movement has no event"),
            (None, Some(_)) => (Fault::Phantom, "an event states a movement that was not made"),
            (Some(_), Some(_)) => (Fault::Different, "an event differs from the movement"),
        };
        let [expected, found] = [unmatched, emitted.next()].map(|it| it.map(|it| self.words(it)));
        let finding = self.finding(LakeTable::ContractEvents, step, fault, what);
        self.findings.push(finding.column("movement", expected, found));
    }

    /// stellar-core leaves out a fee of nothing, and the generator whatever changes no balance.
    fn may_lack_event(&self, flow: &Flow) -> bool {
        let is_idle = flow.amount == 0 || flow.from == flow.to;
        is_idle && (flow.kind == Kind::Fee || self.decoder.network == Network::generated())
    }

    fn words(&self, Flow { kind, from, to, asset, amount }: &Flow) -> String {
        let from = from.map(|from| format!(" from {from}")).unwrap_or_default();
        let to = to.map(|to| format!(" to {to}")).unwrap_or_default();
        format!("{} of {amount} {}{from}{to}", kind.name(), self.assets.name(*asset))
    }
}

/// An export may say by how much a restored balance is wrong (CAP-76). Such an event needs no
/// movement, but one that contradicts the listed correction stays, and so is reported.
fn take_corrections(derived: &Derived, events: &mut AssetEvents, changes: &[Change]) {
    let listed = derived.movements.iter().filter(|it| it.corrects_restore).map(Flow::of);
    let listed: Vec<_> = listed.collect();
    for (step, of_step) in events {
        of_step.retain(|AssetEvent { flow, is_hashed }| {
            let contradicts = |it: &Flow| it.sole_holding() == flow.sole_holding() && it != flow;
            *is_hashed || !is_restored(changes, *step, flow) || listed.iter().any(contradicts)
        });
    }
}

fn is_restored(changes: &[Change], step: Step, flow: &Flow) -> bool {
    flow.sole_holding().is_some_and(|holding| {
        changes.iter().any(|it| it.is_restore && (it.step, it.holding) == (step, holding))
    })
}
