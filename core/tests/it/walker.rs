//! The generated walker, held to `stellar-xdr`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::xdr::{self, measure_ledger};
use ledgerproof_core::{Check, Limits, Network};
use ledgerproof_fixtures::{Format, LedgerParts, Op, encode, entry, event, id, list, val};
use proptest::prelude::*;
use stellar_xdr::{
    ClaimPredicate, ClaimableBalanceEntry, Claimant, ClaimantV0, ConfigSettingEntry,
    LedgerCloseMeta, LedgerCloseMetaV2, LedgerEntryData, Limited, OperationBody, OperationResult,
    OperationResultTr, ReadXdr, ScVal, SorobanAuthorizationEntry, SorobanAuthorizedInvocation,
    TransactionEnvelope, TransactionMeta, TransactionResultResult,
};

use crate::support::{
    Damage, FIRST, Values, by_alice, chain, extract_on, for_all, payment, rows, with_stack,
};

/// Puts a drawn value into a ledger, and gives the name of its arm.
type Graft = fn(&mut LedgerCloseMeta, &mut Values) -> &'static str;

/// Whole ledgers alone would seldom reach the rarer arms, so the wide unions are also drawn directly.
const GRAFTS: [(Graft, &[&str]); 10] = [
    (
        |ledger, values| put(ledger, values.draw(), LedgerCloseMeta::name),
        &LedgerCloseMeta::VARIANTS_STR,
    ),
    (
        |ledger, values| {
            put(ledger.envelopes_mut().remove(0), values.draw(), TransactionEnvelope::name)
        },
        &TransactionEnvelope::VARIANTS_STR,
    ),
    (
        |ledger, values| {
            put(ledger.applied_mut().remove(0).1, values.draw(), TransactionMeta::name)
        },
        &TransactionMeta::VARIANTS_STR,
    ),
    (
        |ledger, values| put(result(ledger), values.draw(), TransactionResultResult::name),
        &TransactionResultResult::VARIANTS_STR,
    ),
    (graft_operation, &OperationBody::VARIANTS_STR),
    (graft_operation_result, &OperationResultTr::VARIANTS_STR),
    (|ledger, values| graft_entry(ledger, values.draw()), &LedgerEntryData::VARIANTS_STR),
    (graft_setting, &ConfigSettingEntry::VARIANTS_STR),
    (graft_value, &ScVal::VARIANTS_STR),
    (graft_trimmings, &["trimmings"]),
];

fn put<T>(place: &mut T, value: T, name: fn(&T) -> &'static str) -> &'static str {
    *place = value;
    name(place)
}

fn result(ledger: &mut LedgerCloseMeta) -> &mut TransactionResultResult {
    &mut ledger.applied_mut().remove(0).0.result.result
}

fn body(ledger: &mut LedgerCloseMeta) -> &mut LedgerCloseMetaV2 {
    let LedgerCloseMeta::V2(body) = ledger else { panic!("not a v2 ledger") };
    body
}

fn graft_operation(ledger: &mut LedgerCloseMeta, values: &mut Values) -> &'static str {
    let TransactionEnvelope::Tx(envelope) = ledger.envelopes_mut().remove(0) else {
        panic!("not a v1 envelope")
    };
    envelope.tx.operations = list([values.draw()]);
    envelope.tx.operations[0].body.name()
}

fn graft_operation_result(ledger: &mut LedgerCloseMeta, values: &mut Values) -> &'static str {
    let drawn: OperationResultTr = values.draw();
    let name = drawn.name();
    *result(ledger) =
        TransactionResultResult::TxFailed(list([OperationResult::OpInner(drawn), values.draw()]));
    name
}

fn graft_entry(ledger: &mut LedgerCloseMeta, data: LedgerEntryData) -> &'static str {
    let name = data.name();
    let entry = entry::new(data);
    body(ledger).tx_processing.iter_mut().next().unwrap().fee_processing.0 =
        list(entry::removed(entry));
    name
}

fn graft_setting(ledger: &mut LedgerCloseMeta, values: &mut Values) -> &'static str {
    let setting: ConfigSettingEntry = values.draw();
    let name = setting.name();
    graft_entry(ledger, LedgerEntryData::ConfigSetting(setting));
    name
}

fn graft_value(ledger: &mut LedgerCloseMeta, values: &mut Values) -> &'static str {
    let value: ScVal = values.draw();
    let name = value.name();
    graft_entry(ledger, entry::persistent(id::contract("any"), ScVal::Void, value).data);
    name
}

fn graft_trimmings(ledger: &mut LedgerCloseMeta, values: &mut Values) -> &'static str {
    let body = body(ledger);
    (body.ext, body.ledger_header) = (values.draw(), values.draw());
    (body.upgrades_processing, body.scp_info, body.evicted_keys) =
        (values.draw(), values.draw(), values.draw());
    "trimmings"
}

/// The bytes of a grafted ledger, the arm that was drawn, and where the bytes start to differ from the plain ledger's.
fn grafted(graft: Graft, seed: u64) -> (Vec<u8>, &'static str, usize) {
    let mut ledger =
        chain(Format { classic_events: false, ..Format::default() }).close([by_alice(payment(1))]);
    let plain = encode(&ledger);
    let name = graft(&mut ledger, &mut Values::new(seed));
    let bytes = encode(&ledger);
    let same = plain.iter().zip(&bytes).take_while(|(a, b)| a == b).count();
    (bytes, name, if same == plain.len() { 0 } else { same - same % 4 })
}

