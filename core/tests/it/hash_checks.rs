//! Whatever the header commits to cannot change unnoticed.

use std::collections::BTreeSet;
use std::ops::Range;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::lake::{Evidence, LakeLedger};
use ledgerproof_core::{Check, Hash, Limits, Network, recognise_network};
use ledgerproof_fixtures::{
    Chain, Format, LedgerParts, MetaVersion, Op, encode, entry, event, id, list, reseal, val,
};
use proptest::prelude::*;
use stellar_xdr::{ContractEvent, LedgerCloseMeta, ScVal, StellarValueExt, TransactionMeta};

use crate::support::{
    Damage, FIRST, Values, by_alice, chain, extract_on, for_all, payment, pubnet_ledger, rows, v4,
    with_stack,
};

fn swap_event() -> ContractEvent {
    event::new(id::contract("pool"), [val::sym("swap")], val::map([("amount", val::i128(77))]))
}

fn return_value() -> ScVal {
    val::string("what the call returned")
}

/// One ledger for each way of writing a set and a call's events, with every kind of envelope.
fn ledgers() -> [LedgerCloseMeta; 4] {
    let backfilled = Format { meta: MetaVersion::V4, ..Format::protocol(22) };
    [Format::protocol(19), Format::protocol(21), backfilled, Format::default()].map(|format| {
        let balance = |amount| entry::account(&id::account("bob"), amount);
        let call =
            Op::call(id::contract("pool"), "swap", []).event(swap_event()).returns(return_value());
        let classic = [
            by_alice(payment(1).changes(entry::updated(balance(1), balance(2)))).v0_envelope(),
            by_alice(payment(2)).failed(),
        ];
        let last = by_alice(if format.protocol < 20 { payment(3) } else { call })
            .fee_bump(id::account("carol"));
        chain(format).close(classic.into_iter().chain([last]))
    })
}

fn refusal(ledger: &LedgerCloseMeta) -> Check {
    extract_on(&Network::generated(), ledger.bytes()).unwrap_err().check
}

fn place_of(part: &[u8], ledger: &[u8]) -> Range<usize> {
    let start = ledger.windows(part.len()).position(|window| window == part).unwrap();
    start..start + part.len()
}

/// A change to any byte of the part fails the named check, unless it leaves no ledger to check.
fn check(ledger: &LedgerCloseMeta, part: &[u8], expected: Check) {
    let bytes = encode(ledger);
    let mut failed = BTreeSet::new();
    for at in place_of(part, &bytes) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1;
        let error =
            extract_on(&Network::generated(), damaged).expect_err("the damage went unnoticed");
        if error.check != Check::Xdr {
            let named = format!("ledger {}: {expected} check failed", error.ledger.unwrap());
            assert!(error.to_string().starts_with(&named), "byte {at}: {error}");
            failed.insert(error.check);
        }
    }
    assert_eq!(failed, [expected].into());
}

#[test]
fn a_changed_header_fails_the_header_check() {
    for ledger in ledgers() {
        check(&ledger, &encode(&ledger.header().header), Check::Header);
        check(&ledger, &encode(&ledger.header().hash), Check::Header);
    }
}

#[test]
fn a_changed_envelope_or_signature_fails_the_set_check() {
    for ledger in ledgers() {
        for envelope in ledger.clone().envelopes_mut() {
            check(&ledger, &encode(envelope), Check::TxSet);
        }
    }
}

#[test]
fn a_changed_result_fails_the_results_check() {
    for ledger in ledgers() {
        for (result, _) in ledger.clone().applied_mut() {
            check(&ledger, &encode(result), Check::Results);
        }
    }
}

#[test]
fn a_changed_event_or_return_value_fails_the_events_check() {
    for ledger in &ledgers()[1..] {
        check(ledger, &encode(&swap_event()), Check::Events);
        check(ledger, &encode(&return_value()), Check::Events);
    }
}

#[test]
fn events_cannot_be_added_to_a_call_or_taken_from_it() {
    let edits: [fn(&mut TransactionMeta); 5] = [
        |meta| *meta = TransactionMeta::V0(list([])),
        |meta| v4(meta).soroban_meta = None,
        |meta| v4(meta).operations = list([]),
        |meta| {
            v4(meta)
                .operations
                .iter_mut()
                .for_each(|op| op.events = list([swap_event(), swap_event()]));
        },
        |meta| v4(meta).operations = list(vec![v4(meta).operations[0].clone(); 2]),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        let [.., mut ledger] = ledgers();
        edit(ledger.applied_mut()[2].1);
        let outcome = extract_on(&Network::generated(), ledger.bytes());
        assert_eq!(outcome.err().map(|error| error.check), Some(Check::Events), "edit {number}");
    }
}

#[test]
fn a_set_made_for_another_previous_ledger_fails_the_link_check() {
    for mut ledger in ledgers() {
        let entry = ledger.header_mut();
        entry.header.previous_ledger_hash.0[31] ^= 1;
        entry.hash = Hash::of([encode(&entry.header)]).0.into();
        assert_eq!(refusal(&ledger), Check::Link);
    }
}

