//! A call's movements: the SEP-41 events of whatever tokens it reached.

use stellar_xdr::{ContractEvent, ContractEventBody, ContractEventV0, ScVal};

use super::{
    Basis, Kind, Lacks, Memo, Movement, Unreadable,
    recorder::{Flow, Recorder},
};
use crate::{ContractId, Party, decoder::value, lake::Evidence, token, xdr};

impl Recorder<'_> {
    pub(super) fn call(&mut self) {
        let Some(events) = self.tx.events else { return self.gap(Lacks::Events) };
        let place = (self.tx.index, self.op_index);
        // An event under no hash is the export's addition, and not the call's own.
        let own = events.iter().filter(|row| {
            (row.tx_index, row.op_index) == place && row.evidence != Evidence::Uncommitted
        });
        for row in own {
            if let Some(kind) = Kind::named(&row.topic).filter(|kind| *kind != Kind::Fee)
                && let Some(token) = row.contract
            {
                let Ok(event) = xdr::decode::<ContractEvent>(&row.event_xdr, &self.deriver.limits)
                else {
                    return self.gap(Lacks::Events);
                };
                let ContractEventBody::V0(event) = &event.body;
                if let Some(movement) = self.event(event, kind, token) {
                    self.out.movements.push(Movement { evidence: row.evidence, ..movement });
                } else {
                    let parties = event.topics.iter().filter_map(value::address).collect();
                    self.out.unreadable.push(Unreadable { tx_hash: self.tx.hash, token, parties });
                }
            }
        }
    }

    fn event(
        &mut self,
        event: &ContractEventV0,
        kind: Kind,
        token: ContractId,
    ) -> Option<Movement> {
        let ContractEventV0 { topics, data } = event;
        let [ScVal::Symbol(_), topics @ ..] = topics.as_slice() else { return None };
        let (amount, to_muxed_id) = match data {
            ScVal::Map(Some(map)) => {
                (value::entry(map, "amount")?, value::entry(map, "to_muxed_id"))
            }
            bare => (bare, None),
        };
        let ScVal::I128(amount) = amount else { return None };
        let amount = Some(i128::from(amount)).filter(|amount| *amount >= 0)?;
        let flow = flow(kind, topics, to_muxed_id)?;
        // Any contract can name an asset, but only one has the address that derives from it.
        let named = topics.last().and_then(token::named_asset);
        let classic = named.filter(|asset| self.deriver.key(asset) == token);
        let movement = self.movement(flow, token, classic, amount, Basis::Call);
        let memo = to_muxed_id.and_then(Memo::of_event).or(movement.memo);
        Some(Movement { memo, ..movement })
    }
}

/// Reads the parties from the topics after the name. Whatever follows them is ignored.
fn flow(kind: Kind, topics: &[ScVal], to_muxed_id: Option<&ScVal>) -> Option<Flow> {
    let party = |index: usize| match topics.get(index) {
        Some(ScVal::Address(address)) => Some(Party::from(address)),
        _ => None,
    };
    let recipient = |to: Party| match to_muxed_id {
        Some(ScVal::U64(id)) => Party::with_id(to.address, *id),
        _ => to,
    };
    // Older tokens put the admin first. With a third address, no one can tell which is the holder.
    let holder = || match (party(0)?, party(1), party(2)) {
        (holder, None, _) | (_, Some(holder), None) => Some(holder),
        (_, Some(_), Some(_)) => None,
    };
    match kind {
        Kind::Transfer => Some(Flow::Transfer(party(0)?, recipient(party(1)?))),
        Kind::Mint => holder().map(recipient).map(Flow::Mint),
        Kind::Burn => party(0).map(Flow::Burn),
        Kind::Clawback => holder().map(Flow::Clawback),
        Kind::Fee => None,
    }
}
