//! The `wasm` gate and the history of code.

use ledgerproof_core::{Hash, LedgerRange, Network, RangeSet, lake::Evidence};
use ledgerproof_fixtures::{Op, entry, event, val};
use ledgerproof_ingest::served::SettingsChange;
use ledgerproof_verify::{
    VerifyOptions,
    wasm::{self, Attestation, Code, CodeSpan},
};
use stellar_xdr::{ContractEvent, ContractEventBody, ContractEventType};

use crate::support::{
    FIRST, Folder, World, assert_ok, blamed, block_on, chain_of, comet_pool, failed_gates, gate,
    gate_named, pool_call, range,
};

const AUDITED: &str = "8abc28913035c07411ed5d134e6bfeab4723d97ddd4d1a22a0605d35c94d1a36";
const NEW_CODE: Hash = Hash([7; 32]);

/// The pool acts in every ledger, and is upgraded in the third. The sixth is not stored.
async fn upgraded_pool() -> World {
    let instance = |code: Hash| entry::instance(comet_pool(), stellar_xdr::Hash(code.0), []);
    let mut calls = vec![pool_call(comet_pool()); 8];
    let upgrade = entry::updated(instance(AUDITED.parse().unwrap()), instance(NEW_CODE));
    calls[2] = pool_call(comet_pool()).changes(upgrade);
    let world = World::empty(Folder::of(&chain_of(calls)).await, Network::generated(), true);
    world.ingest(range(FIRST, FIRST + 4)).await;
    world.ingest(range(FIRST + 6, FIRST + 7)).await;
    world
}

fn outline(spans: &[CodeSpan]) -> Vec<(u32, u32, Attestation)> {
    let ages =
        |it: &CodeSpan| (it.ledgers.first().0 - FIRST, it.ledgers.last().0 - FIRST, it.attestation);
    spans.iter().map(ages).collect()
}

#[test]
fn code_is_known_on_both_sides_of_an_upgrade_and_not_across_a_gap() {
    use Attestation::{Attested, Unattested, Unknown};
    block_on(async {
        let world = upgraded_pool().await;
        let pipeline = world.pipeline();
        let history = wasm::history(pipeline, comet_pool()).await.unwrap();
        assert_eq!(outline(&history), [(0, 2, Attested), (2, 4, Unattested), (6, 7, Unknown)]);
        let drift = wasm::drift(pipeline, LedgerRange::ALL).await.unwrap();
        assert_eq!(outline(&drift), [(2, 4, Unattested), (6, 7, Unknown)]);
        for (first, last, expected) in
            [(0, 1, vec![]), (4, 7, vec![(4, 4, Unattested)]), (6, 7, vec![])]
        {
            let spans =
                wasm::unattested(pipeline, "comet", range(FIRST + first, FIRST + last)).await;
            assert_eq!(outline(&spans.unwrap()), expected);
        }
    });
}

#[test]
fn unattested_and_unknown_code_warn_and_fail_only_when_strict() {
    block_on(async {
        let world = upgraded_pool().await;
        let report = world.verify(&VerifyOptions::default()).await;
        assert_ok(&report);
        assert_eq!(gate(&report, "wasm").warnings.count(), 2);
        let comet =
            report.verdict.unwrap().sources.into_iter().find(|it| it.name == "comet").unwrap();
        let unattested = range(FIRST + 2, FIRST + 4);
        let unknown = range(FIRST + 6, FIRST + 7);
        assert_eq!((comet.unattested, comet.unknown_code), (unattested.into(), unknown.into()));

        let strict = |range| VerifyOptions {
            range,
            strict: true,
            gates: vec![gate_named("wasm")],
            ..VerifyOptions::default()
        };
        let report = world.verify(&strict(LedgerRange::ALL)).await;
        assert_eq!(failed_gates(&report), ["wasm"].into());
        assert_eq!(blamed(&report, "wasm"), RangeSet::from_iter([unattested, unknown]));
        // The upgrade lies outside both of these ranges.
        assert_ok(&world.verify(&strict(range(FIRST, FIRST + 1))).await);
        let after = strict(range(FIRST + 3, FIRST + 4));
        assert!(!world.verify(&after).await.ok());

        let attest = SettingsChange::default().edit(|all| {
            all.get_mut("comet").unwrap().audited.insert(NEW_CODE);
        });
        let limits = &world.pipeline().options().limits;
        world.pipeline().served().configure(&Network::generated(), &attest, limits).await.unwrap();
        assert_ok(&world.verify(&after).await);
    });
}

