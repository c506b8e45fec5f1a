use stellar_xdr::ContractDataEntry;

use super::{EXCHANGE_TABLES, derive, swap};
use crate::{
    ContractId,
    decoder::{
        Child, Context, DecodeError, Decoder, Event, Operation, Output, Source,
        shape::{Fields, Handling},
    },
    registry::Member,
};

pub(super) const SOURCE: Source = Source {
    tables: EXCHANGE_TABLES,
    listed_through: Some(63_293_708),
    decoder: || Box::new(Phoenix),
    ..source!(
        "phoenix", version 1, Derivation,
        "Phoenix's pools and stake contracts. Where a contract sends one event for each field, \
         those events make one row, which has the index of the first."
    )
};

struct Phoenix;

impl Decoder for Phoenix {
    fn derive(&self, emitter: ContractId, topic: &str, op: Operation) -> Option<Member> {
        let pairs = (topic == "swap").then(|| derive::pairs_moved(op, emitter))?;
        pairs
            .into_iter()
            .find_map(|tokens| derive::pool(op.context, (emitter, "pool"), tokens, &[]))
    }

    fn children(&self, of: ContractId, entry: &ContractDataEntry, context: &Context) -> Vec<Child> {
        derive::pools_named(context, (of, entry), &[&[]])
    }

    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        if event.shape.handling != Handling::Piece {
            out.record(event);
            return trade(event, event.fields()?, out);
        }
        let Some(fields) = group_opened_by(event, op)? else { return Ok(()) };
        if let Some(missing) = required(event.kind()).iter().find(|name| !fields.has(name)) {
            return Err(DecodeError::new(format!(
                "the events of a {} lack {missing}",
                event.kind()
            )));
        }
        out.record_as(event.shape.kind.clone(), event, 0, fields.json());
        trade(event, &fields, out)
    }
}

fn trade(event: &Event, fields: &Fields, out: &mut Output) -> Result<(), DecodeError> {
    if event.kind() == "swap" {
        let sold = swap::leg(fields, "sell_token", "offer_amount")?;
        let bought = swap::leg(fields, "buy_token", "return_amount")?;
        swap::trade(event, fields.address("sender")?, sold, bought, out);
    }
    Ok(())
}

fn required(kind: &str) -> &'static [&'static str] {
    match kind {
        "swap" => &["sender", "sell_token", "offer_amount", "buy_token", "return_amount"],
        "provide_liquidity" => {
            &["sender", "token_a", "actual_received_a", "token_b", "actual_received_b"]
        }
        "withdraw_liquidity" => &["sender", "shares_amount", "return_amount_a", "return_amount_b"],
        "bond" | "unbond" => &["user", "token", "amount"],
        _ => &["user"],
    }
}

/// The fields of the group that an event is the first of. `None` if it continues an earlier one.
fn group_opened_by(event: &Event, op: Operation) -> Result<Option<Fields>, DecodeError> {
    let is_piece = |it: &&Event| it.shape.handling == Handling::Piece;
    let pieces = op.understood.iter().filter(|it| it.contract() == event.contract());
    let mut groups = Vec::<(&Event, Fields)>::new();
    for piece in pieces.filter(is_piece) {
        let mut fields = piece.fields()?.clone();
        match groups.last_mut() {
            Some((first, group)) if continues(first, group, piece.kind(), &fields) => {
                group.join(&fields);
                continue;
            }
            // The user is named once, however many tokens are paid out.
            Some((_, group)) if group.has("reward_token") && fields.has("reward_token") => {
                fields.join(&group.only("user"));
            }
            _ => {}
        }
        groups.push((piece, fields));
    }
    Ok(groups.into_iter().find(|(first, _)| first.index == event.index).map(|(_, fields)| fields))
}

fn continues(first: &Event, group: &Fields, kind: &str, piece: &Fields) -> bool {
    // An early build sends all of an unbond but its user under the topic `bond`.
    let is_same_action = first.kind() == kind || (first.kind(), kind) == ("unbond", "bond");
    let always_leads = piece.has("auto_unstake_amount");
    is_same_action && !always_leads && !piece.names().any(|name| group.has(name))
}
