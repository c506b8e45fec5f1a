//! The walker must agree with `stellar-xdr`, and `extract` must not panic.

#![no_main]

use ledgerproof_core::{Limits, Network, extract, xdr};
use ledgerproof_fixtures::{LedgerParts, encode, reseal};
use stellar_xdr::{LedgerCloseMeta, Limited, ReadXdr};

/// Shallow enough for the fuzzer's own stack, and for it to reach the limit.
const LIMITS: Limits = Limits { ledger_bytes: 1 << 20, xdr_depth: 64 };

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match xdr::measure_ledger(bytes, &LIMITS) {
        Ok(measured) => check_accepted(&bytes[..measured.len], measured),
        Err(refusal) => check_refused(bytes, refusal),
    }
});

fn check_accepted(bytes: &[u8], measured: xdr::Measured) {
    let mut ledger: LedgerCloseMeta =
        xdr::decode(bytes, &LIMITS).expect("the full decoder refuses what the walker accepts");
    assert_eq!(encode(&ledger), bytes, "the walker accepts a second encoding");
    assert_eq!(ledger.header().header.ledger_seq, measured.ledger.0);

    let network = Network::generated();
    drop(extract(bytes.to_vec().into(), &network, &LIMITS));
    // No mutation survives the hash checks, so only a forgery reaches the code behind them.
    reseal(&mut ledger, &network);
    if let Ok(rows) = extract(encode(&ledger).into(), &network, &LIMITS) {
        assert_eq!(rows.transactions.len(), ledger.applied_mut().len());
        assert_eq!(rows.head.hash.0, ledger.header().hash.0);
    }
}

/// The full decoder takes more only in that it reads any word as a boolean.
fn check_refused(bytes: &[u8], refusal: xdr::XdrError) {
    // It counts every level that the walker does, so this depth is within the walker's.
    let limits = stellar_xdr::Limits { depth: LIMITS.xdr_depth, len: bytes.len() };
    if let Ok(ledger) = LedgerCloseMeta::read_xdr(&mut Limited::new(bytes, limits)) {
        assert!(!bytes.starts_with(&encode(&ledger)), "the walker refuses a ledger: {refusal}");
    }
}
