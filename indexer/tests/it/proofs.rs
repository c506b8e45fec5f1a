//! `prove` on real stores, and `check-proof` with none.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, id};
use serde_json::Value;
use stellar_xdr::Asset;

use crate::{
    api::Server,
    support::{Indexer, text},
};

/// The hash and ledger of a source's last trade.
fn last_trade(indexer: &Indexer, bucket: &str, source: &str) -> (String, Value) {
    let trade =
        indexer.rows(&["decode", bucket, "--table", "trades", "--source", source]).pop().unwrap();
    (trade["tx_hash"].as_str().unwrap().to_owned(), trade)
}

fn checked_trade<'a>(verdict: &'a Value, trade: &Value) -> &'a Value {
    verdict["rows"].as_array().unwrap().iter().find(|it| it["row"] == *trade).unwrap()
}

#[test]
fn a_proof_from_the_stores_checks_without_them_and_a_changed_one_does_not() {
    let prover = Indexer::new();
    let checker = Indexer::unconfigured();
    let chain = prover.generate(12);
    prover.ok(&["ingest", &chain]);
    let tip = prover.rows(&["decode", &chain, "--table", "ledgers"]).pop().unwrap();
    let trusted = tip["hash"].as_str().unwrap();
    let check = |more: &[&str]| checker.run(&[&["check-proof", "proof.json"], more].concat());

    for (source, proven, basis) in [("aquarius", false, "claim"), ("soroswap", true, "derivation")]
    {
        let (tx, trade) = last_trade(&prover, &chain, source);
        checker.write("proof.json", prover.ok(&["prove", &tx, "--to", "1035"]));
        let verdict = check(&["--trusted", trusted, "--format", "json"]).exits(0).stdout;
        let verdict: Value = serde_json::from_str(&verdict).unwrap();
        assert_eq!((&verdict["ok"], &verdict["trusted"]["sequence"]), (&true.into(), &1035.into()));
        let row = checked_trade(&verdict, &trade);
        assert_eq!((&row["proven"], &row["rests_on"][0]), (&proven.into(), &basis.into()));
    }
    check(&["--trusted", &format!("1035:{trusted}")]).exits(0);
    check(&["--trusted", &format!("1034:{trusted}")]).exits(1).logs(&["ledger 1035, not 1034"]);
    check(&["--trusted", &"0".repeat(64)])
        .exits(1)
        .logs(&["no header in the proof has the trusted hash"]);
    check(&["--network", "pubnet"]).exits(1).logs(&["of the network \"generated\""]);

    let proof = std::fs::read_to_string(checker.dir().join("proof.json")).unwrap();
    let marked = format!("\u{feff}{proof}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    for saved in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        checker.write("proof.json", saved);
        check(&["--trusted", trusted]).exits(0);
    }
    checker.write("proof.json", proof.replace("\"sold_amount\": \"", "\"sold_amount\": \"9"));
    let refused = check(&["--trusted", trusted, "--format", "json"]).exits(1);
    let refused: Value =
        serde_json::from_str(&refused.logs(&["proof.json", "sold_amount is"]).stdout).unwrap();
    assert_eq!(
        (&refused["ok"], &refused["unsupported"][0]["table"]),
        (&false.into(), &"trades".into())
    );
    check(&["--consistency-only"]).exits(1).logs(&["sold_amount is"]);
    checker.write("proof.json", "ledger,hash\n");
    check(&[]).exits(2).logs(&["not a proof"]);
    checker.run(&["check-proof", "absent.json"]).exits(2).logs(&["cannot read absent.json"]);
    assert!(!checker.dir().join(".ledgerproof").exists());
}

#[test]
fn with_no_trusted_hash_nothing_is_called_ok_or_proven() {
    let indexer = Indexer::new();
    let chain = indexer.generate(4);
    indexer.ok(&["ingest", &chain]);
    let (tx, trade) = last_trade(&indexer, &chain, "sdex");
    indexer.write("proof.json", indexer.ok(&["prove", &tx]));
    let check = |more: &[&str]| indexer.run(&[&["check-proof", "proof.json"], more].concat());

    let advice = format!("Get the hash of ledger {} from a source", trade["ledger"]);
    assert_eq!(check(&[]).exits(2).logs(&["no trusted hash", &advice]).stdout, "");
    let refused: Value =
        serde_json::from_str(&check(&["--format", "json"]).exits(2).stdout).unwrap();
    assert_eq!((&refused["ok"], &refused["rows"]), (&false.into(), &Value::Null));

    for (format, expected) in [("text", "agrees with itself"), ("json", "\"consistent\": true")] {
        let said = check(&["--consistency-only", "--format", format]).exits(0).stdout;
        assert!(said.contains(expected) && said.contains(&tx), "{said}");
        let said = said.to_lowercase();
        let mut words = said.split(|c: char| !c.is_ascii_alphanumeric());
        assert!(!words.any(|word| ["ok", "proven", "holds"].contains(&word)), "{said}");
    }
}

