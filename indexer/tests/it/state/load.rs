use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{Address, LedgerSeq, Network};
use ledgerproof_fixtures::{BucketList, Chain, id};
use serde_json::{Value, json};

use super::{eur, gate::state_gate, pair, story, usd};
use crate::{
    api::Server,
    support::{Indexer, text},
};

const LOAD: [&str; 5] = ["state", "load", "archive", "--at", "63"];
const INGEST: [&str; 4] = ["ingest", "chain", "--from", "64"];
const VERIFY: [&str; 5] = ["verify", "--history-archive", "archive", "--format", "json"];

fn watching<'a>(command: &[&'a str], asset: &'a str) -> Vec<&'a str> {
    [command, &["--watch", asset]].concat()
}

/// `total`, `holders` and `starting_ledger`, from a server that has seen every write.
fn supply(indexer: &Indexer, queries: &[String]) -> Value {
    let server = Server::start(indexer, &[]);
    let replies = queries.iter().map(|query| server.get(&format!("/v1/supply?asset={query}")));
    replies.map(|it| json!([it["total"], it["holders"], it["starting_ledger"]])).collect()
}

#[test]
fn a_state_makes_supply_whole_and_admits_a_pool_whether_it_comes_before_or_after_ingest() {
    let usd = id::asset_name(&usd());
    let [before, after] = [Indexer::new(), Indexer::new()];
    story(&before);
    story(&after);
    before.ok(&watching(&LOAD, &usd));
    before.ok(&INGEST);
    after.ok(&watching(&INGEST, &usd));
    assert_eq!(after.sql("served", "SELECT id FROM trades").len(), 0);
    assert_eq!(supply(&after, std::slice::from_ref(&usd)), json!([[null, null, null]]));
    after.ok(&LOAD[..3]);
    assert_eq!(before.digest(), after.digest());
    assert!(after.digest().contains("state_balances"));

    let queries = ["", "&basis=holdings", "&basis=holdings&to=69", "&basis=holdings&from=65"];
    assert_eq!(
        supply(&after, &queries.map(|query| format!("{usd}{query}"))),
        json!([["9600", null, 63], ["9600", 3, 63], ["9100", 2, 63], [null, null, null]])
    );
    let pool = "SELECT contract, reason, reserves FROM trades JOIN contracts USING (contract) \
                JOIN state_pools ON pool = contract";
    assert_eq!(
        after.sql("served", pool),
        [json!({"contract": pair().0, "reason": "loaded", "reserves": ["700", "900"]})]
    );
    let code = after.rows(&["wasm", "history", &pair().0.to_string(), "--format", "jsonl"]);
    assert_eq!(json!([code[0]["first_ledger"], code[0]["attestation"]]), json!([64, "attested"]));
    let manual = include_str!("../../../../docs/state.md");
    for query in manual.split("```sql\n").skip(1).filter_map(|it| it.split("```").next()) {
        assert!(!after.sql("served", query).is_empty(), "no rows from\n{query}");
    }

    let report = after.json(&VERIFY);
    assert_eq!(report["verdict"]["starting_state"]["held_to_archive"], true, "{report:#}");
    after.ok(&["rebuild", "--source", "holdings,soroswap", "--write"]);
    after.ok(&["repair", "chain", "--write"]);
    assert_eq!(before.digest(), after.digest());
}

#[test]
fn an_asset_that_is_watched_later_is_not_whole_until_the_state_is_loaded_again() {
    let [usd, eur] = [usd(), eur()].map(|it| id::asset_name(&it));
    let indexer = Indexer::new();
    story(&indexer);
    indexer.ok(&watching(&LOAD, &usd));
    indexer.ok(&watching(&INGEST, &format!("{eur},native")));
    let queries = [eur, "native&basis=holdings".to_owned(), "native".to_owned()];
    let unknown = json!([null, null, null]);
    assert_eq!(supply(&indexer, &queries), json!([unknown, unknown, unknown]));
    indexer.ok(&LOAD[..3]);
    // Nine transactions have paid their fees.
    assert_eq!(
        supply(&indexer, &queries),
        json!([["42", null, 63], ["3999999100", 4, 63], unknown])
    );
    let holders = Server::start(&indexer, &[]).get("/v1/assets/XLM/holders");
    let balance = |it: &Value| it["balance"].as_str().unwrap().parse::<i64>().unwrap();
    let balances: Vec<_> = holders["data"].as_array().unwrap().iter().map(balance).collect();
    assert_eq!((balances.len(), balances.iter().sum()), (4, 3_999_999_100_i64));
    assert!(balances.iter().rev().is_sorted() && holders["starting_ledger"] == 63, "{holders}");
    assert_eq!(indexer.sql("served", "SELECT DISTINCT load FROM state_balances_by_load").len(), 1);
}

