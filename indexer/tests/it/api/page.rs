//! The page, in a real browser.

use ledgerproof_core::{Address, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, LedgerParts, Op, Tx, event, id, val};
use stellar_xdr::{Asset, Memo};

use super::{
    Server,
    browser::{Browser, DESKTOP, PHONE},
    ingested, items, plain, without_lake,
};
use crate::support::Indexer;

const PATIENT: [&str; 2] = ["--request-timeout", "120"];

#[test]
fn the_page_asks_for_the_token_and_explains_empty_stores() {
    let Some(mut browser) = Browser::start() else { return };
    let indexer = without_lake();
    let server = Server::start(&indexer, &["--token", "a+b"]);
    browser.open(&server, "#token=no").shows(&["token was refused"]);
    assert_eq!(browser.count("main, #search"), 0);
    let empty = ["Nothing is indexed yet", "No trades are stored", "Candles come"];
    browser.enter("token", "a+b").shows(&empty);
    browser.open(&server, "#token=a+b").shows(&empty);
    browser.search("7").shows(&["No answer", "no row of ledger 7, and there is no lake"]);
}

#[test]
fn the_page_leads_with_the_verdict_and_what_is_wrong_and_folds_the_sources() {
    let Some(mut browser) = Browser::start() else { return };
    let (indexer, chain) = ingested(without_lake(), 16);
    indexer.ok(&["verify", &chain]);
    let server = Server::start(&indexer, &PATIENT);
    let verified = ["Everything indexed is verified", "1,039", "verified, but not anchored"];
    browser.open(&server, "").shows(&verified);
    assert!(browser.count(".candle") > 0);
    assert_eq!(browser.count("#wrong, .share"), 0);
    browser.click("Coverage by source").shows(&["soroswap", "16 verified"]);
    browser.resize(PHONE);
    browser.shows(&verified);

    indexer.ok(&["sql", "served", "DELETE FROM trades WHERE source = 'sdex' AND ledger < 1030"]);
    indexer.run(&["verify", &chain]).exits(1);
    let server = Server::start(&indexer, &PATIENT);
    let wrong = "What is wrong\nsdex: failed reconcile in ledger";
    browser.open(&server, "").shows(&["Something needs attention", wrong]);
    browser
        .search("1,025")
        .shows(&["Something needs attention", "verification failed in ledger 1025"]);
}

/// In ledger 100 Alice pays Bob with a memo and calls a token. In 101 she pays him 25 times.
fn payments() -> (Indexer, [String; 2]) {
    let [alice, bob] = ["alice", "bob"].map(id::account);
    let pay = |amount| Op::payment(bob.clone(), &Asset::Native, amount);
    let token = id::contract("token");
    let topics = [val::sym("transfer"), val::address(&alice), val::address(&bob)];
    let transfer = event::new(token, topics, val::i128(i128::MAX));
    let memo = Memo::Text("<img src=x>".as_bytes().try_into().unwrap());
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100));
    let mut ledgers = [
        chain.close([
            Tx::new(alice.clone(), [pay(12_345_678_901)]).memo(memo),
            Tx::new(alice.clone(), [Op::call(token, "transfer", []).event(transfer)]),
        ]),
        chain.close([Tx::new(alice.clone(), (1..=25).map(pay))]),
    ];
    let indexer = Indexer::new();
    indexer.write_bucket("chain", &ledgers);
    indexer.ok(&["ingest", "chain"]);
    let applied = ledgers[0].applied_mut();
    (indexer, [0, 1].map(|at| applied[at].0.transaction_hash.to_string()))
}

#[test]
fn the_search_box_opens_a_transaction_its_proof_its_accounts_and_its_ledger() {
    let Some(mut browser) = Browser::start() else { return };
    let (indexer, [payment, call]) = payments();
    let server = Server::start(&indexer, &PATIENT);
    let bob = Address::from(&id::account("bob")).to_string();
    for width in [DESKTOP, PHONE] {
        browser.resize(width);
        browser.open(&server, "").search(&format!(" {} ", payment.to_uppercase()));
        browser.shows(&["Succeeded", "1,234.5678901 XLM", "memo <img src=x>", "proven"]);
        browser.shows(&["Ledger 100: not verified"]);

        browser.click(&bob[..5]).shows(&["Account", &bob, "100,001,234.5679226\n"]);
        browser.shows(&["After ledger 101"]);
        assert_eq!(browser.text().matches("Ledgers 100–101: not verified").count(), 2);
        assert!(!browser.text().contains("+1,234.5678901 XLM"));
        browser.click("Show older lines").shows(&["+1,234.5678901 XLM", "All the lines"]);
        browser.shows(&["Incomplete: a token's events are not borne out"]);

        let most = "170,141,183,460,469,231,731,687,303,715,884,105,727 smallest units of C";
        browser.search(&call).shows(&[most, "only what that token said"]);
        browser.click("100").shows(&["Ledger 100", "Transactions\n2"]);
        browser.click("Previous").shows(&["ledger 99 is not indexed"]);
    }

    browser.open(&server, &format!("#/tx/{payment}")).click("Download the proof");
    let proof = browser.downloaded(&format!("proof-{}.json", &payment[..8]));
    let trusted = plain(&server.get("/v1/ledgers/100")["data"]["hash"]);
    indexer.ok(&["check-proof", &proof, "--trusted", &trusted, "--tx", &payment]);

    browser.search(&id::contract("token").to_string()).shows(&["Contract", "Statement"]);
    browser.search(&"0".repeat(64)).shows(&["No answer", "is not indexed"]);
    browser.search(&format!("S{}", &bob[1..])).shows(&["It was not sent anywhere"]);
    browser.search("<b>what?</b>").shows(&["Give a transaction's hash"]);
}

#[test]
fn a_transactions_movements_are_those_that_watching_would_store() {
    let indexer = Indexer::new();
    let chain = indexer.generate(4);
    indexer.ok(&["ingest", &chain, "--source", "sdex"]);
    let server = Server::start(&indexer, &PATIENT);
    let all = indexer.rows(&["decode", &chain, "--table", "movements", "--from", "1027"]);
    let transactions: Vec<_> = all.chunk_by(|a, b| a["tx_hash"] == b["tx_hash"]).collect();
    assert!(transactions.len() > 3);
    for due in transactions {
        let hash = plain(&due[0]["tx_hash"]);
        let reply = server.get(&format!("/v1/transactions/{hash}/movements"));
        assert_eq!(items(&reply["data"]), due);
        assert_eq!(reply["names"][plain(&due[0]["asset"])], "native");
    }
    let unknown = format!("/v1/transactions/{}/movements", "0".repeat(64));
    server.ask(&unknown).is_problem(404, "is not indexed");
}
