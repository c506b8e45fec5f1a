//! The rows of ledgers, transactions, operations and events.

use ledgerproof_core::lake::{EventStage, Evidence};
use ledgerproof_core::{Address, Check, Network};
use ledgerproof_fixtures::{
    Fill, Format, Generator, LedgerParts, LedgerVersion, MetaVersion, Op, Plan, Tx, encode, entry,
    event, id, reseal, val,
};
use proptest::prelude::*;
use stellar_xdr::{
    Asset, ClaimAtom, ClaimOfferAtomV0, ContractEvent, LedgerUpgrade, MuxedAccount, OperationBody,
    OperationResult, OperationResultTr, ScVal, StellarValueExt, StellarValueSignedMsValue,
    TimePointMs,
};

use crate::support::{
    Values, by_alice, chain, decode, extract_on, for_all, payment, rows, with_stack,
};

fn address(name: &str) -> Address {
    (&id::account(name)).into()
}

fn named(name: &str) -> ContractEvent {
    event::new(id::contract("pool"), [val::sym(name)], ScVal::Void)
}

fn call() -> Op {
    Op::call(id::contract("pool"), "swap", [])
}

#[test]
fn every_version_of_ledger_and_meta_gives_the_same_transactions_in_apply_order() {
    let balance = |amount| entry::account(&id::account("bob"), amount);
    for ledger in [LedgerVersion::V0, LedgerVersion::V1, LedgerVersion::V2] {
        for meta in
            [MetaVersion::V0, MetaVersion::V1, MetaVersion::V2, MetaVersion::V3, MetaVersion::V4]
        {
            let pay = |amount| payment(amount).changes(entry::updated(balance(0), balance(amount)));
            let txs =
                (1..=6).map(|amount| by_alice(pay(amount))).chain([by_alice(pay(7)).failed()]);
            let rows = rows(&chain(Format { ledger, meta, ..Format::default() }).close(txs));

            assert_eq!(
                (rows.head.tx_count, rows.head.successful_tx_count, rows.head.op_count),
                (7, 6, 7)
            );
            let paid = rows.operations.iter().map(|op| match decode(&op.body_xdr) {
                OperationBody::Payment(payment) => (op.tx_index, payment.amount),
                other => panic!("{other:?}"),
            });
            assert!(paid.eq((0..).zip(1..=7)), "{ledger:?} {meta:?}");
            let changed = rows
                .changes
                .iter()
                .map(|row| (row.tx_index.unwrap(), decode(row.after_xdr.as_ref().unwrap())));
            assert!(changed.eq((0..).zip((1..=6).map(balance))), "{ledger:?} {meta:?}");
        }
    }
}

