//! How an export that backfills events changes those of a Stellar Asset Contract.

use stellar_xdr::{ContractEvent, ContractEventBody, ScSymbol, ScVal};

use crate::{Address, ClassicAsset, ContractId, Network};

/// The event as protocol 23 would have emitted it: without the admin, and with a transfer from or
/// to the issuer turned into a mint or a burn.
pub(super) fn to_protocol_23(mut event: ContractEvent, network: &Network) -> ContractEvent {
    let Some((name, asset)) = asset_event(&event, network) else { return event };
    let ContractEventBody::V0(body) = &event.body;
    let [_, first, second, label] = body.topics.as_slice() else { return event };
    let is_issuer = |topic: &ScVal| matches!(topic, ScVal::Address(address) if Some(Address::from(address)) == asset.issuer());
    let (name, party): (&[u8], _) = match (name, is_issuer(first), is_issuer(second)) {
        (b"transfer", true, false) => (b"mint", second),
        (b"transfer", false, true) => (b"burn", first),
        (b"mint" | b"clawback" | b"set_authorized", ..) => (name, second),
        _ => return event,
    };
    let topics = name.try_into().and_then(|name| {
        vec![ScVal::Symbol(ScSymbol(name)), party.clone(), label.clone()].try_into()
    });
    let ContractEventBody::V0(body) = &mut event.body;
    if let Ok(topics) = topics {
        body.topics = topics;
    }
    event
}

/// Whether [`to_protocol_23`] can have produced the event from another.
pub(super) fn may_be_rewritten(event: &ContractEvent, network: &Network) -> bool {
    let ContractEventBody::V0(body) = &event.body;
    body.topics.len() == 3
        && matches!(
            asset_event(event, network),
            Some((b"mint" | b"burn" | b"clawback" | b"set_authorized", _))
        )
}

pub(super) fn changes_supply(event: &ContractEvent, network: &Network) -> bool {
    matches!(asset_event(event, network), Some((b"mint" | b"burn", _)))
}

/// The event's name and asset, if the asset's own contract emitted it.
fn asset_event<'a>(
    event: &'a ContractEvent,
    network: &Network,
) -> Option<(&'a [u8], ClassicAsset)> {
    let ContractEventBody::V0(body) = &event.body;
    let [ScVal::Symbol(name), .., ScVal::String(label)] = body.topics.as_slice() else {
        return None;
    };
    let asset: ClassicAsset = str::from_utf8(label.as_slice()).ok()?.parse().ok()?;
    let emitter = ContractId::from(event.contract_id.as_ref()?);
    (asset.contract_id(network) == emitter).then_some((name.as_slice(), asset))
}
