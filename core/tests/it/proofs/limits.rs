//! A file that would cost much to check is refused by a limit that it names.

use ledgerproof_core::{
    ContractId,
    proof::{Proof, ProofError},
};
use ledgerproof_fixtures::{Format, Op, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::ScVal;

use super::{check, decoded, deployment_of, text, trade_proof};

/// The proof of a call by which a stranger emits events with these bodies.
fn proof_of(bodies: impl IntoIterator<Item = ScVal>) -> Result<Value, ProofError> {
    let contract = id::contract("shop");
    let events = bodies.into_iter().map(|body| event::new(contract, [val::sym("sale")], body));
    let op = Op::call(contract, "f", []).events(events);
    let (deployment, tx) = deployment_of(Format::protocol(23), op);
    Ok(serde_json::to_value(deployment.build(&deployment.ledgers[0], tx, &[])?).unwrap())
}

fn declaring(mut proof: Value, sources: usize, body: &str) -> Value {
    let events = json!([{"name": "sale", "topics": "'sale'", "body": body}]);
    let declaration = json!({"contracts": [id::contract("shop")], "events": events});
    for number in 0..sources {
        proof["claims"][format!("shop{number}")] =
            json!({"settings": {"declaration": declaration}});
    }
    proof
}

#[test]
fn a_file_of_countless_tiny_rows_is_refused_before_any_is_kept() {
    let tiny = format!("\"trades\":[{}", "0,".repeat(2_000_000));
    let error = Proof::parse(text(&trade_proof("sdex")).replace("\"trades\":[", &tiny).as_bytes());
    assert_eq!(error, Err(ProofError::Limit { what: "JSON values", limit: 2_000_000 }));
}

#[test]
fn each_limit_on_a_call_and_on_claims_is_named() {
    let small = || proof_of([val::u32(1)]).unwrap();
    let contract = |number: u32| ContractId(ledgerproof_core::Hash::of([number.to_be_bytes()]).0);
    let mut crowded = declaring(small(), 1, "_");
    crowded["claims"]["shop0"]["settings"]["declaration"]["contracts"] =
        (0..20_001).map(|it| json!(contract(it))).collect();
    let fields: Vec<_> = (0..100_000).map(|number| format!("f{number}: u32")).collect();
    let mut with_routers = small();
    let added = |it| (contract(it).to_string(), json!({"role": "router", "tokens": []}));
    let routers: Value = (0..17).map(added).collect();
    with_routers["claims"]["aquarius"] = json!({"settings": {"contracts": routers}});
    let checked = |proof: Value| check(&proof).unwrap_err();
    let large = proof_of([val::bytes(vec![0; 100_000])]).unwrap();
    let cases = [
        (proof_of(vec![val::u32(1); 1_001]).unwrap_err(), "limited to 1000 events of a call"),
        (proof_of([val::bytes(vec![0; 2 << 20])]).unwrap_err(), "limited to 2097152 bytes of a"),
        (checked(declaring(large, 3, "_")), "once for each declared source"),
        (checked(declaring(small(), 257, "_")), "limited to 256 sources"),
        (checked(with_routers), "limited to 16 added factories and routers"),
        (checked(crowded), "limited to 20000 contracts"),
        (
            checked(declaring(small(), 1, &format!("({})", fields.join(", ")))),
            "at most 65536 bytes",
        ),
    ];
    for (error, expected) in cases {
        let error = error.to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn each_gives_a_row_for_every_item_unless_they_would_all_repeat_something_large() {
    let verdict = |note_bytes| {
        let body = val::vec([val::bytes(vec![0; note_bytes]), val::vec(vec![val::u32(1); 20_000])]);
        check(&declaring(proof_of([body]).unwrap(), 1, "(note: bytes, each item: u32)")).unwrap()
    };
    assert_eq!(decoded(&verdict(100)).len(), 20_000);
    let refused = verdict(80_000);
    assert!(decoded(&refused).is_empty());
    assert!(refused.undecoded[0].contains("128 times its own size"), "{refused}");
}
