//! An empty answer says why it is empty, and a sum says what it is a sum of.

use serde_json::{Value, json};

use super::{Server, gaps, ingested, items, plain, without_lake};

#[test]
fn coverage_names_each_reason_why_rows_may_be_lacking() {
    let indexer = without_lake();
    let server = Server::start(&indexer, &[]);
    let empty = json!({"complete": false, "ledgers": null, "sources": [], "gaps": []});
    assert_eq!(server.get("/v1/trades")["coverage"], empty);

    let chain = indexer.generate(12);
    indexer.ok(&["ingest", &chain, "--to", "1027", "--watch", "native"]);
    indexer.ok(&["ingest", &chain, "--from", "1031"]);
    server.soon("/v1/trades", |page| page["coverage"]["ledgers"]["last"] == 1035);
    let check =
        |path: &str, expected: &[&str]| assert_eq!(gaps(&server.get(path)), expected, "{path}");
    let unseen = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF";
    check(&format!("/v1/trades?to=1027&account={unseen}"), &[]);
    check("/v1/trades?source=sdex", &["not_indexed 1028-1030"]);
    let approvals = "/v1/events?kind=approve&from=1034&to=2000";
    check(approvals, &["not_indexed 1036-2000", "not_watched 1034-2000"]);
    check("/v1/ledgers/1025", &["not_watched 1025-1025"]);
    check("/v1/prices?from=1034&until=2999-01-01", &["not_indexed 1036-1036"]);
    check("/v1/trades?since=1980-01-01&to=1025", &["not_indexed 2-1023"]);
    check("/v1/transfers?from=1031&asset=native", &[]);
    check("/v1/transfers?from=1031", &["not_watched 1031-1035"]);
    check(&format!("/v1/transfers?from=1031&asset=A:{unseen}"), &["not_watched 1031-1035"]);

    let change = |statement| indexer.ok(&["sql", "served", statement]);
    change("UPDATE ledgers SET has_classic_events = false WHERE ledger IN (1026, 1032, 1033)");
    check("/v1/transfers?from=1031&asset=native", &["no_classic_events 1032-1033"]);
    check("/v1/supply?from=1031&asset=native&basis=holdings", &[]);
    check("/v1/ledgers/1026", &["no_classic_events 1026-1026", "not_watched 1026-1026"]);
    change("INSERT INTO dirty_prices (source, contract, asset) VALUES ('band', 'C', 'BTC')");
    check("/v1/prices/latest", &["not_indexed 1028-1030", "stale 1024-1027"]);
    change("UPDATE sources SET revision = revision + 1 WHERE source = 'soroswap'");
    change("UPDATE facts SET floor = 1026");
    let page = server.soon("/v1/trades?to=1027", |page| gaps(page).len() == 2);
    assert_eq!(gaps(&page), ["pruned 1024-1025", "stale 1026-1027"]);
    assert_eq!(page["coverage"]["gaps"][1]["sources"], json!(["soroswap"]));
    check("/v1/trades?from=1031&source=sdex", &[]);

    change("UPDATE sources SET enabled = false WHERE source = 'sdex'");
    let vouches = |page: &Value| items(&page["coverage"]["sources"]).contains(&json!("sdex"));
    server.soon("/v1/candles?base=native&quote=native&period=day", |page| !vouches(page));
    assert!(vouches(&server.get("/v1/trades")));
}

#[test]
fn supply_is_a_total_only_with_history_from_the_first_ledger() {
    let indexer = without_lake();
    indexer.ok(&["fixture", "generate", "--out", "chain", "--ledgers", "12", "--from", "2"]);
    indexer.ok(&["ingest", "chain", "--watch", "all"]);
    let server = Server::start(&indexer, &[]);
    let mints = server.rows("/v1/transfers?kind=mint");
    let asset = plain(&mints[0]["asset"]);
    let sum = |kind: &str| -> i128 {
        let rows = server.rows(&format!("/v1/transfers?asset={asset}&kind={kind}"));
        rows.iter().map(|it| plain(&it["amount"]).parse::<i128>().unwrap()).sum()
    };
    let net = (sum("mint") - sum("burn") - sum("clawback")).to_string();
    let whole = server.get(&format!("/v1/supply?asset={asset}"));
    assert_eq!([&whole["net_change"], &whole["total"]], [&net, &net]);
    assert_eq!(whole["minted"], sum("mint").to_string());

    for query in [format!("{asset}&from=3"), format!("{asset}&to=99"), "native".into()] {
        let partial = server.get(&format!("/v1/supply?asset={query}"));
        assert!(partial["total"].is_null() && partial["net_change"].is_string(), "{partial}");
    }
}

#[test]
fn supply_from_holdings_is_the_change_in_all_balances() {
    let (indexer, chain) = ingested(without_lake(), 12);
    let holdings = indexer.rows(&["decode", &chain, "--table", "holdings"]);
    let asset = &holdings[0]["asset"];
    let amount = |value: &Value| plain(value).parse::<i128>().unwrap();
    let own = holdings.iter().filter(|it| it["asset"] == *asset);
    let net: i128 =
        own.map(|it| amount(&it["balance_after"]) - amount(&it["balance_before"])).sum();
    let path = format!("/v1/supply?asset={}&basis=holdings", plain(asset));
    let supply = Server::start(&indexer, &[]).get(&path);
    assert_eq!(supply["net_change"], net.to_string());
    assert!(supply["total"].is_null() && supply["minted"].is_null());
}
