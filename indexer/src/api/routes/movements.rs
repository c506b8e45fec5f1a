//! The list of movements, and the filters that the stream shares with it.

use ledgerproof_core::{movements::Kind, served::ServedTable};

use super::lists::transaction;
use crate::api::{
    coverage::Basis,
    list::{
        Extent,
        Filter::{self, Indexed, Scanned},
        List,
    },
    params::Accepts,
};

/// As the table's indexes spell them. An issuer pays its asset's mints and is paid its burns.
const SENDER: &str = "coalesce(from_address, issuer)";
const RECIPIENT: &str = "coalesce(to_address, issuer)";

pub(super) const BASIS: Basis = Basis::of(&[ServedTable::Movements]);

pub(super) fn list() -> List {
    List {
        path: "/v1/movements",
        summary: "Payments, fills and fees of watched accounts and assets, with their memos",
        relation: ServedTable::Movements.into(),
        filters: [transaction()].into_iter().chain(filters()).collect(),
        extent: Extent::Ledgers,
        basis: BASIS,
    }
}

pub(super) fn filters() -> Vec<Filter> {
    let kinds = Accepts::OneOf(Kind::ALL.iter().map(|kind| kind.name()).collect());
    let addresses = |name, about, columns| Indexed(Accepts::Addresses.named(name, about), columns);
    vec![
        Indexed(Accepts::Text.named("memo", "Exactly as rows show it, of any type."), &["memo"]),
        addresses("to_address", "Paid to any of these.", &[RECIPIENT, "to_muxed"]),
        addresses("from_address", "Paid by any of these.", &[SENDER, "from_muxed"]),
        addresses(
            "account",
            "Paid to or by any of these.",
            &[SENDER, RECIPIENT, "from_muxed", "to_muxed"],
        ),
        Indexed(Accepts::Asset.named("asset", "What moved."), &["asset"]),
        Scanned(kinds.named("kind", "How it moved."), &["kind"]),
    ]
}
