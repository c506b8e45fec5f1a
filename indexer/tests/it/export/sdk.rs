//! The readable tables say what the Python SDK reads in the same envelopes and results.

use std::{collections::BTreeSet, fs};

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, id, list, val};
use serde_json::Value;
use stellar_xdr::{
    self as xdr, Asset, ClaimPredicate, HostFunction, LedgerKey, OperationBody as Body, Price,
};

use super::Analyst;
use crate::support::{Indexer, json_lines, text};

/// How many types of operation the corpus has. The second test makes the others.
const TYPES_ON_MAINNET: usize = 18;

/// Compares both tables, and returns the rows of `operation_details`.
fn check(analyst: &Analyst, indexer: &Indexer, bucket: &str, network: &Network) -> Vec<Value> {
    let decode = |table| indexer.ok(&["decode", bucket, "--table", table]);
    indexer.write("transactions.jsonl", decode("transactions"));
    let expected =
        analyst.run(indexer, "sdk_rows.py", &[network.passphrase(), "transactions.jsonl"]);
    let [operations, calls] =
        ["operation_details", "calls"].map(|table| json_lines(&decode(table)));
    for (found, expected) in [(&operations, &expected[0]), (&calls, &expected[1])] {
        assert_eq!(found.len(), expected.len(), "{bucket}");
        for (found, expected) in found.iter().zip(expected) {
            for (column, value) in expected.as_object().unwrap() {
                assert_eq!(found.get(column), Some(value), "{column} in {expected}");
            }
        }
    }
    operations
}

#[test]
fn every_operation_and_call_of_mainnet_is_read_as_the_python_sdk_reads_it() {
    let Some((analyst, corpus)) = Analyst::new().zip(corpus()) else { return };
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let operations = check(&analyst, &Indexer::unconfigured(), &bucket, &Network::pubnet());

    let counts = fs::read_to_string(corpus.join("expected/pubnet.ledgers.jsonl")).unwrap();
    let count: u64 = json_lines(&counts).iter().map(|it| it["op_count"].as_u64().unwrap()).sum();
    assert_eq!(operations.len() as u64, count);
    assert_eq!(types(&operations).len(), TYPES_ON_MAINNET);
}

#[test]
fn the_types_that_mainnets_ledgers_lack_are_read_as_the_python_sdk_reads_them() {
    let Some(analyst) = Analyst::new() else { return };
    let indexer = Indexer::unconfigured();
    let source = id::muxed(&id::account("alice"), 7);
    // A transaction that never ran needs no result or effect to be made up for it.
    let tx = |body| {
        Tx::new(source.clone(), [Op::new(body, xdr::OperationResultTr::default())]).internal_error()
    };
    let bodies = [rare_classic_operations(), revocations(), contract_operations()].concat();
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(1024)).verbatim();
    indexer.write_bucket("chain", &[chain.close(bodies.into_iter().map(tx))]);
    let operations = check(&analyst, &indexer, "chain", &Network::generated());

    let mut found = types(&operations);
    found.retain(|it| {
        !["change_trust", "create_claimable_balance", "invoke_host_function"].contains(it)
    });
    assert_eq!(found.len() + TYPES_ON_MAINNET, xdr::OperationType::VARIANTS.len(), "{found:?}");
}

fn types(operations: &[Value]) -> BTreeSet<&str> {
    operations.iter().map(|it| it["op_type"].as_str().unwrap()).collect()
}

fn gold() -> Asset {
    id::asset("GOLDGRAM", &id::account("issuer"))
}

fn pool() -> xdr::PoolId {
    id::pool(&[Asset::Native, gold()])
}

