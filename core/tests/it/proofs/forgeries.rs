use std::collections::BTreeSet;

use ledgerproof_core::{
    ContractId, Network,
    proof::{Basis, CheckedRow, PROVABLE_TABLES, Verdict},
    served::ServedTable::Trades,
    sources,
};
use ledgerproof_fixtures::{LedgerParts, encode, event, id, val};
use serde_json::{Value, json};

use super::{
    Deployment, assert_committed_bytes_matter, bytes_at, check, generated, leaves, standing,
    trade_proof, with, with_bytes,
};

#[test]
fn a_changed_committed_byte_fails() {
    // Odd, so that it meets every byte of a word and every bit of a byte.
    assert_committed_bytes_matter(&trade_proof("soroswap"), |len| (len / 40) | 1);
}

#[test]
fn an_added_removed_or_moved_committed_byte_fails() {
    let proof = trade_proof("soroswap");
    for field in leaves(&proof, "/committed") {
        let bytes = bytes_at(&proof, &field);
        for edited in [&[&bytes[..], &[0; 4]].concat(), &bytes[..bytes.len() - 4]] {
            assert!(check(&with_bytes(&proof, &field, edited)).is_err(), "{field}");
        }
    }
    for list in ["/committed/later_headers_xdr", "/committed/call/events_xdr"] {
        let items = proof.pointer(list).unwrap().as_array().unwrap();
        let reversed = items.iter().rev().cloned().collect();
        for edited in
            [items[1..].to_vec(), items[..1].to_vec(), [&items[..], &items[..1]].concat(), reversed]
        {
            assert!(check(&with(&proof, list, edited)).is_err(), "{list}");
        }
    }
    assert!(check(&with(&proof, "/committed/call", Value::Null)).is_err());

    // The hash covers the events end to end, and so not where one stops.
    let [first, second] = [0, 1].map(|nth| format!("/committed/call/events_xdr/{nth}"));
    let head = bytes_at(&proof, &first);
    let tail = bytes_at(&proof, &second);
    let longer = with_bytes(&proof, &first, &[&head[..], &tail[..4]].concat());
    assert!(check(&with_bytes(&longer, &second, &tail[4..])).is_err());
}

#[test]
fn signatures_are_neither_called_proven_nor_carried() {
    let proof = trade_proof("sdex");
    let verdict = check(&proof).unwrap();
    let text = verdict.to_string();
    let (proven, not_proven) = text.split_once("Not proven").unwrap();
    assert!(!verdict.proven_signatures && !proven.contains("sign"), "{text}");
    assert!(not_proven.contains("which keys signed"), "{text}");

    // One signature, with a hint and no bytes.
    let unsigned = bytes_at(&proof, "/committed/envelope_xdr");
    let signed = [&unsigned[..unsigned.len() - 1], &[1], &[0; 8]].concat();
    let error = check(&with_bytes(&proof, "/committed/envelope_xdr", &signed)).unwrap_err();
    assert!(error.to_string().contains("has signatures"), "{error}");
}

#[test]
fn a_changed_statement_or_cell_fails() {
    let proof = trade_proof("soroswap");
    let parts = ["/network", "/tx_hash", "/tx_index", "/ledger", "/to", "/rows/trades"];
    for leaf in parts.into_iter().flat_map(|part| leaves(&proof, part)) {
        let other = match proof.pointer(&leaf).unwrap() {
            Value::Number(number) => json!(number.as_u64().unwrap() + 1),
            Value::String(text) if text.starts_with('1') => json!(format!("2{}", &text[1..])),
            Value::String(text) => json!(format!("1{}", &text[1..])),
            _ => json!("something"),
        };
        assert!(check(&with(&proof, &leaf, other)).is_err(), "{leaf}");
    }
}

