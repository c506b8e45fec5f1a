//! `wasm extract`.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{Hash, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, entry, event, id, wasm};
use serde_json::Value;

use crate::support::{Indexer, Output, object_key, text};

fn build(name: &str) -> Vec<u8> {
    wasm::with_sections([(name, &[][..])])
}

fn hash(name: &str) -> Hash {
    Hash::of([build(name)])
}

/// In ledgers 100 to 105: the first build is uploaded, the shop is created, the second is uploaded
/// again, the shop is upgraded to it, and the third is restored.
fn write_story(indexer: &Indexer) {
    let shop = id::contract("shop");
    let [first, second] = ["first", "second"].map(|name| stellar_xdr::Hash(hash(name).0));
    let instance = |code: &stellar_xdr::Hash| entry::instance(shop, code.clone(), []);
    let call = || Op::call(shop, "run", []);
    let ops = [
        Op::upload(&build("first")).changes(entry::created(entry::code(&build("first")))),
        call().changes(entry::created(instance(&first))),
        Op::upload(&build("second")),
        call()
            .event(event::upgrade(shop, &first, &second))
            .changes(entry::updated(instance(&first), instance(&second))),
        call().changes(entry::restored(entry::code(&build("third")))),
        call(),
    ];
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100));
    indexer.write_bucket("chain", &ops.map(|op| chain.close([Tx::new(id::account("dev"), [op])])));
}

fn extract(indexer: &Indexer, args: &[&str]) -> Output {
    _ = fs::remove_file(indexer.dir().join("out.wasm"));
    indexer.run(&[&["wasm", "extract", "--out", "out.wasm", "--format", "jsonl"], args].concat())
}

/// The file, and what was said of it.
#[track_caller]
fn extracted(indexer: &Indexer, args: &[&str]) -> (Vec<u8>, Value) {
    let said = serde_json::from_str(&extract(indexer, args).exits(0).stdout).unwrap();
    (fs::read(indexer.dir().join("out.wasm")).unwrap(), said)
}

fn check_story(indexer: &Indexer, place: &[&str]) {
    for name in ["first", "second", "third"] {
        assert_eq!(
            extracted(indexer, &[&[&*hash(name).to_string()], place].concat()).0,
            build(name)
        );
    }
    let shop = id::contract("shop").to_string();
    for (to, name) in [("102", "first"), ("103", "second"), ("105", "second")] {
        assert_eq!(extracted(indexer, &[&[&*shop], place, &["--to", to]].concat()).0, build(name));
    }
    extract(indexer, &[&[&*hash("fourth").to_string()], place].concat())
        .exits(1)
        .logs(&["is not in"]);
    let stranger = id::contract("stranger").to_string();
    extract(indexer, &[&[&*stranger], place].concat()).exits(1).logs(&["shows which code"]);
    assert!(!indexer.dir().join("out.wasm").exists());
}

#[test]
fn code_is_found_in_a_bucket_with_no_store() {
    let indexer = Indexer::unconfigured();
    write_story(&indexer);
    check_story(&indexer, &["chain"]);
    let first = hash("first").to_string();
    extract(&indexer, &[&first]).exits(2).logs(&["nowhere to look"]);
    extract(&indexer, &["shop", "chain"]).exits(2).logs(&["64 hex digits"]);

    indexer.write("mine.wasm", "my own build");
    let over = |file| indexer.run(&["wasm", "extract", &first, "chain", "--out", file]);
    over("mine.wasm").exits(2).logs(&["mine.wasm exists with other content"]);
    over("new.wasm").exits(0);
    over("new.wasm").exits(0);

    // The upgrade is in the ledger that is missing, so the first build would be the wrong answer.
    fs::remove_file(indexer.dir().join("chain").join(object_key(103))).unwrap();
    let shop = id::contract("shop").to_string();
    extract(&indexer, &[&shop, "chain", "--to", "105"])
        .exits(1)
        .logs(&["ledgers 103 may hold the answer"]);
    assert_eq!(extracted(&indexer, &[&shop, "chain"]).1["ran_in_ledger"], 101);
}

#[test]
fn code_is_found_in_the_lake_unless_that_is_damaged() {
    let indexer = Indexer::new();
    write_story(&indexer);
    indexer.ok(&["ingest", "chain"]);
    check_story(&indexer, &[]);

    let damage = "UPDATE after_xdr = replaceAll(after_xdr, 'third', 'thief') WHERE ledger = 104";
    indexer.sql("lake", &format!("ALTER TABLE ledger_entry_changes {damage}"));
    let third = hash("third").to_string();
    extract(&indexer, &[&third]).exits(1).logs(&["ledger 104: the lake's copy fails its digest"]);
    assert_eq!(extracted(&indexer, &[&third, "chain"]).0, build("third"));
}

#[test]
fn each_code_of_testnets_checkpoint_is_found_and_can_be_drafted_from() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let archive = text(&corpus.join("archives/testnet-2025"));
    let table =
        |name| indexer.rows(&["state", "decode", &archive, "--at", "10047", "--table", name]);
    let codes = table("contract_code");
    assert_eq!(codes.len(), 99);
    let bytes = |code: &Value| STANDARD.decode(code["wasm"].as_str().unwrap()).unwrap();
    let in_checkpoint = ["--history-archive", &archive, "--at", "10047"];

    let instances = table("contract_data");
    let running =
        |kind: &str| instances.iter().find(|it| it["value"]["executable"] == kind).unwrap();
    let [contract, asset] =
        ["wasm", "stellar_asset"].map(|kind| running(kind)["contract"].as_str().unwrap());
    let code = codes.iter().find(|it| it["hash"] == running("wasm")["value"]["wasm_hash"]).unwrap();
    assert_eq!(extracted(&indexer, &[&[contract], &in_checkpoint[..]].concat()).0, bytes(code));
    extract(&indexer, &[&[asset], &in_checkpoint[..]].concat())
        .exits(1)
        .logs(&["has no WASM of its own"]);

    indexer.ok(&["state", "load", &archive, "--at", "10047"]);
    assert_eq!(extracted(&indexer, &[contract]).0, bytes(code));
    for code in &codes {
        let (file, said) = extracted(&indexer, &[code["hash"].as_str().unwrap()]);
        assert!(file == bytes(code) && said["found_in"] == "the starting state", "{said}");
        indexer.ok(&[
            "source",
            "init",
            "it",
            "--contract",
            contract,
            "--wasm",
            "out.wasm",
            "--lake",
            "none",
        ]);
    }
}
