//! A lake that keeps only the index, with the ledgers left in a bucket.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::read_to_string,
};

use flate2::read::GzDecoder;
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{Address, LedgerSeq, layout::Layout};
use ledgerproof_fixtures::{Generator, LedgerParts, Plan};
use serde_json::json;
use stellar_xdr::{LedgerCloseMeta, LedgerEntryChange as Change, TransactionMeta};

use super::{Server, items, plain};
use crate::support::{Indexer, json_lines, text};

const CHANGED: &str = "other events or entry changes than the one that was indexed";

/// The ledgers again, with each operation's entry changes edited.
fn edited(ledgers: &[LedgerCloseMeta], edit: fn(&mut [Change])) -> Vec<LedgerCloseMeta> {
    let mut copies = ledgers.to_vec();
    for (_, meta) in copies.iter_mut().flat_map(LedgerParts::applied_mut) {
        let TransactionMeta::V4(meta) = meta else { continue };
        for operation in &mut meta.operations {
            let mut changes = operation.changes.to_vec();
            edit(&mut changes);
            operation.changes = changes.try_into().unwrap();
        }
    }
    copies
}

fn reverse_keys(changes: &mut [Change]) {
    changes.sort_by_key(|change| {
        std::cmp::Reverse(match change {
            Change::Removed(key) => key.clone(),
            Change::Created(entry)
            | Change::Updated(entry)
            | Change::State(entry)
            | Change::Restored(entry) => entry.to_key(),
        })
    });
}

fn age_entries(changes: &mut [Change]) {
    for change in changes {
        if let Change::Created(entry) | Change::Updated(entry) = change {
            entry.last_modified_ledger_seq -= 1;
        }
    }
}

/// Indexes the bucket `chain`, and writes `reordered` and `changed` beside it. Returns a ledger
/// that differs in both, and one of its transactions.
fn index_a_chain(indexer: &Indexer) -> (u32, String) {
    let mut ledgers: Vec<_> =
        Generator::new(&Plan { ledgers: 10, ..Plan::default() }).unwrap().collect();
    let [reordered, changed] = [reverse_keys, age_entries].map(|edit| edited(&ledgers, edit));
    for (name, ledgers) in [("chain", &ledgers), ("reordered", &reordered), ("changed", &changed)] {
        indexer.write_bucket(name, ledgers);
    }
    indexer.write("ledgerproof.toml", "lake_keep = 'index'");
    indexer.ok(&["ingest", "chain"]);
    fs::remove_file(indexer.dir().join("ledgerproof.toml")).unwrap();
    let differs = |&at: &usize| ledgers[at] != reordered[at] && ledgers[at] != changed[at];
    let at = (0..ledgers.len()).find(differs).unwrap();
    let sequence = ledgers[at].header().header.ledger_seq;
    (sequence, hex::encode(ledgers[at].applied_mut()[0].0.transaction_hash.0))
}

#[test]
fn prove_and_serve_read_the_bucket_and_say_what_they_lack_without_one() {
    let indexer = Indexer::new();
    let (ledger, tx) = index_a_chain(&indexer);
    let lacking = format!("ledger {ledger}: the lake keeps only the index; no bucket was given");
    indexer.run(&["prove", &tx]).exits(1).logs(&[&lacking, "BUCKET"]);
    let proof = indexer.json(&["prove", &tx, "chain"]);
    assert_eq!(indexer.json(&["prove", &tx, "reordered"]), proof);
    assert_eq!(indexer.run(&["prove", &tx, "changed"]).exits(1).logs(&[CHANGED]).stdout, "");
    indexer.run(&["prove", &"0".repeat(64), "chain"]).exits(1).logs(&["It has ledgers 1024-1033"]);

    let paths = [format!("ledgers/{ledger}"), format!("transactions/{tx}"), format!("proofs/{tx}")];
    let [header, transaction, proving] = paths.map(|path| format!("/v1/{path}"));
    let alone = Server::start(&indexer, &["--request-timeout", "120"]);
    assert_eq!(alone.get(&header)["lake"], "index_only");
    alone.ask(&proving).is_problem(503, &lacking);
    let lake = &alone.get("/v1/coverage")["lake"];
    assert_eq!(
        [&lake["keep"], &lake["covered"], &lake["missing"]],
        [&json!("index"), &json!([]), &json!([])]
    );
    assert_eq!(lake["index_only"], json!([{"first": 1_024, "last": 1_033}]));

    let server = Server::start(&indexer, &["reordered", "--request-timeout", "120"]);
    assert_eq!(server.get(&header)["header"]["ledger"], ledger);
    assert_eq!(server.get(&transaction)["transaction"]["tx_hash"], tx);
    assert_eq!(server.get(&proving), proof);

    let server = Server::start(&indexer, &["changed", "--request-timeout", "120"]);
    for path in [header, transaction, proving] {
        server.ask(&path).is_problem(503, CHANGED);
    }
}