#[test]
fn an_added_row_or_cell_fails_and_is_named() {
    let proof = trade_proof("soroswap");
    let trade = &proof["rows"]["trades"][0];
    let mut wider = trade.clone();
    wider["note"] = Value::Null;
    let cases = [
        ("/rows/trades", json!([trade, trade]), "it is stated twice"),
        (
            "/rows/trades",
            json!([trade, with(trade, "/id", "1")]),
            "trades 1: the transaction gives no",
        ),
        ("/rows/trades", json!([trade, 7]), "a row of trades has no source and id"),
        ("/rows/trades", json!([wider]), "there is no column note"),
        ("/rows/trades/0/sold_amount", json!("\u{1b}[2J\u{202e}"), r#"not "\u001b[2J\u202e""#),
    ];
    for (pointer, value, expected) in cases {
        let error = check(&with(&proof, pointer, value)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

/// The verdict on a forgery that states no row, and so none that could give it away.
fn mended(forgery: &Value) -> Option<Verdict> {
    check(&with(forgery, "/rows", json!({}))).ok()
}

#[test]
fn a_claim_of_other_tokens_gives_a_trade_that_is_not_proven() {
    let proof = trade_proof("soroswap");
    let invented = id::contract("worthless").to_string();
    let claim = "/claims/soroswap/announced/0/member";
    for reason in ["announced", "derived", "root"] {
        let forgery = with(&proof, &format!("{claim}/tokens/0"), invented.as_str());
        let verdict = mended(&with(&forgery, &format!("{claim}/reason"), reason)).unwrap();
        assert!(verdict.to_string().split_once("Not proven").unwrap().1.contains(&invented));
        assert_eq!(standing(&verdict, Trades), (false, &[Basis::Claim][..]));
    }
}

#[test]
fn no_claim_hides_a_proven_row() {
    let silenced =
        with(&trade_proof("soroswap"), "/claims/soroswap/announced/0/member/role", "none");
    assert_eq!(standing(&check(&silenced).unwrap(), Trades), (true, &[Basis::Derivation][..]));
    assert_eq!(standing(&mended(&silenced).unwrap(), Trades), (true, &[Basis::Derivation][..]));
}

#[test]
fn a_pool_derived_from_a_claimed_factory_is_not_proven() {
    let chain = generated();
    let generator = ledgerproof_fixtures::Generator::new(&ledgerproof_fixtures::Plan::default());
    let ledgers = generator.unwrap().take(chain.ledgers.len()).map(|ledger| ledger.bytes());
    let mut gullible = Deployment::new(Network::generated(), ledgers);
    // On a generated chain, the real factory's address is an impostor.
    let factory = json!({"CA4HEQTL2WPEUYKYKCDOHCDNIV4QHNJ7EL4J4NQ6VADP7SYHVRYZ7AW2": {"role": "factory", "tokens": []}});
    gullible.run("soroswap", serde_json::from_value(json!({"contracts": factory})).unwrap());
    let honest = chain.transactions("soroswap", Trades);
    let swap =
        gullible.transactions("soroswap", Trades).into_iter().find(|it| !honest.contains(it));

    let announced = gullible.sources.last_mut().map(|(_, _, announced)| announced).unwrap();
    *announced = ledgerproof_core::registry::Announced::default();
    let verdict = check(&gullible.prove(swap.unwrap(), 0)).unwrap();
    let derivation = verdict.rows.iter().find(|it| it.row.text("reason") == Some("derived"));
    assert!(!derivation.unwrap().proven);
    assert!(!standing(&verdict, Trades).0);
}

#[test]
fn events_that_the_call_did_not_emit_are_refused() {
    let proof = trade_proof("soroswap");
    let extra = encode(&event::new(id::contract("any"), [val::sym("swap")], val::u32(1)));
    let mut forgery =
        with(&proof, "/uncommitted/0/events_xdr", proof["committed"]["call"]["events_xdr"].clone());
    assert!(check(&forgery).is_ok());
    forgery = with_bytes(&forgery, "/uncommitted/0/events_xdr/0", &extra);
    assert!(check(&forgery).is_err());

    let own = &proof["uncommitted"][0];
    let other = &forgery["uncommitted"][0];
    assert!(check(&with(&proof, "/uncommitted", json!([own, other]))).is_err());
}

/// Every way that we try to bend a proof's uncommitted bytes.
fn bent(proof: &Value) -> Vec<Value> {
    let rows = leaves(proof, "/rows").into_iter();
    let mut named: Vec<ContractId> =
        rows.filter_map(|leaf| proof.pointer(&leaf)?.as_str()?.parse().ok()).collect();
    named.sort();
    named.dedup();
    let mut forgeries = vec![with(proof, "/uncommitted", json!([]))];
    for contract in named.into_iter().take(3) {
        let mut forgery = proof.clone();
        for field in leaves(proof, "/uncommitted") {
            let mut bytes = bytes_at(proof, &field);
            while let Some(at) = bytes.windows(32).position(|it| it == contract.0) {
                bytes[at] ^= 1;
            }
            forgery = with_bytes(&forgery, &field, &bytes);
        }
        forgeries.extend((forgery != *proof).then_some(forgery));
    }
    forgeries
}

/// A Reflector feed's quote is in no event. With the storage withheld it is the shipped list's,
/// as the verdict says, and one generated feed has another.
fn has_listed_quote(forged: &CheckedRow, honest: &CheckedRow) -> bool {
    let chain = generated();
    let (reflector, _, announced) =
        chain.sources.iter().find(|it| &**it.0.name() == "reflector").unwrap();
    let feed = forged
        .row
        .text("contract")
        .and_then(|it| reflector.contract_row(&it.parse().ok()?, announced));
    let mut others = forged.row.fields().filter(|(name, _)| !["quote", "evidence"].contains(name));
    forged.rests_on == [Basis::ShippedList]
        && feed.is_some_and(|feed| feed.tokens[0] == *forged.row.get("quote"))
        && others.all(|(name, value)| honest.row.get(name) == value)
}

#[test]
fn no_edit_of_uncommitted_bytes_proves_a_row_that_the_chain_lacks() {
    let chain = generated();
    let mut accepted = 0;
    let ends = |source: &str, table| {
        let all = chain.transactions(source, table);
        [all.first().copied(), all.last().copied()]
    };
    let mut tried = BTreeSet::new();
    for source in sources::names() {
        tried.extend(PROVABLE_TABLES.iter().flat_map(|table| ends(&source, *table)).flatten());
    }
    let proofs = tried.into_iter().map(|tx| chain.prove(tx, 0));
    for proof in proofs.filter(|proof| !leaves(proof, "/uncommitted").is_empty()) {
        let honest = check(&proof).unwrap().rows;
        for verdict in bent(&proof).iter().filter_map(mended) {
            accepted += 1;
            for row in verdict.rows.iter().filter(|row| row.proven) {
                assert!(
                    honest.iter().any(|it| it.row == row.row || has_listed_quote(row, it)),
                    "{row}"
                );
            }
        }
    }
    assert!(accepted > 20, "only {accepted} forgeries got as far as a verdict");
}