#[test]
fn a_resealed_forgery_is_contradicted_only_by_the_next_ledger_and_the_real_one() {
    let mut chain = chain(Format::default());
    let real = [1, 2, 3].map(|amount| chain.close([by_alice(payment(amount))]));
    let mut forged = real[1].clone();
    forged.applied_mut()[0].0.result.fee_charged += 1;
    assert_eq!(refusal(&forged), Check::Results);

    reseal(&mut forged, &Network::generated());
    let links = real.each_ref().map(|ledger| rows(ledger).head.link());
    assert_eq!(links.map(|link| link.contradicts(&links[1])), [false; 3]);
    assert_eq!(links.map(|link| link.contradicts(&rows(&forged).head.link())), [false, true, true]);
}

#[test]
fn envelopes_and_results_must_pair_up_one_to_one() {
    for kept in [vec![0, 1], vec![0, 1, 2, 2], vec![0, 1, 1]] {
        let [.., mut ledger] = ledgers();
        let LedgerCloseMeta::V2(body) = &mut ledger else { panic!("not a v2 ledger") };
        body.tx_processing = list(kept.iter().map(|&index| body.tx_processing[index].clone()));
        reseal(&mut ledger, &Network::generated());
        assert_eq!(refusal(&ledger), Check::Results, "{kept:?}");
    }
}

#[test]
fn a_ledger_closed_without_a_set_must_be_empty() {
    let mut chain = chain(Format::protocol(28));
    let empty = chain.close_without_set();
    assert_eq!(rows(&empty).head.tx_count, 0);

    let mut smuggler = chain.close([by_alice(payment(1))]);
    let value @ StellarValueExt::EmptyTxSet(_) = empty.header().header.scp_value.ext.clone() else {
        panic!("it has a set")
    };
    smuggler.header_mut().header.scp_value.ext = value;
    reseal(&mut smuggler, &Network::generated());
    assert_eq!(refusal(&smuggler), Check::TxSet);
}

#[test]
fn the_wrong_network_is_refused_and_the_right_one_named() {
    let bytes = Chain::new(&Network::testnet(), FIRST).close([by_alice(payment(1))]).bytes();
    let error = extract_on(&Network::pubnet(), bytes.clone()).unwrap_err();
    assert_eq!((error.check, error.ledger), (Check::Network, Some(FIRST)));
    assert!(error.detail.contains("testnet") && error.detail.contains("pubnet"), "{error}");
    assert_eq!(recognise_network(&bytes, &Limits::default()), Some(Network::testnet()));
}

#[test]
fn a_real_ledger_is_refused_for_one_changed_byte() {
    let Some(corpus) = corpus() else { return };
    let bytes = pubnet_ledger(&corpus, 63_092_990);
    let real = extract_on(&Network::pubnet(), bytes.clone()).unwrap();
    let tx = &real.transactions[100];
    let event = real.events.iter().find(|event| event.evidence == Evidence::Proven).unwrap();
    // Each part shares the ledger's memory. The offsets lie in a hash, a signature, a fee and an address.
    for (part, offset, expected) in [
        (&real.head.header_xdr, 10, Check::Header),
        (&tx.envelope_xdr, tx.envelope_xdr.len() - 1, Check::TxSet),
        (&tx.result_xdr, 7, Check::Results),
        (&event.event_xdr, 10, Check::Events),
    ] {
        let mut damaged = bytes.to_vec();
        damaged[part.as_ptr().addr() - bytes.as_ptr().addr() + offset] ^= 1;
        let error = extract_on(&Network::pubnet(), damaged).unwrap_err();
        assert_eq!((error.ledger, error.check), (Some(real.sequence()), expected));
    }
}

#[test]
fn damage_is_refused_or_leaves_all_that_is_committed_as_it_was() {
    let committed = |ledger: LakeLedger| {
        let proven =
            ledger.events.into_iter().filter(|event| event.evidence != Evidence::Uncommitted);
        let events: Vec<_> =
            proven.map(|event| (event.tx_index, event.event_index, event.event_xdr)).collect();
        (
            ledger.head.header_xdr,
            ledger.head.tx_set_frame,
            ledger.transactions,
            ledger.operations,
            events,
        )
    };
    for ledger in ledgers() {
        let bytes = ledger.bytes();
        let expected = committed(rows(&ledger));
        for_all(1_000, &Damage::any(), |damage| {
            if let Ok(accepted) = extract_on(&Network::generated(), damage.done_to(&bytes, 0)) {
                assert_eq!(committed(accepted), expected);
            }
        });
    }
}

#[test]
fn nonsense_under_valid_hashes_causes_no_panic() {
    with_stack(|| {
        let ledgers = ledgers();
        for_all(200, &(0..ledgers.len(), 0..3_usize, any::<u64>()), |(version, tx, seed)| {
            let mut ledger = ledgers[version].clone();
            let mut values = Values::new(seed);
            *ledger.applied_mut()[tx].1 = values.draw();
            if values.draw() {
                ledger.applied_mut()[tx].0.result = values.draw();
                *ledger.envelopes_mut()[tx] = values.draw();
                ledger.header_mut().header = values.draw();
            }
            reseal(&mut ledger, &Network::generated());
            match extract_on(&Network::generated(), ledger.bytes()) {
                Ok(rows) => assert_eq!(rows.head.tx_count, 3),
                Err(error) => {
                    assert!(matches!(error.check, Check::Events | Check::TxSet), "{error}");
                }
            }
        });
    });
}
