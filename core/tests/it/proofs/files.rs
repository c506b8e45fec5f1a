use ledgerproof_core::proof::{Proof, ProofError};
use ledgerproof_fixtures::{Format, Op, event, id, val};
use serde_json::json;

use super::{check, deployment_of, text, trade_proof, with};

#[test]
fn a_proof_reads_the_same_however_it_was_saved() {
    let proof = trade_proof("soroswap");
    let read = Proof::parse(text(&proof).as_bytes()).unwrap();
    // A `Value` has its keys in another order than a `Proof` writes them in.
    let windows = serde_json::to_string_pretty(&read).unwrap().replace('\n', "\r\n");
    let saved = [format!("{windows}\r\n\r\n"), windows.replace('/', "\\/")];
    for (number, saved) in saved.iter().enumerate() {
        assert_eq!(Proof::parse(saved.as_bytes()).as_ref(), Ok(&read), "case {number}");
    }
}

#[test]
fn a_time_may_be_spelled_another_way_but_not_moved() {
    let proof = trade_proof("sdex");
    let cell = "/rows/trades/0/closed_at";
    let time = proof.pointer(cell).unwrap().as_str().unwrap();
    for (ending, is_same) in
        [(".0000000+00:00", true), ("+01:00", false), (".0001Z", false), ("", false)]
    {
        assert_eq!(
            check(&with(&proof, cell, time.replace('Z', ending))).is_ok(),
            is_same,
            "{ending}"
        );
    }
}

#[test]
fn another_kind_of_file_is_told_from_a_damaged_proof() {
    let whole = text(&trade_proof("sdex"));
    let deep = format!("\"trades\":[{}{},", "[".repeat(100_000), "]".repeat(100_000));
    let cases: [(Vec<u8>, &str); 10] = [
        ("".into(), "not a proof: it is not a JSON object"),
        ("[1]".into(), "not a proof: it is not a JSON object"),
        ("{}".into(), "not a proof: it has no \"format\""),
        (b"\x28\xb5\x2f\xfd".into(), "not a proof: it is not UTF-8"),
        (whole.replace("proof/2", "proof/3").into(), "its format is \"ledgerproof-proof/3\""),
        (whole[..whole.len() - 9].into(), "malformed: EOF"),
        (whole.replacen('{', "{\"verified\":true,", 1).into(), "unknown field `verified`"),
        (
            whole.replace("\"taker\"", "\"taker\":\"me\",\"taker\"").into(),
            "\"taker\" is given twice",
        ),
        (whole.replace("\"header_xdr\":\"", "\"header_xdr\":\"!").into(), "bad base64"),
        (whole.replace("\"trades\":[", &deep).into(), "recursion limit"),
    ];
    for (saved, expected) in cases {
        let error = Proof::parse(&saved).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_row_that_differs_under_another_version_is_put_down_to_it() {
    let proof = with(&trade_proof("sdex"), "/versions/sdex", 0);
    assert!(check(&proof).is_ok());
    let changed = with(&proof, "/rows/trades/0/sold_amount", "1");
    let Err(ProofError::Rows(why)) = check(&changed) else { panic!() };
    assert!(why.contains("version 0 of the source made it"), "{why}");
}

#[test]
fn a_map_key_that_the_json_library_reserves_is_only_a_key() {
    for key in ["$serde_json::private::RawValue", "$serde_json::private::Number"] {
        let token = id::contract("a stranger");
        let body = val::map_of([(val::string(key), val::string("[1]"))]);
        let op = Op::call(token, "f", []).event(event::new(token, [val::sym("transfer")], body));
        let (deployment, tx) = deployment_of(Format::protocol(23), op);
        let verdict = deployment.verdict(tx);
        assert_eq!(verdict.rows[0].row.get("fields")["data"], json!({key: "[1]"}));
        assert!(verdict.rows[0].stated && verdict.rows[0].proven);
    }
}