#[test]
fn an_inner_hash_stands_for_the_fee_bump_that_succeeded() {
    let indexer = Indexer::new();
    let network = Network::generated();
    let payment = Op::payment(id::account("bob"), &Asset::Native, 5);
    let inner = Tx::new(id::account("alice"), [payment]).sequence(7);
    let mut chain = Chain::new(&network, LedgerSeq(500));
    let ledgers = [
        chain.close([inner.clone().failed().fee_bump(id::account("too poor"))]),
        chain.close([inner.fee_bump(id::account("payer"))]),
    ];
    indexer.write_bucket("chain", &ledgers);
    indexer.ok(&["ingest", "chain"]);
    let bumps = indexer.rows(&["decode", "chain", "--table", "transactions"]);
    assert_eq!(bumps[0]["inner_tx_hash"], bumps[1]["inner_tx_hash"]);
    let [inner, outer] = ["inner_tx_hash", "tx_hash"].map(|it| bumps[1][it].as_str().unwrap());

    let proof = indexer.ok(&["prove", inner]);
    assert_eq!(proof, indexer.ok(&["prove", outer]));
    let server = Server::start(&indexer, &[]);
    assert_eq!(server.get(&format!("/v1/proofs/{inner}")), proof.parse::<Value>().unwrap());

    indexer.write("proof.json", proof);
    let check = |tx| indexer.run(&["check-proof", "proof.json", "--consistency-only", "--tx", tx]);
    check(inner).exits(0);
    check(outer).exits(0);
    check(bumps[0]["tx_hash"].as_str().unwrap()).exits(1).logs(&["is of the transaction"]);

    indexer.ok(&["fixture", "capture", "chain", "--tx", inner, "--out", "case"]);
    let captured = indexer.rows(&["decode", "case", "--table", "transactions"]);
    assert_eq!(captured.last(), bumps.last());
}

#[test]
fn what_cannot_be_proven_is_said_and_nothing_is_printed() {
    let indexer = Indexer::new();
    let chain = indexer.generate(4);
    indexer.ok(&["ingest", &chain]);
    let ((tx, _), absent) = (last_trade(&indexer, &chain, "soroswap"), "0".repeat(64));
    let cases: [(&[&str], _, _); 5] = [
        (&[&absent], 1, "the lake has no transaction"),
        (&[&tx, "--to", "1030"], 1, "the lake lacks ledger 1028"),
        (&[&tx, "--to", "1000"], 2, "cannot lead to ledger 1000"),
        (&[&tx, "--to", "99999"], 2, "at most 10000"),
        (&[&tx, "--lake", "none"], 2, "there is none"),
    ];
    for (arguments, status, why) in cases {
        assert_eq!(
            indexer.run(&[&["prove"], arguments].concat()).exits(status).logs(&[why]).stdout,
            ""
        );
    }
    indexer.ok(&["sql", "lake", "DELETE FROM contract_events WHERE topic = 'SoroswapPair'"]);
    indexer.run(&["prove", &tx]).exits(1).logs(&["fails its digest"]);
}

#[test]
fn a_mainnet_swap_is_proven_under_its_ledgers_known_hash() {
    const HASH: &str = "2b14f2e85777cebbcd84669694caa992bb66b0b8048dd32d9b772f51f59e85e0";
    const SWAP: &str = "91f66d82fba02aa9d98455ff15047b49b883e94ed25f7617aeb819d01f544273";
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    indexer.ok(&[
        "ingest",
        &text(&corpus.join("ledgers/pubnet")),
        "--from",
        "63092993",
        "--to",
        "63092993",
    ]);
    indexer.write("proof.json", indexer.ok(&["prove", SWAP]));
    let verdict = indexer.ok(&["check-proof", "proof.json", "--trusted", HASH]);
    let (proven, _) = verdict.split_once("Not proven").unwrap();
    assert!(proven.contains("soroswap trades") && proven.contains("3843185043"), "{verdict}");
}