fn upgrade(old: Hash, new: Hash) -> ContractEvent {
    event::upgrade(comet_pool(), &old.0.into(), &new.0.into())
}

/// Five ledgers in which the pool acts, the third by this call.
async fn with_third_call(call: Op, has_lake: bool) -> World {
    let mut calls = vec![pool_call(comet_pool()); 5];
    calls[2] = call;
    let world = World::empty(Folder::of(&chain_of(calls)).await, Network::generated(), has_lake);
    world.ingest(LedgerRange::ALL).await;
    world
}

#[test]
fn the_hosts_event_shows_an_upgrade_that_the_entry_changes_deny() {
    use Attestation::{Attested, Unattested};
    let audited: Hash = AUDITED.parse().unwrap();
    let instance = || entry::instance(comet_pool(), audited.0.into(), []);
    let call = pool_call(comet_pool())
        .event(upgrade(audited, NEW_CODE))
        .changes(entry::updated(instance(), instance()));
    block_on(async {
        for has_lake in [true, false] {
            let world = with_third_call(call.clone(), has_lake).await;
            let report = world.verify(&VerifyOptions::default()).await;
            assert_ok(&report);
            let comet = report.verdict.unwrap().sources.into_iter().find(|it| it.name == "comet");
            assert_eq!(comet.unwrap().unattested, range(FIRST + 2, FIRST + 4).into());
        }
        let world = with_third_call(call, true).await;
        let pipeline = world.pipeline();
        let last = range(FIRST + 4, FIRST + 4);
        let history = wasm::history(pipeline, comet_pool()).await.unwrap();
        assert_eq!(outline(&history), [(0, 2, Attested), (2, 4, Unattested)]);
        assert!(history.iter().all(|span| span.evidence == Some(Evidence::Proven)));
        // The event lies outside this range.
        assert_eq!(outline(&wasm::drift(pipeline, last).await.unwrap()), [(4, 4, Unattested)]);
        let refused = wasm::unattested(pipeline, "comet", last).await.unwrap();
        assert_eq!(outline(&refused), [(4, 4, Unattested)]);
        let strict = VerifyOptions {
            range: last,
            strict: true,
            gates: vec![gate_named("wasm")],
            ..VerifyOptions::default()
        };
        assert_eq!(failed_gates(&world.verify(&strict).await), ["wasm"].into());
    });
}

#[test]
fn only_the_hosts_events_count_and_each_of_them_does() {
    use Attestation::{Attested, Unattested, Unknown};
    let audited: Hash = AUDITED.parse().unwrap();
    let there_and_back = vec![upgrade(audited, NEW_CODE), upgrade(NEW_CODE, audited)];
    let copy = ContractEvent { type_: ContractEventType::Contract, ..upgrade(audited, audited) };
    let mut delegation = upgrade(audited, audited);
    let ContractEventBody::V0(body) = &mut delegation.body;
    let named = val::map([("owner", val::address(comet_pool())), ("tag", val::string("v2"))]);
    *body.topics.iter_mut().last().unwrap() = val::vec([val::sym("ExternalRef"), named]);
    let cases = [
        (
            there_and_back,
            vec![(0, 2, Attested), (2, 2, Unattested), (2, 4, Attested)],
            Some(Code::Wasm(audited)),
        ),
        (vec![copy], vec![(0, 4, Unknown)], None),
        (
            vec![delegation],
            vec![(0, 2, Attested), (2, 4, Unknown)],
            Some(Code::NamedBy(comet_pool().into())),
        ),
    ];
    block_on(async {
        for (events, spans, last_code) in cases {
            let world = with_third_call(pool_call(comet_pool()).events(events), true).await;
            let history = wasm::history(world.pipeline(), comet_pool()).await.unwrap();
            assert_eq!((outline(&history), history.last().unwrap().code), (spans, last_code));
        }
    });
}
