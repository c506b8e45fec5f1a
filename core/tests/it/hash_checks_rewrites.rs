//! The two cases in which an honest export's events are not those that the call emitted.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::lake::Evidence::{self, Proven, Uncommitted, Unproven};
use ledgerproof_core::{Check, LedgerSeq, Network};
use ledgerproof_fixtures::{
    Chain, Format, LedgerParts, LedgerVersion, MetaVersion, Op, encode, event, id, list, val,
};
use stellar_xdr::{ContractEvent, ContractEventBody, LedgerCloseMeta, VecM};

use crate::support::{FIRST, by_alice, decode, extract_on, pubnet_ledger, v4};

const BACKFILLED: Format = Format {
    protocol: 22,
    ledger: LedgerVersion::V1,
    meta: MetaVersion::V4,
    classic_events: true,
    diagnostics: true,
};
const WITHOUT_DIAGNOSTICS: Format = Format { diagnostics: false, ..BACKFILLED };

/// An event of an asset's contract, written as its name and the accounts in its topics.
fn token(words: &str, amount: i128) -> ContractEvent {
    let mut words = words.split(' ');
    let name = val::sym(words.next().unwrap());
    let topics = [name].into_iter().chain(words.map(|word| val::address(id::account(word))));
    event::of_asset(
        &Network::pubnet(),
        &id::asset("KALE", &id::account("issuer")),
        topics,
        val::i128(amount),
    )
}

fn by_stranger(event: ContractEvent) -> ContractEvent {
    ContractEvent { contract_id: Some(stellar_xdr::ContractId([7; 32].into())), ..event }
}

/// The evidence for each event of a call that emitted one list and is exported with another.
fn verdict(
    format: Format,
    at: LedgerSeq,
    emitted: &[ContractEvent],
    exported: &[ContractEvent],
) -> Result<Vec<Evidence>, Check> {
    let call = Op::call(id::contract("farm"), "harvest", []).events(emitted.to_vec());
    let rolled_back = token("mint admin mallory", 9);
    let tx = by_alice(call)
        .diagnostic(rolled_back)
        .diagnostic(event::diagnostic([val::sym("fn_return")], val::u32(1)));
    let mut ledger = Chain::new(&Network::pubnet(), at).format(format).verbatim().close([tx]);
    v4(ledger.applied_mut()[0].1)
        .operations
        .iter_mut()
        .for_each(|op| op.events = list(exported.to_vec()));
    let rows = extract_on(&Network::pubnet(), ledger.bytes()).map_err(|error| error.check)?;
    Ok(rows
        .events
        .iter()
        .filter(|event| event.op_index.is_some())
        .map(|event| event.evidence)
        .collect())
}

#[test]
fn a_rewrite_is_proven_by_the_diagnostics_and_unproven_without() {
    for (emitted, exported) in [
        ("mint admin bob", "mint bob"),
        ("clawback admin bob", "clawback bob"),
        ("set_authorized admin bob", "set_authorized bob"),
        ("transfer issuer bob", "mint bob"),
        ("transfer bob issuer", "burn bob"),
    ] {
        let untouched = [
            token("transfer issuer issuer", 1),
            token("burn bob", 2),
            by_stranger(token("mint admin bob", 3)),
        ];
        let [emitted, exported] =
            [emitted, exported].map(|words| [&[token(words, 5)], &untouched[..]].concat());
        assert_eq!(verdict(BACKFILLED, FIRST, &emitted, &exported), Ok(vec![Proven; 4]));
        assert_eq!(verdict(WITHOUT_DIAGNOSTICS, FIRST, &emitted, &exported), Ok(vec![Unproven; 4]));
    }
}

#[test]
fn a_tampered_rewrite_is_refused() {
    let emitted = [token("mint admin bob", 5)];
    for exported in [
        vec![token("mint bob", 6)],
        vec![token("mint admin", 5)],
        vec![token("burn bob", 5)],
        vec![token("mint bob", 5), token("mint mallory", 9)],
        vec![by_stranger(token("mint bob", 5))],
        vec![],
    ] {
        assert_eq!(
            verdict(BACKFILLED, FIRST, &emitted, &exported),
            Err(Check::Events),
            "{exported:?}"
        );
    }
}

