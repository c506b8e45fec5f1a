//! Faults in the movements themselves, which no damage to a store can stand in for.

use ledgerproof_core::{
    Address, ContractId, Limits, Network, extract,
    lake::Evidence,
    movements::{self, Derived},
};
use ledgerproof_fixtures::{Generator, LedgerParts, Plan, Rarity};
use stellar_xdr::LedgerCloseMeta;

use super::Audit;
use crate::reference::ReferenceDecoder;

type Fault = (&'static str, fn(&mut Derived, usize));

const FAULTS: &[Fault] = &[
    ("dropped", |it, at| _ = it.movements.remove(at)),
    ("doubled", |it, at| it.movements.insert(at, it.movements[at].clone())),
    ("one stroop more", |it, at| it.movements[at].amount += 1),
    ("in another asset", |it, at| it.movements[at].asset = ContractId([7; 32])),
    ("in another transaction", |it, at| it.movements[at].tx_index += 1),
    ("passed off as a correction", |it, at| it.movements[at].corrects_restore = true),
    ("the wrong way round", |it, at| {
        let movement = &mut it.movements[at];
        (movement.from, movement.to) = (movement.to, movement.from);
    }),
    ("with a stranger", |it, at| {
        let movement = &mut it.movements[at];
        *movement.to.as_mut().or(movement.from.as_mut()).unwrap() = Address::Account([7; 32]);
    }),
];

/// Each fault in each movement that changes a balance is a finding, by the entries alone.
fn check(network: Network, ledger: &LedgerCloseMeta) {
    let decoder = ReferenceDecoder { network, limits: Limits::default() };
    let mut rows = extract(ledger.bytes(), &decoder.network, &decoder.limits).unwrap();
    let right = movements::of_ledger(&rows, &decoder.network, &decoder.limits);
    assert_eq!(Audit::of(&rows, &right, None, &decoder).findings, []);

    rows.head.has_classic_events = false;
    rows.events.retain(|event| event.evidence != Evidence::Uncommitted);
    assert_eq!(Audit::of(&rows, &right, None, &decoder).findings, []);
    for (at, movement) in right.movements.iter().enumerate() {
        let is_idle = movement.amount == 0 || movement.from == movement.to;
        if is_idle || movement.classic.is_none() || movement.corrects_restore {
            continue;
        }
        for (name, fault) in FAULTS {
            let mut wrong = right.clone();
            fault(&mut wrong, at);
            let findings = Audit::of(&rows, &wrong, None, &decoder).findings;
            assert!(!findings.is_empty(), "{name}: {movement:?}");
        }
    }
}

#[test]
fn every_fault_in_a_movement_is_a_finding() {
    for rarity in Rarity::ALL {
        check(Network::pubnet(), &rarity.ledgers()[1]);
    }
    for ledger in Generator::new(&Plan { ledgers: 2, ..Plan::default() }).unwrap() {
        check(Network::generated(), &ledger);
    }
}
