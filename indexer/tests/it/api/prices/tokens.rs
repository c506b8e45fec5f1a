//! Where a token's decimals, symbol and name come from.

use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{BucketList, Chain, entry, id};
use serde_json::{Value, json};

use super::{XLM, deploy, issued, key, token_instance};
use crate::{api::Server, support::Indexer};

#[test]
fn each_fact_about_a_token_says_where_it_came_from() {
    let [old, upgraded, impostor, named, unseen] =
        ["old", "upgraded", "impostor", "named", "unseen"].map(id::contract);
    let (network, usdc) = (Network::generated(), id::asset_name(&issued("USDC")));
    let indexer = Indexer::new();
    let mut chain = Chain::new(&network, LedgerSeq(60)).verbatim();
    let txs = |ledger| match ledger {
        65 => vec![deploy(upgraded, 18, "NEW", "New"), deploy(impostor, 2, "USDC", &usdc)],
        66 => vec![deploy(named, 4, "OWN", "Own")],
        _ => Vec::new(),
    };
    let mut ledgers: Vec<_> = (60..=67).map(|ledger| chain.close(txs(ledger))).collect();
    let assets = [XLM, issued("ORE")];
    let entries = vec![
        token_instance(old, 6, "OLD", "Old"),
        token_instance(upgraded, 6, "WAS", "Was"),
        entry::pool(&id::pool(&assets), assets.clone(), [30_000_000, 5], 1),
    ];
    let mut list = BucketList::after(LedgerSeq(59), 26, entries);
    list.publish(&mut ledgers, &network, &indexer.dir().join("archive")).unwrap();
    indexer.write_bucket("chain", &ledgers);
    indexer.ok(&["ingest", "chain"]);
    indexer.ok(&["state", "load", "archive", "--at", "63"]);
    indexer.write("ledgerproof.toml", format!("[tokens.{named}]\nsymbol = 'MINE'\n"));

    let server = Server::start(&indexer, &[]);
    let facts = |asset: &str| {
        let token = server.get(&format!("/v1/assets/{asset}"));
        let columns = ["name", "decimals", "decimals_from", "symbol", "symbol_from", "seen_in"];
        columns.iter().map(|it| token[it].clone()).collect::<Value>()
    };
    let cases = [
        ("XLM".to_owned(), json!(["native", 7, "classic", "XLM", "classic", null])),
        (usdc.clone(), json!([usdc, 7, "classic", "USDC", "classic", null])),
        (old.to_string(), json!([null, 6, "state", "OLD", "state", 63])),
        (upgraded.to_string(), json!([null, 18, "instance", "NEW", "instance", 65])),
        (impostor.to_string(), json!([null, 2, "instance", "USDC", "instance", 65])),
        (named.to_string(), json!([null, 4, "instance", "MINE", "setting", 66])),
        (unseen.to_string(), json!([null, null, null, null, null, null])),
    ];
    for (asset, expected) in cases {
        assert_eq!(facts(&asset), expected, "{asset}");
    }
    let listed = server.rows("/v1/assets?limit=2");
    let impostor = listed.iter().find(|it| it["asset"] == json!(impostor)).unwrap();
    assert_eq!(json!([listed.len(), impostor["token_name"]]), json!([3, usdc]));
    assert!(impostor["label"].as_str().unwrap().starts_with("USDC:C"), "{impostor}");

    let pool = &server.get("/v1/pools?asset=XLM")["data"][0];
    let ore = &pool["tokens"][1];
    assert_eq!(
        json!([pool["reserves_from"], pool["ledger"], pool["reason"], ore["asset"], ore["amount"]]),
        json!(["state", 63, "unknown_price", key(&assets[1]), "0.0000005"])
    );
}

#[test]
fn settings_that_would_mislead_are_refused() {
    let indexer = Indexer::unconfigured();
    let token = id::contract("token");
    for (settings, why) in [
        (format!("[tokens.{token}]\ndecimals = 39"), "at most 38 decimals"),
        ("[tokens.XLM]\ndecimals = 6".into(), "always has 7 decimals"),
        ("[prices]\ndollars = ['USDC']".into(), "is not an asset"),
        (format!("[prices.tickers]\nUSD = '{token}'"), "a currency"),
        (format!("[prices.tickers]\nXLM = '{token}'"), "always the lumen"),
    ] {
        indexer.write("ledgerproof.toml", settings);
        indexer.run(&["price", "XLM"]).exits(2).logs(&[why]);
    }
}