#[test]
fn no_command_takes_a_changed_object_and_each_takes_a_reordered_one() {
    let indexer = Indexer::new();
    index_a_chain(&indexer);
    let digest = indexer.digest();
    indexer.run(&["wasm", "drift", "--strict"]).exits(1).logs(&["1024-1033 was not looked at"]);
    let report = indexer.run(&["verify", "changed"]).exits(1).stdout;
    assert!(report.contains(CHANGED), "{report}");
    indexer.run(&["repair", "changed", "--write"]).exits(1);
    assert!(indexer.ok(&["rebuild", "--source", "sdex"]).contains("name a bucket"));
    indexer.run(&["rebuild", "changed", "--source", "sdex", "--write"]).exits(1).logs(&[CHANGED]);
    indexer.ok(&["rebuild", "reordered", "--source", "sdex", "--write"]);
    indexer.ok(&["verify", "reordered"]);
    assert_eq!(indexer.digest(), digest);

    indexer.run(&["ingest", "changed", "--lake-keep", "all"]).exits(1).logs(&[CHANGED]);
    indexer.ok(&["ingest", "reordered"]);
    assert_eq!(indexer.json(&["digest", "--format", "json"])["lake"]["rows"], 10);
    indexer.ok(&["verify", "chain"]);
}

#[test]
fn real_ledgers_verify_find_every_party_and_prove_from_a_bucket_of_one_object() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let pubnet = corpus.join("ledgers/pubnet");
    indexer.ok(&["ingest", &text(&pubnet), "--lake-keep", "index"]);
    assert_eq!(indexer.sql("lake", "SELECT count() AS n FROM transactions")[0]["n"], 0);
    let report = indexer.json(&["verify", &text(&pubnet), "--format", "json"]);
    assert_eq!(report["unchecked"], json!([]));
    let chain = &items(&report["gates"])[0];
    assert_eq!((&chain["name"], &chain["checked"]), (&json!("chain"), &json!(47)));

    let of_parties =
        "SELECT format('{} {}', address_prefix, ledger) AS it FROM index_mentions WHERE role = 1";
    let entries: BTreeSet<_> =
        indexer.sql("lake", of_parties).iter().map(|row| plain(&row["it"])).collect();
    let movements = File::open(corpus.join("expected/movements-pubnet.jsonl.gz")).unwrap();
    let movements = json_lines(&read_to_string(GzDecoder::new(movements)).unwrap());
    let mut checked = 0;
    for movement in &movements {
        let parties = ["source", "to"].into_iter().filter_map(|side| movement[side].as_str());
        for party in parties.filter(|party| *party != "fee_pool") {
            let prefix = party.parse::<Address>().unwrap().prefix();
            assert!(entries.contains(&format!("{prefix} {}", movement["ledger"])), "{movement}");
            checked += 1;
        }
    }
    assert!(checked > movements.len());

    let ledger = 63_092_993;
    let key = Layout::new(1, 64_000).unwrap().key(LedgerSeq(ledger));
    let object = indexer.dir().join("one").join(&key);
    fs::create_dir_all(object.parent().unwrap()).unwrap();
    fs::copy(pubnet.join(&key), object).unwrap();
    let sql = |ledger| {
        format!(
            "SELECT tx_hash, hash FROM trades JOIN ledgers USING (ledger) WHERE ledger = {ledger} LIMIT 1"
        )
    };
    let [here, elsewhere] =
        [ledger, ledger + 1].map(|it| indexer.sql("served", &sql(it)).remove(0));
    indexer.write("proof.json", indexer.ok(&["prove", &plain(&here["tx_hash"]), "one"]));
    indexer.ok(&["check-proof", "proof.json", "--trusted", &plain(&here["hash"])]);
    indexer
        .run(&["prove", &plain(&elsewhere["tx_hash"]), "one"])
        .exits(1)
        .logs(&["not in the bucket"]);
}