#[test]
fn a_watched_accounts_balances_are_loaded_and_make_no_supply_whole() {
    let indexer = Indexer::without_lake();
    story(&indexer);
    let carol = Address::from(&id::account("carol")).to_string();
    indexer.ok(&[&LOAD[..], &["--watch-account", &carol]].concat());
    let balances = indexer.sql("served", "SELECT balance::text FROM state_balances ORDER BY 1");
    assert_eq!(
        json!(balances),
        json!([{"balance": "1000000000"}, {"balance": "42"}, {"balance": "9000"}])
    );
    assert_eq!(indexer.sql("served", "SELECT asset FROM state_assets").len(), 0);
}

#[test]
fn a_changed_row_fails_verification_and_voids_the_total_until_the_next_load() {
    let usd = id::asset_name(&usd());
    let indexer = Indexer::new();
    story(&indexer);
    indexer.ok(&watching(&LOAD, &usd));
    indexer.ok(&["ingest", "chain", "--from", "64", "--to", "70"]);
    let digest = indexer.digest();
    indexer.sql("served", "UPDATE state_balances_by_load SET balance = 9001 WHERE balance = 9000");
    indexer.run(&["verify"]).exits(1);
    let report: Value = serde_json::from_str(&indexer.run(&VERIFY).exits(1).stdout).unwrap();
    let findings = state_gate(&report)["findings"].as_array().unwrap();
    let carol = Address::from(&id::account("carol")).to_string();
    let named = findings.iter().find(|it| it["row"].as_str().is_some_and(|it| it.contains(&carol)));
    assert_eq!(named.unwrap()["expected"], json!({"balance": "9000"}), "{report:#}");
    assert_eq!(supply(&indexer, std::slice::from_ref(&usd)), json!([[null, null, null]]));

    indexer.ok(&LOAD[..3]);
    assert_eq!(indexer.json(&VERIFY)["verdict"]["ok"], true);
    assert_eq!(indexer.digest(), digest);
}

#[test]
fn an_interrupted_load_shows_nothing_and_is_resumed() {
    let indexer = Indexer::without_lake();
    story(&indexer);
    indexer.ok(&watching(&LOAD, "all"));
    let digest = indexer.digest();
    // As a load leaves it that was killed after three rows.
    for table in ["balances", "assets", "contracts", "code", "pools"] {
        indexer.sql("served", &format!("DELETE FROM state_{table}_by_load WHERE position >= 3"));
    }
    indexer.sql("served", "UPDATE state_loads SET digests = NULL, rows = 3");
    assert_eq!(indexer.sql("served", "SELECT holder FROM state_balances").len(), 0);
    indexer.run(&LOAD).exits(0).logs(&["had written 3 rows already"]);
    assert_eq!(indexer.digest(), digest);
}

#[test]
fn another_chain_is_refused_whichever_comes_first() {
    let network = Network::generated();
    let [ingested, loaded] = [Indexer::new(), Indexer::new()];
    for indexer in [&ingested, &loaded] {
        story(indexer);
        let mut chain = Chain::new(&network, LedgerSeq(60));
        let mut other: Vec<_> = (60..=70).map(|_| chain.close([])).collect();
        let mut list = BucketList::after(LedgerSeq(59), 26, []);
        list.publish(&mut other, &network, &indexer.dir().join("other-archive")).unwrap();
        indexer.write_bucket("other", &other[4..]);
    }
    ingested.ok(&["ingest", "other"]);
    ingested.run(&LOAD).exits(1).logs(&["of another chain than the stores"]);
    ingested.run(&["state", "load", "archive", "--at", "127"]).exits(1).logs(&["another chain"]);
    assert_eq!(ingested.sql("served", "SELECT load FROM state_loads").len(), 0);
    ingested.ok(&["state", "load", "other-archive"]);

    loaded.ok(&LOAD);
    loaded.run(&["ingest", "other"]).exits(1).logs(&["contradicts a stored anchor"]);
    for store in ["lake", "served"] {
        assert_eq!(loaded.sql(store, "SELECT ledger FROM ledgers").len(), 0, "{store}");
    }
    loaded.ok(&["ingest", "chain", "--from", "64", "--to", "70"]);
}

#[test]
fn testnets_state_is_loaded_whole_and_verifies() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::without_lake();
    let archive = text(&corpus.join("archives/testnet-2025"));
    indexer.ok(&[
        "state",
        "load",
        &archive,
        "--at",
        "447",
        "--validators",
        "testnet",
        "--watch",
        "all",
    ]);
    let loaded = "SELECT (SELECT total::text FROM state_assets WHERE name = 'native') AS xlm, \
                  (SELECT count(*) FROM state_code WHERE hash = encode(sha256(wasm), 'hex')) AS code";
    assert_eq!(indexer.sql("served", loaded), [json!({"xlm": "999999999795021922", "code": 3})]);
    let report = indexer.json(&["verify", "--history-archive", &archive, "--format", "json"]);
    assert_eq!(state_gate(&report)["status"], "passed", "{report:#}");
}
