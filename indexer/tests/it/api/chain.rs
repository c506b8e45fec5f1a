//! Ledgers, transactions and proofs, with a lake and without one.

use std::net::TcpListener;

use super::{Server, ingested, items, plain};
use crate::support::Indexer;

#[test]
fn the_lake_adds_to_what_the_served_tier_can_answer_alone() {
    let (indexer, chain) = ingested(Indexer::new(), 8);
    let trade = indexer.rows(&["decode", &chain, "--table", "trades"]).pop().unwrap();
    let head = indexer.rows(&["decode", &chain, "--table", "ledgers"]).pop().unwrap();
    let hash = plain(&trade["tx_hash"]);
    let unknown = "0".repeat(64);
    // It accepts connections, and never answers.
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let frozen = format!("http://{}/lake", frozen.local_addr().unwrap());

    let up = (indexer.variable("LEDGERPROOF_LAKE"), "found", (404, "not indexed"));
    for (lake, answer, (status, why)) in
        [up, ("none", "none", (404, "no lake")), (&frozen, "down", (503, "lake is down"))]
    {
        let timeout = if answer == "down" { "8" } else { "120" };
        let server = Server::start(&indexer, &["--lake", lake, "--request-timeout", timeout]);
        let ledger = server.get(&format!("/v1/ledgers/{}", head["ledger"]));
        let transaction = server.get(&format!("/v1/transactions/{}", hash.to_uppercase()));
        assert_eq!([&ledger["lake"], &transaction["lake"]], [answer; 2]);
        assert_eq!(ledger["data"]["hash"], head["hash"]);
        assert!(items(&transaction["rows"]["trades"]).contains(&trade));
        assert_eq!(ledger["header"] == head, answer == "found");
        assert_eq!(transaction["transaction"]["tx_hash"] == hash, answer == "found");
        server.ask(&format!("/v1/transactions/{unknown}")).is_problem(status, why);
        if answer == "found" {
            server.ask("/v1/ledgers/7").is_problem(404, "ledger 7 is not indexed");
            server.ask(&format!("/v1/proofs/{hash}?to=7")).is_problem(400, "cannot lead");
            let proof = server.get(&format!("/v1/proofs/{hash}?to={}", head["ledger"]));
            indexer.write("proof.json", proof.to_string());
            indexer.ok(&["check-proof", "proof.json", "--trusted", &plain(&head["hash"])]);
        } else if answer == "none" {
            server.ask(&format!("/v1/proofs/{hash}")).is_problem(404, "there is none");
        }
    }
}
