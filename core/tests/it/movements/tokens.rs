//! Calls' events, and the balances that protocol 23 restored wrongly.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Address, ContractId, LedgerSeq, Network,
    movements::{Basis, Derived, Kind},
};
use ledgerproof_fixtures::{Chain, Format, LedgerParts, Op, entry, event, id, list, val};
use stellar_xdr::{Asset, ContractEvent, ScVal};

use super::whole;
use crate::support::{by_alice, chain, extract_on, json_lines, rows, v4};

fn emit(protocol: u32, event: ContractEvent) -> Derived {
    let call = Op::call(id::contract("any"), "run", []).event(event);
    let ledger = rows(&chain(Format::protocol(protocol)).close([by_alice(call)]));
    let mut derived = whole(&ledger, &Network::generated());
    derived.movements.remove(0);
    derived
}

fn topics(name: &str, parties: &[&str]) -> Vec<ScVal> {
    let parties = parties.iter().map(|name| val::address(id::account(name)));
    [val::sym(name)].into_iter().chain(parties).collect()
}

fn who(name: &str) -> Address {
    (&id::account(name)).into()
}

#[test]
fn both_generations_of_an_assets_events_give_the_same_movements() {
    let usd = id::asset("USD", &id::account("issuer"));
    let bob = Some(who("bob"));
    let cases: [(_, &[_], _); 8] = [
        ("mint", &["admin", "bob"], (Kind::Mint, None, bob)),
        ("mint", &["bob"], (Kind::Mint, None, bob)),
        ("transfer", &["issuer", "bob"], (Kind::Mint, None, bob)),
        ("burn", &["bob"], (Kind::Burn, bob, None)),
        ("transfer", &["bob", "issuer"], (Kind::Burn, bob, None)),
        ("clawback", &["admin", "bob"], (Kind::Clawback, bob, None)),
        ("clawback", &["bob"], (Kind::Clawback, bob, None)),
        ("transfer", &["bob", "bob"], (Kind::Transfer, bob, bob)),
    ];
    for (name, parties, expected) in cases {
        let event =
            event::of_asset(&Network::generated(), &usd, topics(name, parties), val::i128(5));
        let found = emit(22, event).movements.remove(0);
        assert_eq!((found.kind, found.from, found.to), expected, "{name} {parties:?}");
        assert_eq!((found.classic, found.basis), (Some(usd.clone().into()), Basis::Call));
    }
}

#[test]
fn a_token_that_names_a_classic_asset_moves_only_itself() {
    let impostor = id::contract("impostor");
    let mut named = topics("transfer", &["alice", "bob"]);
    named.push(val::string("native"));
    let found = emit(26, event::new(impostor, named, val::i128(i128::MAX))).movements.remove(0);
    assert_eq!((found.asset, found.classic, found.amount), (impostor, None, i128::MAX));
}

#[test]
fn an_events_muxed_id_is_an_address_if_a_number_and_else_a_memo() {
    let sent = |id| {
        let data = val::map([("amount", val::i128(5)), ("to_muxed_id", id)]);
        let event = event::new(id::contract("token"), topics("transfer", &["alice", "bob"]), data);
        let found = emit(26, event).movements.remove(0);
        (found.to_muxed.map(|it| it.to_string()), found.memo.map(|it| it.to_string()))
    };
    assert_eq!(sent(val::u64(7)), (Some(id::muxed(&id::account("bob"), 7).to_string()), None));
    assert_eq!(sent(val::string("rent")), (None, Some("rent".into())));
    assert_eq!(sent(val::bytes([1; 32])), (None, Some("01".repeat(32))));
    assert_eq!(sent(ScVal::Void), (None, None));
}

#[test]
fn an_event_that_only_opens_like_a_movement_is_named_and_moves_nothing() {
    let token = id::contract("token");
    let cases: [(_, &[_], _); 4] = [
        ("transfer", &["alice", "bob"], val::u32(1)),
        ("transfer", &["alice", "bob"], val::i128(-1)),
        ("transfer", &["alice"], val::i128(1)),
        ("mint", &["alice", "bob", "carol"], val::i128(1)),
    ];
    for (name, parties, data) in cases {
        let derived = emit(26, event::new(token, topics(name, parties), data));
        assert_eq!(derived.movements, []);
        assert_eq!(derived.unreadable.iter().map(|it| it.token).collect::<Vec<_>>(), [token]);
    }
    for name in ["fee", "approve"] {
        let event = event::new(token, topics(name, &["alice"]), val::i128(1));
        assert_eq!(emit(26, event), Derived::default());
    }
}

#[test]
fn each_of_cap_76s_restores_is_one_movement_with_or_without_the_exports_event() {
    let Some(corpus) = corpus() else { return };
    let network = Network::pubnet();
    let cases = json_lines(&corpus.join("expected/cap76-balance-corrections.jsonl"));
    assert_eq!(cases.len(), 24);
    for case in cases {
        let asset = match case["asset"].as_str().unwrap().split_once(':') {
            Some((code, issuer)) => id::asset(code, &issuer.parse().unwrap()),
            None => Asset::Native,
        };
        let ledger = LedgerSeq(case["restored_ledger"].as_u64().unwrap().try_into().unwrap());
        let holder: ContractId = case["holder"].as_str().unwrap().parse().unwrap();
        let gain = i128::from(case["difference"].as_i64().unwrap());
        let key = val::vec([val::sym("Balance"), val::address(holder)]);
        let balance = entry::persistent(id::asset_contract(&network, &asset), key, val::i128(0));
        let call = Op::call(holder, "run", []).changes(entry::restored(balance));
        let name = val::sym(if gain > 0 { "mint" } else { "burn" });
        let correction =
            event::of_asset(&network, &asset, [name, val::address(holder)], val::i128(gain.abs()));
        for added in [None, Some(correction)] {
            let mut closed =
                Chain::new(&network, ledger).verbatim().close([by_alice(call.clone())]);
            let meta = v4(closed.applied_mut().remove(0).1);
            meta.operations.iter_mut().next().unwrap().events = list(added);
            let derived = whole(&extract_on(&network, closed.bytes()).unwrap(), &network);
            let moved = derived.movements.iter().skip(1);
            let moved = moved.map(|it| (it.change_for(holder.into()), it.corrects_restore));
            assert_eq!(moved.collect::<Vec<_>>(), [(gain, true)], "{case}");
        }
    }
}