fn rare_classic_operations() -> Vec<Body> {
    let late = ClaimPredicate::Not(Some(ClaimPredicate::BeforeAbsoluteTime(i64::MAX).into()));
    let either =
        [ClaimPredicate::BeforeRelativeTime(60), ClaimPredicate::BeforeAbsoluteTime(1_800_000_000)];
    let predicate = ClaimPredicate::And(list([late, ClaimPredicate::Or(list(either))]));
    let claimant = xdr::ClaimantV0 { destination: id::account("bob"), predicate };
    let parameters = xdr::LiquidityPoolConstantProductParameters {
        asset_a: Asset::Native,
        asset_b: gold(),
        fee: 30,
    };
    vec![
        Body::Inflation,
        Body::BumpSequence(xdr::BumpSequenceOp { bump_to: i64::MAX.into() }),
        Body::CreatePassiveSellOffer(xdr::CreatePassiveSellOfferOp {
            selling: gold(),
            buying: Asset::Native,
            amount: i64::MAX,
            price: Price { n: 1, d: 20_000_000 },
        }),
        Body::ChangeTrust(xdr::ChangeTrustOp {
            line: xdr::ChangeTrustAsset::PoolShare(
                xdr::LiquidityPoolParameters::LiquidityPoolConstantProduct(parameters),
            ),
            limit: 1,
        }),
        Body::CreateClaimableBalance(xdr::CreateClaimableBalanceOp {
            asset: Asset::Native,
            amount: 2,
            claimants: list([xdr::Claimant::ClaimantTypeV0(claimant)]),
        }),
        Body::ClawbackClaimableBalance(xdr::ClawbackClaimableBalanceOp {
            balance_id: id::claimable_balance("gift"),
        }),
        Body::LiquidityPoolDeposit(xdr::LiquidityPoolDepositOp {
            liquidity_pool_id: pool(),
            max_amount_a: 3,
            max_amount_b: 4,
            min_price: Price { n: 2, d: 3 },
            max_price: Price { n: i32::MAX, d: 1 },
        }),
        Body::LiquidityPoolWithdraw(xdr::LiquidityPoolWithdrawOp {
            liquidity_pool_id: pool(),
            amount: 5,
            min_amount_a: 6,
            min_amount_b: 7,
        }),
    ]
}

fn revocations() -> Vec<Body> {
    let bob = || id::account("bob");
    let trustline =
        |asset| LedgerKey::Trustline(xdr::LedgerKeyTrustLine { account_id: bob(), asset });
    let Asset::CreditAlphanum12(gold) = gold() else { panic!("a short code") };
    let keys = [
        LedgerKey::Account(xdr::LedgerKeyAccount { account_id: bob() }),
        trustline(xdr::TrustLineAsset::CreditAlphanum12(gold)),
        trustline(xdr::TrustLineAsset::PoolShare(pool())),
        LedgerKey::Offer(xdr::LedgerKeyOffer { seller_id: bob(), offer_id: 8 }),
        LedgerKey::Data(xdr::LedgerKeyData {
            account_id: bob(),
            data_name: xdr::String64("name".try_into().unwrap()),
        }),
        LedgerKey::ClaimableBalance(xdr::LedgerKeyClaimableBalance {
            balance_id: id::claimable_balance("gift"),
        }),
        LedgerKey::LiquidityPool(xdr::LedgerKeyLiquidityPool { liquidity_pool_id: pool() }),
    ];
    let signer = xdr::RevokeSponsorshipOpSigner {
        account_id: bob(),
        signer_key: xdr::SignerKey::HashX([9; 32].into()),
    };
    let entries = keys.into_iter().map(xdr::RevokeSponsorshipOp::LedgerEntry);
    entries.chain([xdr::RevokeSponsorshipOp::Signer(signer)]).map(Body::RevokeSponsorship).collect()
}

fn contract_operations() -> Vec<Body> {
    let functions = [
        HostFunction::UploadContractWasm(b"\0asm".to_vec().try_into().unwrap()),
        HostFunction::CreateContract(xdr::CreateContractArgs {
            contract_id_preimage: xdr::ContractIdPreimage::Asset(gold()),
            executable: xdr::ContractExecutable::StellarAsset,
        }),
        HostFunction::CreateContractV2(xdr::CreateContractArgsV2 {
            contract_id_preimage: xdr::ContractIdPreimage::default(),
            executable: xdr::ContractExecutable::Wasm([1; 32].into()),
            constructor_args: list([val::u32(1), val::string("name")]),
        }),
    ];
    let call = |host_function| {
        Body::InvokeHostFunction(xdr::InvokeHostFunctionOp { host_function, auth: list([]) })
    };
    let mut bodies = Vec::from(functions.map(call));
    bodies.push(Body::ExtendFootprintTtl(xdr::ExtendFootprintTtlOp {
        extend_to: 10,
        ..Default::default()
    }));
    bodies.push(Body::RestoreFootprint(xdr::RestoreFootprintOp::default()));
    bodies
}
