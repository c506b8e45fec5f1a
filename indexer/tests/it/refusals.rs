//! Ledgers that must not get in, and errors that must be clear.

use std::{fs, io::Write, net::TcpListener, path::PathBuf};

use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{
    Batching, BucketWriter, Chain, LedgerParts, Op, Tx, encode, event, id, reseal, val,
};
use serde_json::json;
use stellar_xdr::LedgerCloseMeta;

use crate::support::{Indexer, object_key};

/// Each ledger calls a contract, which emits this.
const MARK: &str = "emitted_mark";

fn calls(first: u32, count: usize, caller: &str) -> Vec<LedgerCloseMeta> {
    let contract = id::contract("any");
    let call = Op::call(contract, "called_mark", []).event(event::new(
        contract,
        [val::sym(MARK)],
        val::i128(1),
    ));
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(first));
    (0..count).map(|_| chain.close([Tx::new(id::account(caller), [call.clone()])])).collect()
}

fn write(indexer: &Indexer, folder: &str, first: u32, ledgers: impl IntoIterator<Item = Vec<u8>>) {
    let dir = indexer.dir().join(folder);
    let mut bucket =
        BucketWriter::create(&dir, &Network::generated(), Batching::default()).unwrap();
    for (xdr, ledger) in ledgers.into_iter().zip(first..) {
        bucket.push_bytes(LedgerSeq(ledger), &xdr).unwrap();
    }
    bucket.finish().unwrap();
}

fn object(indexer: &Indexer, folder: &str, ledger: u32) -> PathBuf {
    indexer.dir().join(folder).join(object_key(ledger))
}

/// Changes the last byte of where `part` first stands.
fn flip(xdr: &mut [u8], part: &[u8]) {
    let at = xdr.windows(part.len()).position(|window| window == part).unwrap();
    xdr[at + part.len() - 1] ^= 1;
}

fn stored(indexer: &Indexer, store: &str, table: &str) -> Vec<u64> {
    let rows = indexer.sql(store, &format!("SELECT DISTINCT ledger FROM {table} ORDER BY ledger"));
    rows.iter().map(|row| row["ledger"].as_u64().unwrap()).collect()
}

#[test]
fn each_damaged_ledger_is_refused_by_name_and_the_others_land() {
    let mut ledgers = calls(100, 16, "alice");
    let mut xdr: Vec<_> = ledgers.iter().map(|ledger| ledger.bytes().to_vec()).collect();
    flip(&mut xdr[1], &ledgers[1].header().header.bucket_list_hash.0);
    flip(&mut xdr[3], b"called_mark");
    let result = ledgers[5].applied_mut()[0].0.clone();
    flip(&mut xdr[5], &encode(&result)[..40]);
    flip(&mut xdr[7], MARK.as_bytes());
    xdr[9] = xdr[10].clone();
    let indexer = Indexer::new();
    write(&indexer, "bucket", 100, xdr);
    let whole = fs::read(object(&indexer, "bucket", 111)).unwrap();
    fs::write(object(&indexer, "bucket", 111), &whole[..whole.len() / 2]).unwrap();
    fs::copy(object(&indexer, "bucket", 114), object(&indexer, "bucket", 113)).unwrap();

    let reasons = [
        "ledger 101: header check failed",
        "ledger 103: tx_set check failed",
        "ledger 105: results check failed",
        "ledger 107: events check failed",
        "ledger 109: name and content disagree",
        "ledger 111: the data is truncated",
        "ledger 113: name and content disagree",
    ];
    indexer.run(&["ingest", "bucket"]).exits(1).logs(&reasons);
    let sound = [100, 102, 104, 106, 108, 110, 112, 114, 115];
    for table in
        ["ledgers", "transactions", "operations", "contract_events", "ledger_entry_changes"]
    {
        assert!(stored(&indexer, "lake", table).iter().all(|it| sound.contains(it)), "{table}");
    }
    assert_eq!(stored(&indexer, "lake", "ledgers"), sound);
    assert_eq!(stored(&indexer, "served", "ledgers"), sound);

    let decoded = indexer.run(&["decode", "bucket", "--table", "ledgers"]).exits(1).logs(&reasons);
    assert_eq!(decoded.stdout.lines().count(), sound.len());
    let report = indexer.run(&["verify", "--gate", "chain", "--format", "json"]).exits(1).stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["gates"][0]["findings"][0]["ledger"], 101);
}

#[test]
fn a_self_consistent_forgery_breaks_its_link() {
    let mut ledgers = calls(100, 6, "alice");
    ledgers[2].header_mut().header.total_coins += 1;
    reseal(&mut ledgers[2], &Network::generated());
    let indexer = Indexer::new();
    write(&indexer, "bucket", 100, ledgers.iter().map(|ledger| ledger.bytes().to_vec()));
    indexer
        .run(&["ingest", "bucket"])
        .exits(1)
        .logs(&["link check failed: ledger 103", "ledger 102"]);
    assert_eq!(stored(&indexer, "lake", "ledgers"), [100, 101, 104, 105]);
}

