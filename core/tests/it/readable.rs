//! What mainnet's ledgers do not show of `operation_details` and `calls`.

use std::collections::BTreeSet;

use ledgerproof_core::{Limits, Network, readable::ReadableTable, table::Record};
use ledgerproof_fixtures::{Format, Op, Tx, id, list, val};
use serde_json::{Value, json};
use stellar_xdr::{
    Asset, OperationBody, OperationResultTr, OperationType, PathPaymentStrictSendOp,
    PathPaymentStrictSendResult, PathPaymentStrictSendResultSuccess, PaymentResult,
    SimplePaymentResult,
};

use crate::support::{Values, by_alice, chain, payment, rows, with_stack};

fn records(table: ReadableTable, tx: Tx) -> Vec<Record> {
    let ledger = rows(&chain(Format::default()).close([tx]));
    table.records(&ledger, &Network::generated(), &Limits::default()).unwrap()
}

fn column(records: &[Record], name: &str) -> Value {
    records.iter().map(|record| record.get(name).clone()).collect()
}

#[test]
fn a_failed_transaction_shows_each_result_and_no_amount_that_was_undone() {
    let bob = id::account("bob");
    let send = Op::new(
        OperationBody::PathPaymentStrictSend(PathPaymentStrictSendOp {
            destination: id::muxed(&bob, u64::MAX),
            send_amount: 7,
            ..Default::default()
        }),
        OperationResultTr::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(
            PathPaymentStrictSendResultSuccess {
                offers: list([]),
                last: SimplePaymentResult { destination: bob, asset: Asset::Native, amount: 7 },
            },
        )),
    );
    let unpaid = payment(1).result(OperationResultTr::Payment(PaymentResult::SrcNoTrust));
    let tx = Tx::new(id::account("alice"), [send, unpaid]).fee_bump(id::account("carol"));

    let failed = records(ReadableTable::OperationDetails, tx.clone().failed());
    assert_eq!(column(&failed, "result_code"), json!(["op_success", "op_src_no_trust"]));
    assert_eq!(column(&failed, "tx_result_code"), json!(["tx_failed", "tx_failed"]));
    let details = failed[0].get("details");
    assert_eq!((&details["amount"], &details["source_amount"]), (&Value::Null, &json!("7")));
    assert_eq!(details["to_muxed_id"], u64::MAX.to_string());

    let never_ran = records(ReadableTable::OperationDetails, tx.internal_error());
    assert_eq!(column(&never_ran, "result_code"), json!([null, null]));
    assert_eq!(never_ran[0].get("tx_result_code"), "tx_internal_error");
}

#[test]
fn a_calls_text_is_escaped_and_its_numbers_are_exact() {
    let args = [val::string(b"\xff\0"), val::u128(u128::MAX)];
    let call = Op::call(id::contract("pool"), "swap", args).returns(val::i128(-1));
    let calls = records(ReadableTable::Calls, by_alice(call.clone()));
    assert_eq!(column(&calls, "args"), json!([["\\xff\\x00", u128::MAX.to_string()]]));
    assert_eq!(column(&calls, "return_value"), json!(["-1"]));
    let failed = records(ReadableTable::Calls, by_alice(call).failed());
    assert_eq!(column(&failed, "return_value"), json!([null]));
    assert_eq!(records(ReadableTable::Calls, by_alice(payment(1))), []);
}

#[test]
fn any_operation_with_any_result_gives_one_row() {
    with_stack(|| {
        let mut types = BTreeSet::new();
        for seed in 0..400 {
            let mut values = Values::new(seed);
            let body: OperationBody = values.draw();
            let is_call = body.discriminant() == OperationType::InvokeHostFunction;
            let tx = by_alice(Op::new(body, values.draw())).failed();
            assert_eq!(records(ReadableTable::Calls, tx.clone()).len(), usize::from(is_call));
            let [row] = &records(ReadableTable::OperationDetails, tx)[..] else { panic!("{seed}") };
            assert!(row.get("details").is_object() && row.text("result_code").is_some());
            types.insert(row.text("op_type").unwrap().to_owned());
        }
        assert_eq!(types.len(), OperationType::VARIANTS.len());
    });
}
