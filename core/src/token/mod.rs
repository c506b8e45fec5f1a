//! The habits of token contracts: where they keep their metadata and balances, and what their
//! events do to a balance.

pub(crate) mod corrupt_restores;
mod description;
mod metadata;

use stellar_xdr::{ContractEvent, ContractEventBody, ScVal};

pub use self::{
    description::{Provenance, Sighting, TokenDescription},
    metadata::{MAX_DECIMALS, Metadata, MetadataLayout},
};
use crate::{Address, Amount, ClassicAsset, Network, decoder::value, served::TransferKind};

/// The holder, if a storage key is `["Balance", holder]`.
pub(crate) fn balance_holder(key: &ScVal) -> Option<Address> {
    match value::items(key) {
        [tag, holder] if value::is_text(tag, "Balance") => value::address(holder),
        _ => None,
    }
}

/// An integer, bare or under `amount` in a map. Balances and events have both layouts.
pub(crate) fn amount(stored: &ScVal) -> Option<Amount> {
    match stored {
        ScVal::Map(Some(fields)) => value::amount(value::entry(fields, "amount")?),
        bare => value::amount(bare),
    }
}

/// The classic asset that a topic names. Only the asset's own contract may be believed.
pub(crate) fn named_asset(topic: &ScVal) -> Option<ClassicAsset> {
    str::from_utf8(value::text_bytes(topic)?).ok()?.parse().ok()
}

/// Whether a classic asset's own contract emitted the event.
pub(crate) fn is_classic(event: &ContractEvent, network: &Network) -> bool {
    let ContractEventBody::V0(body) = &event.body;
    let asset = body.topics.last().and_then(named_asset);
    asset.is_some_and(|it| {
        Some(it.contract_id(network)) == event.contract_id.as_ref().map(Into::into)
    })
}

/// The holders whose balances an event changes, and by how much if it says.
pub(crate) fn balance_changes(event: &ContractEvent) -> Vec<(Address, Option<i128>)> {
    let ContractEventBody::V0(body) = &event.body;
    let name = body.topics.first().and_then(value::text);
    let parties: Vec<_> = body.topics.iter().skip(1).take(2).map_while(value::address).collect();
    let credit = amount(&body.data).and_then(Amount::to_i128);
    let debit = credit.and_then(i128::checked_neg);
    match (name.as_deref().and_then(TransferKind::named), &parties[..]) {
        (Some(TransferKind::Transfer), &[from, to]) => vec![(from, debit), (to, credit)],
        // Older tokens put the admin first.
        (Some(TransferKind::Mint), &[.., to]) => vec![(to, credit)],
        (Some(TransferKind::Clawback), &[.., from]) | (Some(TransferKind::Burn), &[from, ..]) => {
            vec![(from, debit)]
        }
        _ => Vec::new(),
    }
}
