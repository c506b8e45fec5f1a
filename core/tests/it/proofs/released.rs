//! Proofs outlive the release that wrote them.

use std::collections::BTreeSet;

use ledgerproof_core::{
    proof::{Basis, CheckedRow},
    served::ServedTable::{ProtocolEvents, TokenTransfers, Trades},
};
use ledgerproof_fixtures::{Format, Op, event, id, val};
use serde_json::{Value, json};

use super::{
    assert_committed_bytes_matter, check, decoded, deployment_of, last_hash, standing, trade_proof,
    verdict_against, with,
};

/// What release 0.1.0 printed for transactions of `fixture generate --ledgers 40`, one for each
/// source, table, kind and basis. A line has the `proof`, and the rows that it called `proven`.
const RELEASED: &[u8] = include_bytes!("released-0.1.0.jsonl.zst");

fn name(row: &CheckedRow) -> Value {
    json!([row.table, row.row.get("source"), row.row.get("id")])
}

#[test]
fn the_proofs_of_the_first_release_hold_and_their_rows_stay_proven() {
    let lines = String::from_utf8(zstd::decode_all(RELEASED).unwrap()).unwrap();
    let mut sources = BTreeSet::new();
    for line in lines.lines() {
        let released: Value = serde_json::from_str(line).unwrap();
        let verdict = check(&released["proof"]).unwrap();
        for was_proven in released["proven"].as_array().unwrap() {
            let row = verdict.rows.iter().find(|row| name(row) == *was_proven).unwrap();
            let source = row.row.text("source").unwrap();
            // That release took a relay to Band for a price that the contract had stored.
            assert_eq!((row.stated, row.proven), (true, source != "band"), "{row}");
        }
        sources.extend(verdict.rows.iter().map(|row| row.row.get("source").to_string()));
    }
    assert!(sources.len() >= 19, "{sources:?}");
}

#[test]
fn the_first_format_proves_signatures_by_its_whole_set() {
    let lines = String::from_utf8(zstd::decode_all(RELEASED).unwrap()).unwrap();
    let released: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    let proof = &released["proof"];
    assert!(check(proof).unwrap().proven_signatures);
    assert_committed_bytes_matter(proof, |len| (len / 20) | 1);
    assert!(check(&with(proof, "/format", "ledgerproof-proof/2")).is_err());
    assert!(check(&with(&trade_proof("sdex"), "/format", "ledgerproof-proof/1")).is_err());
}

#[test]
fn rows_and_columns_that_the_file_lacks_take_nothing_from_those_that_it_states() {
    let mut proof = with(&trade_proof("soroswap"), "/rows/protocol_events", json!([]));
    proof["rows"]["trades"][0].as_object_mut().unwrap().remove("maker").unwrap();
    let verdict = check(&proof).unwrap();
    assert_eq!(standing(&verdict, Trades), (true, &[Basis::Derivation][..]));
    let stated = |table| verdict.rows.iter().find(|row| row.table == table).unwrap().stated;
    assert_eq!((stated(Trades), stated(ProtocolEvents)), (true, false));
}

#[test]
fn a_contradicted_row_fails_the_proof_and_the_others_stay_proven() {
    let proof = with(&trade_proof("soroswap"), "/rows/protocol_events/0/kind", "renamed");
    let verdict = verdict_against(&proof, last_hash(&proof)).unwrap();
    assert_eq!(standing(&verdict, Trades), (true, &[Basis::Derivation][..]));
    let [row] = &verdict.unsupported[..] else { panic!("{verdict}") };
    assert_eq!(row.id, proof["rows"]["protocol_events"][0]["id"]);
    assert!(verdict.failure().is_some());
    let text = verdict.to_string();
    let (proven, not_proven) = text.split_once("Not proven").unwrap();
    assert!(!proven.contains("renamed") && not_proven.contains("not \"renamed\""), "{text}");
}

/// Version 1 of `sep41` kept a transfer with a further topic as an unfit event.
#[test]
fn a_row_that_only_an_earlier_decoder_gave_is_named_and_fails_nothing() {
    let token = id::contract("token");
    let party = val::address(id::account("alice"));
    let topics = [val::sym("transfer"), party.clone(), party, val::u32(1)];
    let op = Op::call(token, "f", []).event(event::new(token, topics, val::i128(21)));
    let (deployment, tx) = deployment_of(Format::protocol(23), op);
    let current = deployment.prove(tx, 0);
    let id = &current["rows"]["token_transfers"][0]["id"];
    let unfit = json!({"source": "sep41", "id": id, "kind": "unfit_transfer"});
    let other_rows = with(&current, "/rows", json!({"protocol_events": [unfit]}));

    let verdict = check(&with(&other_rows, "/versions/sep41", 1)).unwrap();
    assert_eq!(standing(&verdict, TokenTransfers), (true, &[Basis::Ledger][..]));
    assert_eq!(
        (decoded(&verdict).len(), &verdict.unsupported[0].id),
        (1, &id.as_str().unwrap().into())
    );
    let text = verdict.to_string();
    assert!(text.split_once("Not proven").unwrap().1.contains("sep41 protocol_events"), "{text}");

    // No version excuses an added row or a changed value.
    let mut invented = current["rows"]["token_transfers"][0].clone();
    invented["id"] = format!("{}7", id.as_str().unwrap()).into();
    let added = with(&current, "/rows/token_transfers/0", invented);
    assert!(check(&with(&added, "/versions/sep41", 1)).is_err());
    let changed = with(&current, "/rows/token_transfers/0/amount", "22");
    assert!(check(&with(&changed, "/versions/sep41", 1)).is_err());
    for version in [json!(0), current["versions"]["sep41"].clone(), json!(u32::MAX)] {
        assert!(check(&with(&other_rows, "/versions/sep41", version)).is_err());
    }
}