#[test]
fn a_mismatch_that_no_rewrite_explains_is_corrupt_even_without_diagnostics() {
    let changed = |make: fn(i128) -> ContractEvent| {
        verdict(WITHOUT_DIAGNOSTICS, FIRST, &[make(5)], &[make(6)])
    };
    assert_eq!(changed(|amount| token("transfer bob carol", amount)), Err(Check::Events));
    assert_eq!(changed(|amount| by_stranger(token("mint bob", amount))), Err(Check::Events));
    assert_eq!(changed(|amount| token("mint admin bob", amount)), Err(Check::Events));
}

#[test]
fn a_later_protocol_cannot_claim_a_rewrite_by_wearing_an_old_shape() {
    for ledger in [LedgerVersion::V1, LedgerVersion::V2] {
        let format = Format { protocol: 23, ledger, ..WITHOUT_DIAGNOSTICS };
        assert_eq!(
            verdict(format, FIRST, &[token("mint bob", 5)], &[token("mint bob", 500)]),
            Err(Check::Events)
        );
    }
}

#[test]
fn a_correcting_event_is_kept_as_uncommitted_only_where_balances_were_corrupt() {
    let own = token("transfer bob carol", 5);
    let correction = token("mint bob", 2);
    let at = |ledger, exported: [&ContractEvent; 2]| {
        verdict(
            Format::protocol(23),
            LedgerSeq(ledger),
            std::slice::from_ref(&own),
            &exported.map(Clone::clone),
        )
    };
    for ledger in [58_774_376, 59_293_710] {
        assert_eq!(at(ledger, [&correction, &own]), Ok(vec![Uncommitted, Proven]));
        assert_eq!(at(ledger, [&own, &correction]), Err(Check::Events));
        assert_eq!(at(ledger, [&own, &own]), Err(Check::Events));
    }
    for ledger in [58_774_375, 59_293_711] {
        assert_eq!(at(ledger, [&correction, &own]), Err(Check::Events));
    }
}

#[test]
fn the_real_rewritten_call_is_proven_unproven_or_refused() {
    const CALL: &str = "32766f4fc712a5cbaa2ca551df66041d7c5c9586b4622f1f46eb83f34ae93af0";
    let Some(corpus) = corpus() else { return };
    let bytes = pubnet_ledger(&corpus, 57_500_008);
    let real = extract_on(&Network::pubnet(), bytes.clone()).unwrap();
    let rewritten: Vec<_> =
        real.transactions.iter().filter(|tx| tx.original_events_xdr.is_some()).collect();
    let [tx] = rewritten[..] else { panic!("{} calls were rewritten", rewritten.len()) };
    assert_eq!(tx.tx_hash.to_string(), CALL);
    assert_eq!(decode::<VecM<ContractEvent>>(tx.original_events_xdr.as_ref().unwrap()).len(), 7);

    let ledger: LedgerCloseMeta = decode(&bytes);
    let after = |edit: fn(&mut stellar_xdr::TransactionMetaV4)| {
        let mut ledger = ledger.clone();
        edit(v4(ledger.applied_mut()[tx.tx_index as usize].1));
        let rows = extract_on(&Network::pubnet(), encode(&ledger)).map_err(|error| error.check)?;
        let events = rows
            .events
            .iter()
            .filter(|event| event.tx_index == tx.tx_index && &*event.topic == "mint");
        Ok(events.map(|event| event.evidence).collect())
    };
    assert_eq!(after(|_| ()), Ok(vec![Proven; 7]));
    assert_eq!(after(|meta| meta.diagnostic_events = list([])), Ok(vec![Unproven; 7]));
    let inflate = |meta: &mut stellar_xdr::TransactionMetaV4| {
        let event = meta.operations.iter_mut().flat_map(|op| op.events.iter_mut()).next().unwrap();
        let ContractEventBody::V0(body) = &mut event.body;
        body.data = val::i128(i128::MAX);
    };
    assert_eq!(after(inflate), Err(Check::Events));
}
