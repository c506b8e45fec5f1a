//! The balances that protocol 23 restored with a wrong amount.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    ContractId, LedgerSeq, Network,
    project::LedgerInput,
    served::ServedTable::{Holdings, TokenTransfers},
};
use ledgerproof_fixtures::{Chain, LedgerParts, entry, event, id, list, val};
use serde_json::{Value, json};
use stellar_xdr::Asset;

use super::harness::{Bench, emitting, input, pick, project};
use crate::support::{by_alice, extract_on, json_lines, v4};

const RESTORED: i128 = 10_000_000_000_000_000;

/// A ledger that restores a balance. The export adds an event for the holder's gain, if it knows it.
fn restoring(
    ledger: u32,
    asset: &Asset,
    holder: ContractId,
    gain: Option<i128>,
) -> [LedgerInput; 1] {
    let network = Network::pubnet();
    let key = val::vec([val::sym("Balance"), val::address(holder)]);
    let balance = val::map([("amount", val::i128(RESTORED))]);
    let balance = entry::persistent(id::asset_contract(&network, asset), key, balance);
    let call = by_alice(emitting([]).changes(entry::restored(balance)));
    let mut closed = Chain::new(&network, LedgerSeq(ledger)).verbatim().close([call]);
    let added = gain.map(|gain| {
        let topics = [val::sym(if gain > 0 { "mint" } else { "burn" }), val::address(holder)];
        event::of_asset(&network, asset, topics, val::i128(gain.abs()))
    });
    v4(closed.applied_mut().remove(0).1).operations.iter_mut().next().unwrap().events = list(added);
    [input(&extract_on(&network, closed.bytes()).unwrap())]
}

/// The holder's balance before the ledger, and what was minted or burned in it.
fn outcome(ledger: &[LedgerInput]) -> [Value; 2] {
    let rows = |source| project(&Bench::of(source).projector(), ledger);
    [
        pick(&rows("holdings"), Holdings, &["balance_before", "restored"]),
        pick(&rows("sep41"), TokenTransfers, &["kind", "amount", "classic", "evidence"]),
    ]
}

fn corrected_by(gain: i128) -> [Value; 2] {
    let kind = if gain > 0 { "mint" } else { "burn" };
    [
        json!([[(RESTORED - gain).to_string(), true]]),
        json!([[kind, gain.abs().to_string(), true, "uncommitted"]]),
    ]
}

fn sound() -> [Value; 2] {
    [json!([[RESTORED.to_string(), true]]), json!([])]
}

#[test]
fn each_of_cap_76s_balances_is_corrected_once_with_or_without_the_exports_event() {
    let Some(corpus) = corpus() else { return };
    let cases = json_lines(&corpus.join("expected/cap76-balance-corrections.jsonl"));
    assert_eq!(cases.len(), 24);
    for case in cases {
        let asset = match case["asset"].as_str().unwrap().split_once(':') {
            Some((code, issuer)) => id::asset(code, &issuer.parse().unwrap()),
            None => Asset::Native,
        };
        let ledger = case["restored_ledger"].as_u64().unwrap().try_into().unwrap();
        let holder = case["holder"].as_str().unwrap().parse().unwrap();
        let gain = case["difference"].as_i64().unwrap().into();
        for exported in [None, Some(gain)] {
            let found = outcome(&restoring(ledger, &asset, holder, exported));
            assert_eq!(found, corrected_by(gain), "{case}");
        }
    }
}

#[test]
fn only_the_listed_restore_of_a_balance_is_corrected_unless_the_export_says_more() {
    let holder = "CDLMAKG5TSJA6FGP7LLC2FKJRQW6DQYMEPP6FURFVULDEQMP3PRZ4ISI".parse().unwrap();
    let ledger = 58_779_518;
    let other = id::contract("another holder");
    let usd = id::asset("USD", &id::account("issuer"));
    assert_eq!(
        outcome(&restoring(ledger, &Asset::Native, holder, None)),
        corrected_by(-30_879_035)
    );
    assert_eq!(outcome(&restoring(ledger + 1, &Asset::Native, holder, None)), sound());
    assert_eq!(outcome(&restoring(ledger, &Asset::Native, other, None)), sound());
    assert_eq!(outcome(&restoring(ledger, &usd, holder, None)), sound());
    assert_eq!(outcome(&restoring(ledger, &usd, other, Some(30))), corrected_by(30));
}
