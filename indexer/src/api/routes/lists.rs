//! The lists, and which index serves each of their filters.

use ledgerproof_core::{
    registry::ContractRow,
    served::{ServedTable, TransferKind},
    table::Row,
};

use crate::api::{
    coverage::{Basis, Caveat},
    list::{
        Extent,
        Filter::{self, Indexed, Scanned},
        List, Relation,
    },
    params::{Accepts, Param},
};

pub(super) const TRADES: Basis = Basis::of(&[ServedTable::Trades]);
const PRICES: Basis = Basis::of(&[ServedTable::OracleUpdates]);
pub(super) const TRANSFERS: Basis =
    Basis::of(&[ServedTable::TokenTransfers]).with(Caveat::CLASSIC_EVENTS);

pub(super) fn all() -> Vec<List> {
    vec![trades(), prices(), latest_prices(), transfers(), events(), contracts()]
}

pub(super) fn trades() -> List {
    const SIDES: &[&str] = &["sold_asset", "bought_asset"];
    List {
        path: "/v1/trades",
        summary: "Fills on every exchange, as the taker saw them",
        relation: ServedTable::Trades.into(),
        filters: vec![
            transaction(),
            Indexed(Accepts::Address.named("taker", "Who traded."), &["taker"]),
            Indexed(Accepts::Address.named("maker", "The offer's owner, or the pool."), &["maker"]),
            Indexed(
                Accepts::Address.named("account", "The taker or the maker."),
                &["taker", "maker"],
            ),
            contract("The contract that was traded against."),
            Indexed(Accepts::Asset.named("asset", "On either side."), SIDES),
            Indexed(Accepts::Asset.named("sold_asset", "What the taker gave."), &["sold_asset"]),
            Indexed(Accepts::Asset.named("bought_asset", "What the taker got."), &["bought_asset"]),
            Indexed(Accepts::Asset.named("counter_asset", "The busier side of a market."), SIDES),
            Indexed(source(), &["source"]),
        ],
        extent: Extent::Ledgers,
        basis: TRADES,
    }
}

fn prices() -> List {
    List {
        path: "/v1/prices",
        summary: "Every price that an oracle published",
        relation: ServedTable::OracleUpdates.into(),
        filters: vec![
            transaction(),
            Indexed(priced_asset(), &["asset"]),
            contract("The oracle."),
            Indexed(source(), &["source"]),
            Scanned(quote(), &["quote"]),
        ],
        extent: Extent::Ledgers,
        basis: PRICES,
    }
}

fn latest_prices() -> List {
    let key = ["asset", "contract", "source", "quote"];
    List {
        path: "/v1/prices/latest",
        summary: "The price that each oracle's feed published last",
        relation: Relation::new("latest_prices", ServedTable::OracleUpdates.columns(), &key),
        filters: vec![
            Indexed(priced_asset(), &["asset"]),
            Scanned(Accepts::Contract.named("contract", "The oracle."), &["contract"]),
            Scanned(source(), &["source"]),
            Scanned(quote(), &["quote"]),
        ],
        extent: Extent::Present,
        basis: PRICES.with(Caveat::DIRTY_PRICES),
    }
}

fn transfers() -> List {
    let kinds = Accepts::OneOf(TransferKind::ALL.iter().map(|kind| kind.name()).collect());
    let address = |name, about, columns| Indexed(Accepts::Address.named(name, about), columns);
    List {
        path: "/v1/transfers",
        summary: "Transfers, mints, burns and clawbacks of watched assets",
        relation: ServedTable::TokenTransfers.into(),
        filters: vec![
            transaction(),
            address("from_address", "The sender.", &["from_address"]),
            address("to_address", "The recipient.", &["to_address"]),
            address("account", "The sender or the recipient.", &["from_address", "to_address"]),
            Indexed(Accepts::Asset.named("asset", "What moved."), &["asset"]),
            Indexed(source(), &["source"]),
            Scanned(kinds.named("kind", "How it moved."), &["kind"]),
        ],
        extent: Extent::Ledgers,
        basis: TRANSFERS,
    }
}

pub(super) fn events() -> List {
    List {
        path: "/v1/events",
        summary: "Decoded events and calls of every protocol",
        relation: ServedTable::ProtocolEvents.into(),
        filters: vec![
            transaction(),
            contract("The contract that emitted it."),
            Indexed(Accepts::Kind.named("kind", "Such as `swap` or `supply`."), &["kind"]),
            Indexed(source(), &["source"]),
        ],
        extent: Extent::Ledgers,
        basis: Basis::of(&[ServedTable::ProtocolEvents]).with(Caveat::CLASSIC_EVENTS),
    }
}

fn contracts() -> List {
    List {
        path: "/v1/contracts",
        summary: "The registry: which contracts belong to which source, and why",
        relation: Relation::new("contracts", ContractRow::COLUMNS, &["source", "contract"]),
        filters: vec![
            contract("Only this contract."),
            Indexed(source(), &["source"]),
            Scanned(Accepts::Role.named("role", "Such as `factory` or `pool`."), &["role"]),
            Scanned(Accepts::Contract.named("parent", "What announced it."), &["parent"]),
        ],
        extent: Extent::Present,
        basis: Basis::of(&[ServedTable::Announcements]),
    }
}

pub(super) fn transaction() -> Filter {
    Indexed(
        Accepts::Hash.named("tx_hash", "For a fee bump, its outer or its inner hash."),
        &["tx_hash"],
    )
}

fn contract(about: &'static str) -> Filter {
    Indexed(Accepts::Contract.named("contract", about), &["contract"])
}

pub(super) fn source() -> Param {
    Accepts::Source.named("source", "One of `/v1/sources`.")
}

fn priced_asset() -> Param {
    Accepts::AssetOrSymbol.named("asset", "An asset, or the oracle's own symbol, such as `BTC`.")
}

fn quote() -> Param {
    Accepts::AssetOrSymbol.named("quote", "An asset, or a symbol such as `USD`.")
}
