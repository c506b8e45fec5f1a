//! A proof that carries votes needs no trusted hash.

use ledgerproof_core::{
    Hash, Limits, Network,
    consensus::{Certificate, Header, TxSet, Validators},
    proof::{Proof, ProofError, Verdict},
};
use ledgerproof_fixtures::{Format, LedgerParts};
use serde_json::{Value, json};
use stellar_xdr::LedgerCloseMeta;

use super::{Deployment, bytes_at, check, leaves, text, with, with_bytes};
use crate::{
    consensus::{two_of_three, vote},
    support::{by_alice, chain, payment},
};

/// The proof of a payment, which leads through one more header to the votes for the ledger after.
fn signed_proof(amount: i64) -> Value {
    let mut chain = chain(Format::protocol(23));
    let [own, between, next] = [amount, 2, 3].map(|it| chain.close([by_alice(payment(it))]));
    let deployment = Deployment::new(Network::generated(), [own.bytes()]);
    let ledger = &deployment.ledgers[0];
    let proof = deployment.build(ledger, ledger.transactions[0].tx_hash, &[]).unwrap();
    let slot = next.header().header.ledger_seq;
    let LedgerCloseMeta::V2(next) = next else { panic!("not of protocol 23") };
    let set = TxSet::Generalized(next.tx_set);
    let votes = [1, 2].map(|node| vote(node, slot, set.hash())).to_vec();
    let later = [Header::new(between.header().header.clone())];
    json!(proof.with_votes(&later, &Certificate { votes, tx_set: Some(set) }).unwrap())
}

fn check_by(validators: &Validators, proof: &Value) -> Result<Verdict, ProofError> {
    Proof::parse(text(proof).as_bytes())?.check_votes(validators, &Limits::default())
}

#[test]
fn votes_anchor_a_proof_for_whoever_trusts_their_keys() {
    let proof = signed_proof(1);
    let verdict = check_by(&two_of_three(), &proof).unwrap();
    let said =
        "The proof holds, and is anchored at ledger 701, by 2 votes of the list ours (3 keys).";
    assert!(verdict.to_string().starts_with(said), "{verdict}");
    // With a trusted hash they are not looked at, and so not mentioned.
    assert_eq!(check(&proof).unwrap(), Verdict { signed: None, ..verdict });

    let strangers = Validators { network: None, ..Validators::testnet() };
    let error = check_by(&strangers, &proof).unwrap_err().to_string();
    assert!(error.contains("2 by keys that are not on the list"), "{error}");
    assert!(matches!(check_by(&Validators::pubnet(), &proof), Err(ProofError::OtherNetwork(_))));
}

#[test]
fn real_votes_anchor_no_other_proof_and_no_changed_ones_count() {
    let proof = signed_proof(1);
    let refusal = |forgery: &Value| check_by(&two_of_three(), forgery).unwrap_err().to_string();
    let forgery = with(&signed_proof(1_000), "/votes", proof["votes"].clone());
    assert!(refusal(&forgery).contains("voted for a ledger 702 that follows the hash"));
    assert!(refusal(&with(&forgery, "/to", proof["to"].clone())).contains("the last hash"));
    assert!(
        refusal(&with(&proof, "/to/hash", json!(Hash::default()))).contains("follows the hash")
    );
    assert!(refusal(&with(&proof, "/votes", Value::Null)).contains("has no votes"));
    let first = proof["votes"]["envelopes_xdr"][0].clone();
    assert!(refusal(&with(&proof, "/votes/envelopes_xdr/1", first)).contains("1 repeated"));

    for field in leaves(&proof, "/votes") {
        let bytes = bytes_at(&proof, &field);
        for at in (0..bytes.len()).step_by(7) {
            let mut changed = bytes.clone();
            changed[at] ^= 1 << (at % 8);
            refusal(&with_bytes(&proof, &field, &changed));
        }
    }
}
