//! `/v1/supply` claims nothing that rests on what it could not read.

use ledgerproof_core::{ContractId, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, LedgerParts, Op, Tx, entry, event, id, val};
use serde_json::json;
use stellar_xdr::{LedgerEntry, ScVal};

use super::{Server, without_lake};
use crate::support::Indexer;

/// Where protocol 23 could restore a corrupt balance.
const FIRST: u32 = 59_199_087;

/// Ingests and verifies a ledger for each call, with every asset watched.
fn serving(calls: impl IntoIterator<Item = Op>) -> (Indexer, Server) {
    let (indexer, mut chain) = (without_lake(), Chain::new(&Network::pubnet(), LedgerSeq(FIRST)));
    let close = |call| chain.close([Tx::new(id::account("alice"), [call])]).bytes();
    indexer.write("chain.xdr", calls.into_iter().flat_map(close).collect::<Vec<_>>());
    indexer.ok(&["ingest", "chain.xdr", "--network", "pubnet", "--watch", "all"]);
    indexer.ok(&["verify", "chain.xdr"]);
    let server = Server::start(&indexer, &[]);
    (indexer, server)
}

fn holder() -> ScVal {
    val::address(id::contract("a holder"))
}

fn balance(token: ContractId, stored: ScVal) -> LedgerEntry {
    entry::persistent(token, val::vec([val::sym("Balance"), holder()]), stored)
}

#[test]
fn holdings_are_summed_only_where_every_balance_was_read() {
    let [plain, odd, hidden, unseen] = ["plain", "odd", "hidden", "unseen"].map(id::contract);
    let mint = |token| {
        let minted = event::new(token, [val::sym("mint"), holder()], val::i128(500));
        Op::call(token, "mint", []).event(minted)
    };
    let (_stores, server) = serving([
        mint(plain).changes(entry::created(balance(plain, val::i128(500)))),
        mint(odd).changes(entry::created(balance(odd, val::bytes([1, 244])))),
        mint(hidden),
    ]);
    let quiet = id::asset_name(&id::asset("USD", &id::account("issuer")));
    let cases = [
        (plain.to_string(), json!(["500", null])),
        (format!("{plain}&from={}", FIRST + 1), json!(["0", null])),
        (odd.to_string(), json!([null, "unknown_balances"])),
        (hidden.to_string(), json!([null, "unknown_balances"])),
        (unseen.to_string(), json!([null, "no_balances"])),
        (quiet, json!(["0", null])),
    ];
    for (query, expected) in cases {
        let supply = server.get(&format!("/v1/supply?basis=holdings&asset={query}"));
        assert_eq!(json!([supply["net_change"], supply["reason"]]), expected, "{query}");
    }
    assert_eq!(server.get(&format!("/v1/supply?asset={odd}"))["net_change"], "500");
}
