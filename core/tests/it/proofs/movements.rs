//! A movement is proven if a hash covers all that it follows from, and only then.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{Network, proof::Verdict, served::ServedTable::Movements};
use ledgerproof_fixtures::{Format, LedgerParts, Op, event, id, val};
use serde_json::json;
use stellar_xdr::{
    Asset, ClaimClaimableBalanceOp, ClaimClaimableBalanceResult, ClaimableBalanceEntry,
    LedgerEntry, LedgerEntryChange, LedgerEntryData, OperationBody, OperationResultTr,
};

use super::{Deployment, check, deployment_of, text, with};
use crate::support::{by_alice, chain, payment, pubnet_ledger};

/// Each movement's kind and basis, and whether it is proven.
fn movements(verdict: &Verdict) -> Vec<(&str, &str, bool)> {
    let rows = verdict.rows.iter().filter(|row| row.table == Movements);
    rows.map(|it| (it.row.text("kind").unwrap(), it.row.text("basis").unwrap(), it.proven))
        .collect()
}

const FEE: (&str, &str, bool) = ("fee", "hashed", true);

#[test]
fn a_payment_is_proven_whatever_the_export_has_and_a_failed_one_only_pays_its_fee() {
    for protocol in [13, 23] {
        let txs = [by_alice(payment(5)), by_alice(payment(6)).failed()];
        let ledger = chain(Format::protocol(protocol)).close(txs);
        let deployment = Deployment::new(Network::generated(), [ledger.bytes()]);
        let [paid, failed] = [0, 1].map(|at| deployment.ledgers[0].transactions[at].tx_hash);
        assert_eq!(movements(&deployment.verdict(failed)), [FEE]);
        let verdict = deployment.verdict(paid);
        assert_eq!(movements(&verdict), [FEE, ("transfer", "hashed", true)]);
        assert!(verdict.gaps.is_empty(), "{verdict}");

        let proof = deployment.prove(paid, 0);
        assert_eq!(check(&with(&proof, "/uncommitted", json!([]))).unwrap().rows, verdict.rows);
        assert!(check(&with(&proof, "/rows/movements/1/amount", "50")).is_err());
    }
}

#[test]
fn what_a_claimed_balance_held_is_not_proven() {
    let balance = ClaimableBalanceEntry { asset: Asset::Native, amount: 7, ..Default::default() };
    let claim = ClaimClaimableBalanceOp { balance_id: balance.balance_id.clone() };
    let entry =
        LedgerEntry { data: LedgerEntryData::ClaimableBalance(balance), ..Default::default() };
    let removed = LedgerEntryChange::Removed(entry.to_key());
    let result = OperationResultTr::ClaimClaimableBalance(ClaimClaimableBalanceResult::Success);
    let op = Op::new(OperationBody::ClaimClaimableBalance(claim), result)
        .changes([LedgerEntryChange::State(entry), removed]);
    let (deployment, tx) = deployment_of(Format::protocol(23), op);
    let verdict = deployment.verdict(tx);
    assert_eq!(movements(&verdict), [FEE, ("transfer", "earlier", false)]);

    // Withheld, it is still named.
    let withheld =
        with(&with(&deployment.prove(tx, 0), "/uncommitted", json!([])), "/rows", json!({}));
    let verdict = check(&withheld).unwrap();
    assert_eq!(movements(&verdict), [FEE]);
    let said = verdict.to_string();
    assert!(said.split_once("Not proven").unwrap().1.contains("operation 0: only an earlier"));
}

#[test]
fn a_calls_transfer_is_proven_only_by_the_events_under_its_hash() {
    let asset = id::asset("USD", &id::account("issuer"));
    let [from, to] = ["alice", "bob"].map(|name| val::address(id::account(name)));
    let topics = [val::sym("transfer"), from, to];
    let transfer = event::of_asset(&Network::generated(), &asset, topics, val::i128(3));
    let op = Op::call(id::contract("wallet"), "pay", []).event(transfer);
    let (deployment, tx) = deployment_of(Format::protocol(22), op);
    assert_eq!(movements(&deployment.verdict(tx)), [FEE, ("transfer", "call", true)]);

    let other = [val::sym("mint"), val::address(id::account("thief"))];
    let other = event::of_asset(&Network::generated(), &asset, other, val::i128(9));
    let mut forgery = with(&deployment.prove(tx, 0), "/committed/call", json!(null));
    forgery["rows"] = json!({});
    forgery["uncommitted"][0]["events_xdr"] = json!([""]);
    let other = ledgerproof_fixtures::encode(&other);
    let verdict =
        check(&super::with_bytes(&forgery, "/uncommitted/0/events_xdr/0", &other)).unwrap();
    assert_eq!(movements(&verdict), [FEE, ("mint", "call", false)]);
}

#[test]
fn a_fee_that_protocol_20_overstates_is_not_given() {
    let call = by_alice(Op::call(id::contract("any"), "f", [])).fee_bump(id::account("payer"));
    let ledger = chain(Format::protocol(20)).close([call]);
    let deployment = Deployment::new(Network::generated(), [ledger.bytes()]);
    let verdict =
        check(&deployment.prove(deployment.ledgers[0].transactions[0].tx_hash, 0)).unwrap();
    assert_eq!(movements(&verdict), []);
    assert!(verdict.gaps[0].starts_with("the fee: in protocol 20"), "{verdict}");
}

#[test]
fn a_mainnet_payment_is_proven_by_a_small_file() {
    const PAYMENT: &str = "539b85caef25b6327f4172cc2e76c40b6f79114f8fb1c4983b0209d8329f69be";
    let Some(corpus) = corpus() else { return };
    let pubnet = Deployment::new(Network::pubnet(), [pubnet_ledger(&corpus, 63_092_990)]);
    let tx = PAYMENT.parse().unwrap();
    let verdict = pubnet.verdict(tx);
    assert_eq!(movements(&verdict), [FEE, ("transfer", "hashed", true)]);
    let size = text(&pubnet.prove(tx, 0)).len();
    assert!(size < 120_000, "{size}");
}