/// The length of the ledger that the full decoder finds, if it writes back the bytes that it read.
fn round_trip(bytes: &[u8]) -> Option<usize> {
    let limits = stellar_xdr::Limits { depth: Limits::default().xdr_depth * 4, len: bytes.len() };
    let written = encode(&LedgerCloseMeta::read_xdr(&mut Limited::new(bytes, limits)).ok()?);
    bytes.starts_with(&written).then_some(written.len())
}

#[test]
fn every_arm_of_generated_values_is_walked_to_its_end() {
    with_stack(|| {
        let mut sizes = Vec::new();
        for (graft, arms) in GRAFTS {
            let mut seen = BTreeSet::new();
            for seed in 0..(arms.len() as u64 * 10).max(60) {
                let (mut bytes, arm, _) = grafted(graft, seed);
                let len = bytes.len();
                bytes.extend([0; 8]);
                assert_eq!(
                    measure_ledger(&bytes, &Limits::default()).map(|found| found.len),
                    Ok(len),
                    "{arm}, seed {seed}"
                );
                seen.insert(arm);
                sizes.push(len);
            }
            assert_eq!(seen, arms.iter().copied().collect());
        }
        let large = sizes.iter().filter(|len| **len > 3_000).count();
        assert!(large > 60, "only {large} of {} values are large", sizes.len());
    });
}

#[test]
fn damaged_values_are_accepted_exactly_when_they_round_trip() {
    with_stack(|| {
        let verdicts = RefCell::new(BTreeMap::<bool, u32>::new());
        let cases = (0..GRAFTS.len(), any::<u64>(), prop::collection::vec(Damage::any(), 1..40));
        for_all(300, &cases, |(graft, seed, damages)| {
            let (bytes, _, from) = grafted(GRAFTS[graft].0, seed);
            for damage in damages {
                let damaged = damage.done_to(&bytes, from);
                let walked = measure_ledger(&damaged, &Limits::default()).map(|found| found.len);
                assert_eq!(walked.ok(), round_trip(&damaged), "{damage:?}: {walked:?}");
                *verdicts.borrow_mut().entry(walked.is_ok()).or_default() += 1;
            }
        });
        let verdicts = verdicts.into_inner();
        assert!(verdicts[&true] > 1_000 && verdicts[&false] > 1_000, "{verdicts:?}");
    });
}

#[test]
fn every_proper_prefix_is_reported_as_truncated() {
    let bytes = chain(Format::default()).close([by_alice(payment(1))]).bytes();
    for len in 0..bytes.len() {
        assert!(
            measure_ledger(&bytes[..len], &Limits::default()).unwrap_err().is_truncated(),
            "{len}"
        );
    }
    assert_eq!(measure_ledger(&bytes, &Limits::default()).unwrap().ledger, FIRST);
}

#[test]
fn a_ledger_beyond_the_size_limit_is_refused_with_its_name() {
    let bytes = chain(Format::default()).close([]).bytes();
    let within =
        |ledger_bytes| measure_ledger(&bytes, &Limits { ledger_bytes, ..Limits::default() });
    assert!(within(bytes.len()).is_ok());
    assert!(within(bytes.len() - 1).unwrap_err().to_string().contains("max-ledger-bytes"));
}

/// A call that holds one of the recursive types, nested to some depth.
type Nesting = fn(Op, u32) -> Op;

fn nest<T>(depth: u32, leaf: T, wrap: impl Fn(T) -> T) -> T {
    (1..depth).fold(leaf, |inner, _| wrap(inner))
}

const NESTINGS: [Nesting; 4] = [
    |call, depth| call.returns(nest(depth, ScVal::Void, |inner| val::vec([inner]))),
    |call, depth| {
        call.event(event::new(
            id::contract("deep"),
            [],
            nest(depth, ScVal::Void, |inner| val::map([("key", inner)])),
        ))
    },
    |call, depth| {
        let wrap = |inner| SorobanAuthorizedInvocation {
            sub_invocations: list([inner]),
            ..Default::default()
        };
        let root_invocation = nest(depth, SorobanAuthorizedInvocation::default(), wrap);
        call.auth(SorobanAuthorizationEntry { root_invocation, ..Default::default() })
    },
    |call, depth| {
        let predicate = nest(depth, ClaimPredicate::Unconditional, |inner| {
            ClaimPredicate::Not(Some(Box::new(inner)))
        });
        let claimants =
            list([Claimant::ClaimantTypeV0(ClaimantV0 { predicate, ..Default::default() })]);
        let balance = ClaimableBalanceEntry { claimants, ..Default::default() };
        call.changes(entry::created(entry::new(LedgerEntryData::ClaimableBalance(balance))))
    },
];

#[test]
fn nesting_is_accepted_up_to_the_limit_and_refused_beyond() {
    with_stack(|| {
        let limits = Limits::default();
        for nesting in NESTINGS {
            let ledger = |depth| {
                let call = Op::call(id::contract("deep"), "nest", []);
                chain(Format::default()).close([by_alice(nesting(call, depth))])
            };
            for depth in [1_500, limits.xdr_depth] {
                let ledger = ledger(depth);
                assert_eq!(rows(&ledger).head.successful_tx_count, 1);
                assert!(
                    xdr::decode::<LedgerCloseMeta>(&ledger.bytes(), &limits).unwrap() == ledger
                );
            }
            let error = extract_on(&Network::generated(), ledger(limits.xdr_depth + 1).bytes())
                .unwrap_err();
            assert_eq!(error.check, Check::Xdr);
            assert!(error.to_string().contains("max-xdr-depth"), "{error}");
        }
    });
}
