//! Which movements and balances are kept for what is watched.

use std::collections::BTreeSet;

use ledgerproof_core::{
    Address, Network,
    project::{Needs, Watch},
    served::ServedTable::{Holdings, Movements},
};
use ledgerproof_fixtures::{Op, Tx, entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{
    Asset, ClaimClaimableBalanceOp, ClaimClaimableBalanceResult, OperationBody, OperationResultTr,
};

use super::harness::{Bench, emitting, pick};
use crate::support::by_alice;

fn usd() -> Asset {
    id::asset("USD", &id::account("issuer"))
}

fn watching(source: &str, watch: Watch, accounts: &[&str]) -> Bench {
    let mut bench = Bench::of(source);
    bench.settings.watch = watch;
    bench.settings.accounts = accounts.iter().map(|it| Address::from(&id::account(it))).collect();
    bench
}

fn only_usd() -> Watch {
    Watch::Assets(BTreeSet::from([id::asset_contract(&Network::pubnet(), &usd())]))
}

#[test]
fn a_movement_is_kept_for_its_asset_either_party_or_the_issuer_that_it_pays() {
    let pay = |to, asset: &Asset, amount| Op::payment(id::account(to), asset, amount);
    let ops = [pay("bob", &Asset::Native, 1), pay("carol", &usd(), 2), pay("issuer", &usd(), 3)];
    let txs = [
        Tx::new(id::account("alice"), ops),
        Tx::new(id::account("bob"), [pay("carol", &usd(), 4)]).failed(),
    ];
    let cases: [(_, &[_], &[&str]); 6] = [
        (Watch::None, &[], &[]),
        (only_usd(), &[], &["2", "3"]),
        (Watch::None, &["bob"], &["1", "100"]),
        (Watch::None, &["issuer"], &["3"]),
        (only_usd(), &["bob", "carol"], &["1", "2", "3", "100"]),
        (Watch::All, &[], &["300", "1", "2", "3", "100"]),
    ];
    for (watch, accounts, amounts) in cases {
        let bench = watching("movements", watch, accounts);
        let expected: Value = amounts.iter().map(|amount| json!([amount])).collect();
        assert_eq!(pick(&bench.run_all(txs.clone()), Movements, &["amount"]), expected);
        assert_eq!(bench.projector().needs() == Needs::NOTHING, amounts.is_empty());
    }
}

#[test]
fn a_watched_accounts_balances_are_kept_in_every_asset() {
    let [alice, bob] = ["alice", "bob"].map(id::account);
    let token = id::contract("token");
    let entries =
        [entry::account(&alice, 1), entry::account(&bob, 2), entry::trustline(&bob, &usd(), 3)];
    let topics = [val::sym("transfer"), val::address(&alice), val::address(&bob)];
    let op = emitting([event::new(token, topics, val::i128(5))])
        .changes(entries.into_iter().flat_map(entry::created));
    let found = watching("holdings", Watch::None, &["bob"]).run(op);
    let bob = bob.to_string();
    assert_eq!(
        pick(&found, Holdings, &["holder", "balance_after"]),
        json!([[bob, "2"], [bob, "3"], [bob, null]])
    );
    assert_eq!(found.assets.len(), 2);
}

#[test]
fn an_unreadable_event_is_noted_for_the_accounts_that_it_names() {
    let topics = [val::sym("mint"), val::address(id::account("bob"))];
    let nft = event::new(id::contract("nft"), topics, val::u32(7));
    for (account, noted) in [("bob", 1), ("carol", 0)] {
        let found = watching("movements", Watch::None, &[account]).emit([nft.clone()]);
        assert_eq!(found.annotations.undecoded.len(), noted);
        assert_eq!(found.unrecognised, []);
    }
}

#[test]
fn an_export_that_lacks_a_claimed_balances_entry_is_a_finding() {
    let claim = Op::new(
        OperationBody::ClaimClaimableBalance(ClaimClaimableBalanceOp::default()),
        OperationResultTr::ClaimClaimableBalance(ClaimClaimableBalanceResult::Success),
    );
    let found = watching("movements", only_usd(), &[]).run_all([by_alice(claim)]);
    assert!(found.unrecognised[0].why.contains("claimable balance"), "{found:?}");
}
