//! `/v1/accounts`.

use ledgerproof_core::{Address, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, event, id, val};
use serde_json::{Value, json};

use super::{Server, gaps, items, plain, without_lake};
use crate::{statements::write_payments, support::Indexer};

#[test]
fn an_accounts_lists_page_both_ways_and_agree_with_the_command() {
    let indexer = Indexer::new();
    let chain = indexer.generate(40);
    indexer.ok(&["ingest", &chain]);
    let server = Server::start(&indexer, &["--request-timeout", "120"]);
    let trader = plain(&server.get("/v1/trades?source=sdex")["data"][0]["taker"]);
    let path = |list: &str| format!("/v1/accounts/{trader}/{list}");

    let printed = indexer.run(&["statement", &trader, "--format", "json"]).stdout;
    let printed: Value = serde_json::from_str(&printed).unwrap();
    let assets = items(&printed["assets"]);
    let mut lines: Vec<_> = assets.iter().flat_map(|asset| items(&asset["lines"])).collect();
    lines.sort_by_key(|line| plain(&line["id"]));
    assert!(lines.len() > 40);
    assert_eq!(server.rows(&path("statement?limit=1000")), lines);

    let column =
        |rows: &[Value], name: &str| rows.iter().map(|it| plain(&it[name])).collect::<Vec<_>>();
    assert_eq!(column(&server.rows(&path("movements?")), "id"), column(&lines, "id"));
    let transactions = column(&server.rows(&path("transactions?")), "tx_hash");
    assert!(column(&lines, "tx_hash").iter().all(|hash| transactions.contains(hash)));
    assert_eq!(server.rows(&path("trades?")), server.rows(&format!("/v1/trades?account={trader}")));

    let few = path("movements?to=1030&limit=3");
    let pages = server.pages(&few);
    let mut forwards: Vec<_> = pages.iter().flat_map(|page| items(&page["data"])).collect();
    assert_eq!(forwards, server.rows(&path("movements?to=1030")));
    let back = server.get(&format!("{few}&cursor={}", plain(&pages[1]["previous"])));
    assert_eq!(back["data"], pages[0]["data"]);
    forwards.reverse();
    assert_eq!(server.rows(&format!("{few}&order=desc")), forwards);
    server.ask(&format!("{few}&cursor=abc")).is_problem(400, "cursor");
}

#[test]
fn balances_and_coverage_say_what_is_not_known() {
    let indexer = Indexer::new();
    let alice = write_payments(&indexer);
    indexer.ok(&["ingest", "chain", "--to", "103"]);
    indexer.ok(&["ingest", "chain", "--from", "105"]);
    let server = Server::start(&indexer, &["--request-timeout", "120"]);
    let get = |rest: &str| server.get(&format!("/v1/accounts/{alice}{rest}"));

    let newest = get("");
    assert_eq!(
        (&newest["ledger"], &newest["balances"][0]["balance"]),
        (&json!(105), &json!("25000615"))
    );
    assert_eq!(get("?ledger=101")["balances"][0]["balance"], "25000201");
    let beyond = get("?ledger=300");
    assert_eq!(beyond["balances"][0]["balance"], Value::Null);
    assert_eq!(gaps(&beyond), ["not_indexed 300-300"]);
    for list in ["movements", "transactions", "statement"] {
        assert_eq!(gaps(&get(&format!("/{list}?limit=1"))), ["not_indexed 104-104"]);
        assert_eq!(gaps(&get(&format!("/{list}?to=103"))), [""; 0]);
    }
    let june = &get("/statement?since=2026-06-01&to=103")["balances"]["assets"][0];
    assert_eq!((&june["opening"], &june["closing"]), (&json!("25000201"), &json!("25000406")));
    assert_eq!(items(&get("/movements?memo=rent")["data"]).len(), 4);
    let stranger = Address::from(&id::account("stranger"));
    assert_eq!(server.rows(&format!("/v1/accounts/{stranger}/movements?")), Vec::<Value>::new());
    server.ask("/v1/accounts/GABC/movements").is_problem(400, "address");

    let lakeless = Server::start(&without_lake(), &[]);
    lakeless.ask(&format!("/v1/accounts/{alice}")).is_problem(404, "there is none");
}

#[test]
fn ledgers_that_the_lake_does_not_keep_need_a_bucket() {
    let indexer = Indexer::new();
    let alice = write_payments(&indexer);
    indexer.ok(&["ingest", "chain", "--lake-keep", "index"]);
    let path = format!("/v1/accounts/{alice}/movements?limit=1");
    assert_eq!(gaps(&Server::start(&indexer, &[]).get(&path)), ["unreadable 100-105"]);
    let server = Server::start(&indexer, &["chain", "--request-timeout", "120"]);
    assert_eq!(gaps(&server.get(&path)), [""; 0]);
    assert_eq!(server.rows(&path).len(), 6);
}

#[test]
fn a_transfer_that_cannot_be_read_is_a_gap_until_its_token_is_left_out() {
    let indexer = Indexer::new();
    let (alice, token) = (id::account("alice"), id::contract("token"));
    let topics = [val::sym("transfer"), val::address(token), val::address(&alice)];
    let call = Op::call(token, "transfer", []).event(event::new(token, topics, val::u128(6)));
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(9));
    indexer.write_bucket("chain", &[chain.close([Tx::new(id::account("mallory"), [call])])]);
    indexer.ok(&["ingest", "chain"]);

    let server = Server::start(&indexer, &[]);
    for route in ["?ledger=9", "/movements?from=9", "/statement?memo=any"] {
        let path = format!("/v1/accounts/{}{route}", Address::from(&alice));
        assert_eq!(server.get(&path)["coverage"]["gaps"][0]["reason"], "unread_token", "{route}");
        let rest = server.get(&format!("{path}&except_asset=native,{token}"));
        assert_eq!(rest["coverage"]["complete"], true, "{route}");
    }
}
