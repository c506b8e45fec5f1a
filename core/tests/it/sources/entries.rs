//! The sources that read tokens' metadata and pools' reserves from entry changes.

use std::collections::BTreeSet;

use ledgerproof_core::{
    ContractId,
    served::ServedTable::{PoolReserves, Tokens},
};
use ledgerproof_fixtures::{entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{Asset, LedgerEntry, LedgerEntryChange, ScVal};

use super::harness::{Bench, emitting, pick, project, pubnet_ledgers, table, tokens};

const TOKEN: ContractId = ContractId([9; 32]);

fn instance(storage: impl IntoIterator<Item = (ScVal, ScVal)>) -> LedgerEntry {
    entry::instance(TOKEN, [0; 32].into(), storage)
}

fn metadata(key: &str, decimals: ScVal) -> ScVal {
    val::map([(key, decimals), ("name", val::string(b"A\0\xff")), ("symbol", val::string("A"))])
}

fn seen(changes: Vec<LedgerEntryChange>) -> Value {
    let found = Bench::of("tokens").run(emitting([]).changes(changes));
    pick(&found, Tokens, &["decimals", "symbol", "name", "layout"])
}

#[test]
fn metadata_is_read_in_three_layouts_and_nowhere_else() {
    let (sdk, meta) = (val::sym("METADATA"), val::vec([val::sym("Meta")]));
    let row = |decimals: Value, layout| json!([[decimals, "A", r"A\x00\xff", layout]]);
    let cases = [
        (&sdk, "decimal", val::u32(9), row(json!(9), "soroban_sdk")),
        (&sdk, "decimals", val::u32(0), row(json!(0), "openzeppelin")),
        (&meta, "decimals", val::u32(38), row(json!(38), "openzeppelin_0_7")),
        (&sdk, "decimal", val::u32(39), row(Value::Null, "soroban_sdk")),
        (&sdk, "decimal", val::i128(7), row(Value::Null, "soroban_sdk")),
        (&meta, "decimal", val::u32(7), json!([])),
        (&val::string("METADATA"), "decimal", val::u32(7), json!([])),
        (&val::sym("Config"), "decimals", val::u32(14), json!([])),
    ];
    for (key, field, decimals, expected) in cases {
        let created = entry::created(instance([(key.clone(), metadata(field, decimals))]));
        assert_eq!(seen(created), expected, "{key:?} {field}");
    }
}

#[test]
fn layouts_that_disagree_or_go_away_leave_the_decimals_unknown() {
    let old = (val::sym("METADATA"), metadata("decimal", val::u32(7)));
    let new = (val::vec([val::sym("Meta")]), metadata("decimals", val::u32(18)));
    let before = instance([old.clone()]);
    assert_eq!(seen(entry::restored(before.clone()))[0][0], 7);
    assert_eq!(seen(entry::updated(before.clone(), instance([old, new])))[0][0], Value::Null);
    assert_eq!(seen(entry::updated(before, instance([]))), json!([[null, null, null, null]]));
}

#[test]
fn mainnet_shows_three_tokens_and_one_is_the_vaults() {
    let Some(ledgers) = pubnet_ledgers() else { return };
    let rows = table(&project(&Bench::of("tokens").projector(), ledgers), Tokens);
    let vault = rows.iter().find(|it| it["ledger"] == 63_092_996).unwrap();
    assert_eq!(rows.iter().map(|it| it["asset"].as_str()).collect::<BTreeSet<_>>().len(), 3);
    assert_eq!(
        json!([vault["asset"], vault["decimals"], vault["name"], vault["symbol"]]),
        json!([
            "CCA2ZJP5BVRXYTQH4FAGHCAUMRYCXVC4CRYC2NXHWMR7TIVX36U7F5HR",
            7,
            "DeFindex-Vault-Meru",
            "MERU"
        ])
    );
}

#[test]
fn a_classic_pool_has_one_row_with_its_last_reserves() {
    let assets = [Asset::Native, id::asset("USD", &id::account("bank"))];
    let pool = |reserves| entry::pool(&id::pool(&assets), assets.clone(), reserves, 1);
    let rows = |last: Vec<LedgerEntryChange>| {
        let first = emitting([]).changes(entry::updated(pool([1, 2]), pool([3, 4])));
        let txs = [first, emitting([]).changes(last)].map(crate::support::by_alice);
        pick(&Bench::of("pool_reserves").run_all(txs), PoolReserves, &["reserves", "removed"])
    };
    assert_eq!(rows(entry::updated(pool([3, 4]), pool([5, 6]))), json!([[["5", "6"], false]]));
    assert_eq!(rows(entry::removed(pool([3, 4]))), json!([[["0", "0"], true]]));
}

#[test]
fn a_contract_has_a_row_only_if_it_spoke_like_a_pool_and_its_balances_changed() {
    let rows = |topic: &str, after: [i128; 2]| {
        let changes = tokens().into_iter().zip(after).flat_map(|(token, after)| {
            let [before, after] = [10, after].map(|it| entry::contract_balance(token, TOKEN, it));
            entry::updated(before, after)
        });
        let op = emitting([event::new(TOKEN, [val::sym(topic)], ScVal::Void)]).changes(changes);
        pick(&Bench::of("pool_reserves").run(op), PoolReserves, &["tokens", "reserves"])
    };
    assert_eq!(rows("swap", [12, 9]), json!([[tokens(), ["12", "9"]]]));
    assert_eq!(rows("swap", [10, 9]), json!([[[tokens()[1]], ["9"]]]));
    assert_eq!(rows("supply", [12, 9]), json!([]));
}