#[test]
fn sources_are_plain_accounts_and_a_fee_bump_keeps_both_hashes() {
    let muxed = |name| id::muxed(&id::account(name), 5);
    let inner =
        || Tx::new(muxed("alice"), [payment(1), payment(2).source(muxed("dave"))]).sequence(9);
    let txs = [
        by_alice(payment(1)).v0_envelope(),
        inner().fee_bump(muxed("carol")),
        by_alice(payment(3)).fee_bump(id::account("carol")).failed(),
    ];
    let ledger = rows(&chain(Format::default()).close(txs));

    let found = ledger
        .transactions
        .iter()
        .map(|tx| (tx.source_account, tx.fee_account, tx.successful, &*tx.result_code));
    let alice = address("alice");
    let carol = Some(address("carol"));
    let expected = [
        (alice, None, true, "tx_success"),
        (alice, carol, true, "tx_fee_bump_inner_success"),
        (alice, carol, false, "tx_fee_bump_inner_failed"),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    let sources: Vec<_> = ledger.operations.iter().map(|op| op.source_account).collect();
    assert_eq!(sources, [alice, alice, address("dave"), alice]);

    let unbumped = rows(&chain(Format::default()).close([inner()])).transactions[0].tx_hash;
    assert_eq!(ledger.transactions[1].inner_tx_hash, Some(unbumped));
    assert_ne!(ledger.transactions[1].tx_hash, unbumped);
}

#[test]
fn a_fee_is_net_of_its_refund_even_for_a_protocol_20_fee_bump() {
    let payer = |balance| entry::account(&id::account("carol"), balance);
    let tx = by_alice(call()).fee_bump(id::muxed(&id::account("carol"), 5)).fee(9_000, Vec::new());
    // Beyond 2^53, where a float would lose stroops.
    let tx = tx.refund(2_001, entry::updated(payer(1 << 60), payer((1 << 60) + 2_001)));
    for protocol in [20, 21, 23] {
        assert_eq!(
            rows(&chain(Format::protocol(protocol)).close([tx.clone()])).transactions[0]
                .fee_charged,
            6_999
        );
    }

    let mut upgrading = chain(Format::protocol(20)).close([tx]);
    let header = &mut upgrading.header_mut().header;
    header.ledger_version = 21;
    header.scp_value.upgrades =
        [encode(&LedgerUpgrade::Version(21)).try_into().unwrap()].try_into().unwrap();
    reseal(&mut upgrading, &Network::generated());
    assert_eq!(rows(&upgrading).transactions[0].fee_charged, 6_999);
}

#[test]
fn only_atoms_that_moved_something_in_a_successful_transaction_are_trades() {
    let usd = id::asset("USD", &id::account("issuer"));
    let fill = |sold, bought| Fill { sold: (Asset::Native, sold), bought: (usd.clone(), bought) };
    let atoms = [
        fill(5, 6).by_offer(&id::account("bob"), 1),
        fill(0, 0).by_offer(&id::account("bob"), 2),
        fill(1, 0).by_pool(&stellar_xdr::PoolId([3; 32].into())),
        ClaimAtom::V0(ClaimOfferAtomV0 { amount_sold: 1, ..Default::default() }),
    ];
    let tx = by_alice(Op::sell_offer(&Asset::Native, &usd, atoms));
    let trades = |tx| rows(&chain(Format::default()).close([tx])).head.classic_trade_count;
    assert_eq!(trades(tx.clone()), 3);
    assert_eq!(trades(tx.clone().fee_bump(id::account("carol"))), 3);
    assert_eq!(trades(tx.clone().failed()), 0);
    assert_eq!(trades(tx.fee_bump(id::account("carol")).failed()), 0);
}

#[test]
fn diagnostics_and_failed_calls_give_no_events() {
    let note = event::diagnostic([val::sym("error")], val::string("resource limit exceeded"));
    for protocol in [21, 26] {
        let succeeded = by_alice(call().event(named("kept"))).diagnostic(named("rolled_back"));
        let failed = by_alice(call().event(named("failed"))).diagnostic(note.clone()).failed();
        let ledger = rows(
            &chain(Format { classic_events: false, ..Format::protocol(protocol) })
                .close([succeeded, failed]),
        );
        let events: Vec<_> =
            ledger.events.iter().map(|event| (&*event.topic, event.evidence)).collect();
        assert_eq!(events, [("kept", Evidence::Proven)]);
        assert!(ledger.head.has_diagnostics && !ledger.head.has_classic_events);
    }
}

#[test]
fn events_are_in_the_order_of_their_stages() {
    use EventStage::{AfterAllTxs, BeforeAllTxs, Operation};
    use Evidence::{Proven, Uncommitted};
    let classic =
        Tx::new(id::account("alice"), [payment(1), payment(2).events([named("a"), named("b")])]);
    let refunded = by_alice(call().event(named("c"))).fee(500, Vec::new()).refund(100, Vec::new());
    let ledger = rows(&chain(Format::default()).close([
        classic,
        refunded,
        by_alice(call().event(named("d"))),
    ]));
    let found = ledger
        .events
        .iter()
        .map(|it| (it.stage, it.tx_index, it.op_index, it.event_index, &*it.topic, it.evidence));
    let expected = [
        (BeforeAllTxs, 0, None, 0, "fee", Uncommitted),
        (BeforeAllTxs, 1, None, 0, "fee", Uncommitted),
        (BeforeAllTxs, 2, None, 0, "fee", Uncommitted),
        (Operation, 0, Some(1), 0, "a", Uncommitted),
        (Operation, 0, Some(1), 1, "b", Uncommitted),
        (Operation, 1, Some(0), 0, "c", Proven),
        (Operation, 2, Some(0), 0, "d", Proven),
        (AfterAllTxs, 1, None, 1, "fee", Uncommitted),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert!(ledger.events.iter().map(|event| event.position).eq(0..8));
    assert_eq!((ledger.head.op_event_count, ledger.head.tx_event_count), (4, 4));
}

#[test]
fn only_a_short_printable_first_topic_is_a_name() {
    for (topics, expected) in [
        (vec![val::string("SoroswapPair"), val::sym("swap")], "SoroswapPair"),
        (vec![val::string("a\0b")], ""),
        (vec![val::string([0xFF, 0xFE])], ""),
        (vec![val::string("x".repeat(65))], ""),
        (vec![val::bytes("bytes")], ""),
        (vec![], ""),
    ] {
        let event = event::new(id::contract("pool"), topics, val::sym("data"));
        let anonymous = ContractEvent { contract_id: None, ..event.clone() };
        let ledger =
            rows(&chain(Format::protocol(21)).close([by_alice(call().events([event, anonymous]))]));
        let found: Vec<_> =
            ledger.events.iter().map(|event| (event.contract, &*event.topic)).collect();
        assert_eq!(found, [(Some(id::contract("pool")), expected), (None, expected)]);
    }
}

#[test]
fn a_call_with_eleven_thousand_events_is_proven_whole() {
    let events = (0..11_000).map(|number| event::new(id::contract("pool"), [], val::u32(number)));
    let format = Format { classic_events: false, diagnostics: false, ..Format::default() };
    let ledger = rows(&chain(format).close([by_alice(call().events(events))]));
    let found = ledger.events.iter().map(|event| (event.event_index, event.evidence));
    assert!(found.eq((0..11_000).map(|index| (index, Evidence::Proven))));
}

#[test]
fn a_close_time_in_milliseconds_is_kept() {
    let mut ledger = chain(Format::protocol(30)).closing_at(1_800_000_000).close([]);
    assert_eq!(rows(&ledger).head.closed_at.millis(), 1_800_000_000_000);
    let value = StellarValueSignedMsValue {
        close_time_ms: TimePointMs(1_800_000_000_250),
        ..Default::default()
    };
    ledger.header_mut().header.scp_value.ext = StellarValueExt::SignedMs(value);
    reseal(&mut ledger, &Network::generated());
    assert_eq!(rows(&ledger).head.closed_at.millis(), 1_800_000_000_250);
}

#[test]
fn stray_bytes_and_unknown_versions_are_refused() {
    let bytes = chain(Format::default()).close([]).bytes();
    for (input, unknown_xdr) in [
        ([&bytes[..], &[0; 4]].concat(), false),
        ([&[0, 0, 0, 3], &bytes[4..]].concat(), true),
        (Vec::new(), false),
    ] {
        let error = extract_on(&Network::generated(), input).unwrap_err();
        assert_eq!((error.check, error.unknown_xdr), (Check::Xdr, unknown_xdr), "{error}");
    }
}

#[test]
fn any_operation_is_cut_where_the_full_decoder_cuts_it() {
    with_stack(|| {
        for_all(200, &any::<u64>(), |seed| {
            let mut values = Values::new(seed);
            let (body, result): (OperationBody, OperationResultTr) = (values.draw(), values.draw());
            let (source, own_source): (MuxedAccount, MuxedAccount) = (values.draw(), values.draw());
            let op = Op::new(body.clone(), result.clone());
            let tx = Tx::new(source.clone(), [op.clone().source(own_source.clone()), op])
                .memo(values.draw())
                .failed();
            let ledger = rows(&chain(Format::default()).close([tx]));
            assert_eq!(ledger.operations.len(), 2);
            for (row, source) in ledger.operations.iter().zip([own_source, source]) {
                assert_eq!(row.source_account, (&source.account_id()).into());
                assert_eq!(row.op_type.replace('_', ""), body.name().to_lowercase());
                assert_eq!(row.body_xdr, encode(&body));
                assert_eq!(
                    row.result_xdr,
                    Some(encode(&OperationResult::OpInner(result.clone())).into())
                );
            }
        });
    });
}

#[test]
fn a_generated_chain_holds_what_it_says() {
    let mut generator = Generator::new(&Plan { ledgers: 30, ..Plan::default() }).unwrap();
    let heads: Vec<_> = generator.by_ref().map(|ledger| rows(&ledger).head).collect();
    assert!(heads.windows(2).all(|pair| pair[1].previous_hash == pair[0].hash));
    let found = heads.iter().fold([0; 3], |[txs, failed, trades], head| {
        [
            txs + head.tx_count,
            failed + head.tx_count - head.successful_tx_count,
            trades + head.classic_trade_count,
        ]
    });
    let planted = generator.planted();
    assert_eq!(
        found.map(u64::from),
        [planted.transactions, planted.failed, planted.sources["sdex"].trades]
    );
}
