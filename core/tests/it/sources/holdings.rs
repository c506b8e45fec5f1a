//! Balances of watched assets.

use ledgerproof_core::{
    Address, ContractId, Network, project::Watch, served::ServedTable::Holdings,
};
use ledgerproof_fixtures::{Op, Tx, entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{
    Asset, LedgerEntry, LedgerEntryData, LiquidityPoolConstantProductParameters,
    LiquidityPoolEntry, LiquidityPoolEntryBody, LiquidityPoolEntryConstantProduct, PoolId, ScVal,
    TrustLineAsset, TrustLineEntry,
};

use super::harness::{Bench, emitting, pick};
use crate::support::{by_alice, payment};

const TOKEN: ContractId = ContractId([9; 32]);

fn key() -> ScVal {
    val::vec([val::sym("Balance"), val::address(id::account("alice"))])
}

fn stored(balance: ScVal) -> LedgerEntry {
    entry::persistent(TOKEN, key(), balance)
}

fn balances(op: Op) -> Value {
    pick(&Bench::of("holdings").run(op), Holdings, &["balance_before", "balance_after", "reason"])
}

fn holdings(txs: impl IntoIterator<Item = Tx>) -> Value {
    let columns = ["entry", "balance_before", "balance_after", "removed"];
    pick(&Bench::of("holdings").run_all(txs), Holdings, &columns)
}

fn lumens(balance: i64) -> LedgerEntry {
    entry::account(&id::account("alice"), balance)
}

#[test]
fn fees_and_refunds_count_even_for_a_failed_transaction() {
    let tx = by_alice(emitting([]))
        .fee(100, entry::updated(lumens(1_000), lumens(900)))
        .refund(30, entry::updated(lumens(900), lumens(930)));
    assert_eq!(holdings([tx.failed()]), json!([["account", "1000", "930", false]]));
}

#[test]
fn a_holding_runs_from_an_entrys_first_change_in_a_ledger_to_its_last() {
    let held = |amount| {
        let flags = ["authorized", "clawback"].map(|flag| (flag, true.into()));
        stored(val::map(flags.into_iter().chain([("amount", val::i128(amount))])))
    };
    let restored_and_spent = [entry::restored(held(8)), entry::updated(held(8), held(3))];
    let cases = [
        (vec![entry::created(lumens(5)), entry::removed(lumens(5))], json!([])),
        (
            vec![entry::removed(lumens(5)), entry::created(lumens(6))],
            json!([["account", "5", "6", false]]),
        ),
        (
            vec![entry::updated(lumens(5), lumens(6)), entry::removed(lumens(6))],
            json!([["account", "5", "0", true]]),
        ),
        (vec![entry::restored(held(8))], json!([["contract_data", "8", "8", false]])),
        (restored_and_spent.into(), json!([["contract_data", "8", "3", false]])),
    ];
    for (steps, expected) in cases {
        assert_eq!(
            holdings(steps.into_iter().map(|changes| by_alice(emitting([]).changes(changes)))),
            expected
        );
    }
}

#[test]
fn a_tokens_balance_is_read_in_the_common_layouts_and_is_otherwise_null() {
    let odd = || stored(val::map([("shares", val::i128(5))]));
    let cases = [
        (entry::created(stored(val::i128(500))), json!(["0", "500", null])),
        (entry::created(stored(val::u128(u128::MAX))), json!(["0", u128::MAX.to_string(), null])),
        (entry::removed(stored(val::u64(7))), json!(["7", "0", null])),
        (entry::created(stored(val::map([("amount", val::i128(5))]))), json!(["0", "5", null])),
        (entry::created(odd()), json!(["0", null, "unknown_layout"])),
        (entry::removed(odd()), json!([null, "0", "unknown_layout"])),
        (entry::updated(stored(val::i128(5)), odd()), json!(["5", null, "unknown_layout"])),
        (entry::updated(odd(), stored(val::i128(5))), json!([null, "5", "unknown_layout"])),
        (
            entry::created(entry::temporary(TOKEN, key(), val::i128(5))),
            json!(["0", null, "temporary"]),
        ),
    ];
    for (changes, expected) in cases {
        assert_eq!(balances(emitting([]).changes(changes)), json!([expected]));
    }
}

#[test]
fn a_balance_that_moves_with_no_entry_to_show_for_it_is_null() {
    let alice = || val::address(id::account("alice"));
    let of_token = |kind| event::new(TOKEN, [val::sym(kind), alice()], val::i128(500));
    let minted = || emitting([of_token("mint")]);
    let elsewhere = entry::created(entry::persistent(TOKEN, alice(), val::i128(500)));
    assert_eq!(balances(minted().changes(elsewhere)), json!([[null, null, "entry_not_found"]]));

    let usual = entry::created(stored(val::i128(500)));
    assert_eq!(balances(minted().changes(usual)), json!([["0", "500", null]]));
    assert_eq!(balances(minted().event(of_token("burn"))), json!([]));
    let issuer = id::account("issuer");
    let paid = event::transfer(&Network::pubnet(), &id::asset("USD", &issuer), &issuer, TOKEN, 5);
    assert_eq!(balances(emitting([paid])), json!([]));
}

#[test]
fn a_classic_pools_shares_are_kept_with_either_of_its_assets() {
    let pool = PoolId([7; 32].into());
    let usd = id::asset("USD", &id::account("issuer"));
    let shares = entry::new(LedgerEntryData::Trustline(TrustLineEntry {
        account_id: id::account("alice"),
        asset: TrustLineAsset::PoolShare(pool.clone()),
        balance: 40,
        ..Default::default()
    }));
    let params = LiquidityPoolConstantProductParameters {
        asset_a: Asset::Native,
        asset_b: usd.clone(),
        fee: 30,
    };
    let reserves = entry::new(LedgerEntryData::LiquidityPool(LiquidityPoolEntry {
        liquidity_pool_id: pool,
        body: LiquidityPoolEntryBody::LiquidityPoolConstantProduct(
            LiquidityPoolEntryConstantProduct { params, reserve_b: 9, ..Default::default() },
        ),
    }));
    let kept = |watch, entries: &[&LedgerEntry]| {
        let mut bench = Bench::of("holdings");
        bench.settings.watch = watch;
        let changes = entries.iter().flat_map(|it| entry::created((*it).clone()));
        pick(
            &bench.run(payment(1).changes(changes)),
            Holdings,
            &["asset", "entry", "balance_after"],
        )
    };
    let usd = id::asset_contract(&Network::pubnet(), &usd);
    let held = json!([Address::LiquidityPool([7; 32]), "trustline", "40"]);
    assert_eq!(kept(Watch::All, &[&shares]), json!([held]));
    let with_reserves = kept(Watch::Assets([usd].into()), &[&shares, &reserves]);
    assert_eq!(with_reserves, json!([held, [usd, "liquidity_pool", "9"]]));
    assert_eq!(kept(Watch::Assets([TOKEN].into()), &[&shares, &reserves]), json!([]));
}