#[test]
fn a_missing_ledger_is_named_and_expected_until_it_is_forgotten() {
    let indexer = Indexer::new();
    write(&indexer, "bucket", 100, calls(100, 5, "alice").iter().map(|it| it.bytes().to_vec()));
    fs::remove_file(object(&indexer, "bucket", 102)).unwrap();
    let asked = indexer.run(&["ingest", "bucket", "--from", "100", "--to", "106"]);
    asked.exits(1).logs(&["ledgers 102, 105-106 are missing"]);
    assert_eq!(stored(&indexer, "served", "ledgers"), [100, 101, 103, 104]);
    let missing = || indexer.json(&["status", "--format", "json"])["lake"]["missing"].take();
    assert_eq!(missing(), json!([{"first": 102, "last": 102}, {"first": 105, "last": 106}]));

    indexer.ok(&["repair", "--forget", "--from", "103", "--to", "200", "--write"]);
    assert_eq!(missing(), json!([{"first": 102, "last": 102}]));
    assert!(indexer.run(&["verify"]).exits(1).stdout.contains("ledger 102"));
}

#[test]
fn stores_refuse_another_network_and_another_chain_of_their_own() {
    let indexer = Indexer::new();
    let bytes = |ledgers: Vec<LedgerCloseMeta>| ledgers.into_iter().map(|it| it.bytes().to_vec());
    write(&indexer, "bucket", 100, bytes(calls(100, 3, "alice")));
    write(&indexer, "reset", 100, bytes(calls(100, 9, "bob")));
    let mut testnet = Chain::new(&Network::testnet(), LedgerSeq(500));
    let payment = Tx::new(id::account("alice"), [Op::call(id::contract("any"), "call", [])]);
    indexer.write("testnet.xdr", testnet.close([payment]).bytes());

    indexer.run(&["ingest", "bucket", "--network", "pubnet"]).exits(2).logs(&["wrong network"]);
    indexer.run(&["ingest", "testnet.xdr", "--network", "pubnet"]).exits(2).logs(&["testnet"]);
    indexer.ok(&["ingest", "bucket"]);
    let digest = indexer.digest();
    indexer.run(&["ingest", "testnet.xdr"]).exits(2).logs(&["wrong network", "generated"]);
    indexer.run(&["verify", "testnet.xdr"]).exits(2).logs(&["wrong network"]);
    indexer.run(&["ingest", "reset", "--from", "106"]).exits(1).logs(&["contradict", "reset"]);
    assert_eq!(indexer.digest(), digest);
}

#[test]
fn other_files_and_bombs_get_a_clear_error_before_any_server_starts() {
    let indexer = Indexer::unconfigured();
    indexer.write("notes.txt", "These are not ledgers.\n");
    indexer.write("empty", "");
    for file in ["notes.txt", "empty", "absent"] {
        indexer.run(&["ingest", file]).exits(2).logs(&[file]);
    }
    assert!(!indexer.dir().join(".ledgerproof").exists());

    write(&indexer, "bucket", 100, calls(100, 2, "alice").iter().map(|it| it.bytes().to_vec()));
    let mut bomb =
        zstd::Encoder::new(fs::File::create(object(&indexer, "bucket", 101)).unwrap(), 1).unwrap();
    bomb.write_all([101_u32, 101, 1].map(u32::to_be_bytes).as_flattened()).unwrap();
    (0..300).for_each(|_| bomb.write_all(&vec![0; 1 << 20]).unwrap());
    bomb.finish().unwrap();
    let decoded = indexer.run(&["decode", "bucket", "--table", "ledgers"]);
    decoded.exits(1).logs(&["ledger 101", "max-ledger-bytes"]);
}

#[test]
fn a_service_that_is_down_exits_3_and_shows_no_password() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let downs = [
        ("LEDGERPROOF_LAKE", format!("http://user:hunter2@{closed}/db"), "the lake"),
        ("LEDGERPROOF_SERVED", format!("postgres://user:hunter2@{closed}/db"), "the served tier"),
    ];
    for (variable, url, store) in downs {
        let indexer = Indexer::new().with(variable, &url);
        let chain = indexer.generate(2);
        for command in [&["ingest", &chain][..], &["verify"], &["status"], &["digest"]] {
            let output = indexer.run(command).exits(3).logs(&[store, &closed.to_string()]);
            assert!(!format!("{output:?}").contains("hunter2"));
        }
        assert!(!indexer.ok(&["ingest", "--help"]).contains("hunter2"));
    }
    let endpoint = format!("http://{closed}");
    let from_s3 = ["decode", "s3://any/thing", "--table", "trades", "--s3-endpoint", &endpoint];
    Indexer::unconfigured().run(&from_s3).exits(3).logs(&["cannot reach"]);
}
