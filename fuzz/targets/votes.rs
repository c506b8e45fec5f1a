//! Any `stellar-core.cfg`, votes or proof give an answer, and none anchors without a key's secret.

#![no_main]

use ledgerproof_core::{
    Hash, LedgerSeq, Limits, Network,
    consensus::{Certificate, Validators},
    proof::Proof,
    xdr,
};
use stellar_xdr::ScpHistoryEntry;

const LIMITS: Limits = Limits { ledger_bytes: 1 << 20, xdr_depth: 64 };

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(read) = Validators::from_config("fuzz", &String::from_utf8_lossy(bytes)) {
        assert!(!read.quorum.is_met_by(&[].into()), "a quorum needs no vote");
        assert!(read.quorum.is_met_by(&read.quorum.all_keys().into_iter().collect()));
    }

    let validators = Validators::testnet();
    if let Ok(ScpHistoryEntry::V0(entry)) = xdr::decode(bytes, &LIMITS) {
        let messages = entry.ledger_messages;
        let before = LedgerSeq(messages.ledger_seq.saturating_sub(1));
        let certificate = Certificate { votes: messages.messages.into(), tx_set: None };
        let checked = certificate.check(before, Hash([7; 32]), &validators, &Network::testnet());
        assert!(checked.is_err(), "votes anchor a hash that no ledger has");
    }

    if let Ok(proof) = Proof::parse(bytes) {
        drop(proof.check_consistency(&LIMITS));
        drop(proof.check_votes(&validators, &LIMITS));
    }
});
