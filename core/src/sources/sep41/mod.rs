use stellar_xdr::ScVal;

use super::{
    Gate, Source,
    shape::{Fields, Outcome},
    value,
};
use crate::{
    ClassicAsset,
    project::{Decoder, Event, Needs, Operation, Output, Scope, Unknown},
    served::{Movement, ServedTable, TokenTransfer},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { events: Scope::All, ..Needs::NOTHING },
    tables: &[ServedTable::TokenTransfers, ServedTable::ProtocolEvents],
    events: include_str!("events.txt"),
    decoder: || Box::new(Sep41),
    ..Source::new(
        "sep41",
        1,
        Gate::Watch,
        "Transfers, mints, burns and clawbacks of watched assets, each under the contract that \
         emitted it. `classic` is set only if that contract's address derives from the asset \
         that the event names; any other token's events are its own claims. Classic operations \
         have events only in exports made with them. Fees are not transfers. An event that uses \
         a token's topic with another shape, or a negative amount, is kept as an `unfit_` kind.",
    )
};

struct Sep41;

impl Decoder for Sep41 {
    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), Unknown> {
        let movement = Movement::named(event.kind());
        let Some(kind) = movement.filter(|_| event.shape.outcome != Outcome::Recorded) else {
            out.record(event);
            return Ok(());
        };
        let fields = event.fields()?;
        let amount = fields.amount("amount")?;
        if amount.is_negative() {
            let data = [("data".to_owned(), fields.json().into())].into_iter().collect();
            out.record_as(format!("unfit_{kind}").into(), event, 0, data);
            return Ok(());
        }
        let asset =
            named_asset(fields).filter(|it| it.contract_id(op.network()) == event.contract());
        let (from, to) = (value::address(fields.get("from")), value::address(fields.get("to")));
        // Before protocol 23 the issuer's own payments were transfers, though they change supply.
        let issuer = asset.as_ref().and_then(ClassicAsset::issuer);
        let (kind, from_address, to_address) = match kind {
            Movement::Transfer if from == issuer && to != issuer => (Movement::Mint, None, to),
            Movement::Transfer if to == issuer && from != issuer => (Movement::Burn, from, None),
            _ => (kind, from, to),
        };
        let muxed = fields.get("to_muxed_id");
        let to_muxed_type = muxed_type(muxed);
        let transfer = TokenTransfer {
            asset: event.contract(),
            classic: asset.map(|asset| out.asset(asset)).is_some(),
            kind,
            from_address,
            to_address,
            amount,
            to_muxed_id: to_muxed_type
                .map(|_| value::text(muxed).unwrap_or_else(|| value::json(muxed).to_string())),
            to_muxed_type: to_muxed_type.map(Into::into),
        };
        out.push(0, transfer);
        Ok(())
    }
}

fn named_asset(fields: &Fields) -> Option<ClassicAsset> {
    let [name] = value::items(fields.get("named")) else { return None };
    str::from_utf8(value::text_bytes(name)?).ok()?.parse().ok()
}

fn muxed_type(id: &ScVal) -> Option<&'static str> {
    match id {
        ScVal::Void => None,
        ScVal::U64(_) => Some("id"),
        ScVal::String(_) => Some("text"),
        ScVal::Bytes(_) => Some("hash"),
        _ => Some("other"),
    }
}
