//! `/v1/supply` claims nothing that rests on what it could not read.

use ledgerproof_core::{ContractId, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, LedgerParts, Op, Tx, entry, event, id, list, val};
use serde_json::{Value, json};
use stellar_xdr::{LedgerCloseMeta, LedgerEntry, ScVal, TransactionMeta};

use super::{Server, gaps, items, without_lake};
use crate::support::Indexer;

/// Where protocol 23 could restore a corrupt balance.
const FIRST: u32 = 59_199_087;

fn ledger_each(calls: impl IntoIterator<Item = Op>) -> Vec<LedgerCloseMeta> {
    let mut chain = Chain::new(&Network::pubnet(), LedgerSeq(FIRST));
    calls.into_iter().map(|call| chain.close([Tx::new(id::account("alice"), [call])])).collect()
}

/// Ingests and verifies the ledgers, with every asset watched.
fn serving(ledgers: &[LedgerCloseMeta]) -> (Indexer, Server) {
    let indexer = without_lake();
    indexer.write("chain.xdr", ledgers.iter().flat_map(LedgerParts::bytes).collect::<Vec<_>>());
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
    let (_stores, server) = serving(&ledger_each([
        mint(plain).changes(entry::created(balance(plain, val::i128(500)))),
        mint(odd).changes(entry::created(balance(odd, val::bytes([1, 244])))),
        mint(hidden),
    ]));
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

#[test]
fn a_corrupt_restore_is_corrected_or_else_is_a_gap_on_either_basis() {
    let network = Network::pubnet();
    let usd = id::asset("USD", &id::account("issuer"));
    let token = id::asset_contract(&network, &usd);
    let held = |amount| balance(token, val::map([("amount", val::i128(amount))]));
    let minted =
        |amount| event::of_asset(&network, &usd, [val::sym("mint"), holder()], val::i128(amount));
    let gap = vec![format!("corrupt_restore {0}-{0}", FIRST + 1)];
    let cases =
        [(100, None, "100", vec![]), (130, Some(30), "130", vec![]), (130, None, "100", gap)];
    for (restored, correction, net_change, expected) in cases {
        let mut ledgers = ledger_each([
            Op::call(token, "mint", []).event(minted(100)).changes(entry::created(held(100))),
            Op::call(token, "balance", []).changes(entry::restored(held(restored))),
        ]);
        let TransactionMeta::V4(meta) = ledgers[1].applied_mut().remove(0).1 else { panic!() };
        meta.operations.iter_mut().next().unwrap().events = list(correction.map(minted));
        let (_stores, server) = serving(&ledgers);
        for query in ["basis=holdings", "basis=transfers"] {
            let path = format!("/v1/supply?asset={token}&{query}");
            let supply = server.get(&path);
            assert_eq!((&supply["net_change"], &gaps(&supply)), (&json!(net_change), &expected));
            assert_eq!(gaps(&server.get(&format!("{path}&from={}", FIRST + 1))), expected);
        }
        assert_eq!(gaps(&server.get(&format!("/v1/transfers?asset={token}"))), expected);
        assert_eq!(gaps(&server.get("/v1/supply?asset=native")), [""; 0]);
    }
}

#[test]
fn an_unreadable_transfer_is_a_gap_in_its_own_tokens_transfers_only() {
    let [odd, plain] = ["odd", "plain"].map(id::contract);
    let transfer = |token, amount| {
        let topics = [val::sym("transfer"), holder(), holder()];
        Op::call(token, "transfer", []).event(event::new(token, topics, amount))
    };
    let (indexer, server) =
        serving(&ledger_each([transfer(odd, val::u32(7)), transfer(plain, val::i128(7))]));
    let check =
        |path: String, expected: &[&str]| assert_eq!(gaps(&server.get(&path)), expected, "{path}");
    let gap = format!("unreadable_token_event {FIRST}-{FIRST}");
    check("/v1/transfers".into(), &[&gap]);
    check(format!("/v1/transfers?asset={odd}"), &[&gap]);
    check(format!("/v1/supply?asset={odd}"), &[&gap]);
    check(format!("/v1/transfers?asset={odd}&from={}", FIRST + 1), &[]);
    check("/v1/events?source=sep41".into(), &[]);

    let flood =
        "INSERT INTO undecoded SELECT undecoded.* FROM undecoded, generate_series(1, 10000)";
    indexer.ok(&["sql", "served", flood]);
    check(format!("/v1/transfers?asset={plain}"), &[]);
}

#[test]
fn holders_have_their_last_balances_and_an_unreadable_one_is_not_zero() {
    let token = id::contract("token");
    let [small, large, gone, odd] = ["small", "large", "gone", "odd"].map(id::contract);
    let held = |holder, stored| {
        entry::persistent(token, val::vec([val::sym("Balance"), val::address(holder)]), stored)
    };
    let created = [(small, 900), (large, 100), (gone, 500)]
        .map(|(holder, amount)| held(holder, val::i128(amount)))
        .into_iter()
        .chain([held(odd, val::bytes([1]))]);
    let later = [
        entry::updated(held(small, val::i128(900)), held(small, val::i128(90))),
        entry::removed(held(gone, val::i128(500))),
    ];
    let (_stores, server) = serving(&ledger_each([
        Op::call(token, "f", []).changes(created.flat_map(entry::created)),
        Op::call(token, "f", []).changes(later.concat()),
    ]));
    let reply = server.get(&format!("/v1/assets/{token}/holders"));
    let row = |it: &Value| json!([it["holder"], it["balance"], it["reason"], it["ledger"]]);
    let due = [
        json!([large, "100", null, FIRST]),
        json!([small, "90", null, FIRST + 1]),
        json!([odd, null, "unknown_layout", FIRST]),
    ];
    assert_eq!(items(&reply["data"]).iter().map(row).collect::<Vec<_>>(), due);
    assert_eq!(reply["starting_ledger"], Value::Null);
}
