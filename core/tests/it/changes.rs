//! The rows of entry changes: their order, their keys, and what came before and after.

use std::collections::HashMap;

use bytes::Bytes;
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::Network;
use ledgerproof_core::lake::{ChangeKind, ChangeStage, EntryChangeRow, LakeLedger};
use ledgerproof_fixtures::{Format, LedgerParts, Op, Tx, encode, entry, id, list};
use proptest::prelude::*;
use stellar_xdr::{
    ContractDataEntry, LedgerCloseMeta, LedgerEntry, LedgerEntryChange, LedgerEntryChanges,
    LedgerEntryData, LedgerUpgrade, ScAddress,
};

use crate::support::{
    Values, by_alice, chain, core_stream, decode, extract_on, for_all, payment, pubnet_ledger,
    rows, standalone, v4, with_stack,
};

fn bob(balance: i64) -> LedgerEntry {
    entry::account(&id::account("bob"), balance)
}

/// A change that is told from the others by the balance that it leaves.
fn step(number: i64) -> Vec<LedgerEntryChange> {
    entry::updated(bob(0), bob(number))
}

fn balance(entry: Option<&Bytes>) -> Option<i64> {
    match decode::<LedgerEntry>(entry?).data {
        LedgerEntryData::Account(account) => Some(account.balance),
        other => panic!("{other:?}"),
    }
}

fn steps(ledger: &LakeLedger) -> Vec<i64> {
    ledger.changes.iter().filter_map(|row| balance(row.after_xdr.as_ref())).collect()
}

/// Its steps are numbered from `tens`: the fee, before, the operation, after, and the refund.
fn numbered(tens: i64, op: Op) -> Tx {
    by_alice(op.changes(step(tens + 3)))
        .fee(200, step(tens + 1))
        .changes_before(step(tens + 2))
        .changes_after(step(tens + 4))
        .refund(50, step(tens + 5))
}

fn in_one_operation(changes: Vec<LedgerEntryChange>) -> LakeLedger {
    rows(&chain(Format::default()).close([by_alice(payment(1).changes(changes))]))
}

fn check(changes: &[Vec<LedgerEntryChange>], expected: &[(ChangeKind, Option<i64>, Option<i64>)]) {
    let ledger = in_one_operation(changes.concat());
    let found = ledger
        .changes
        .iter()
        .map(|row| (row.change, balance(row.before_xdr.as_ref()), balance(row.after_xdr.as_ref())));
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn changes_come_in_the_order_that_the_ledger_applied_them() {
    for (protocol, expected) in [
        (22, [11, 21, 31, 12, 13, 14, 15, 22, 23, 24, 25, 32, 33, 34, 35, 99]),
        (23, [11, 21, 31, 12, 13, 14, 22, 32, 23, 24, 33, 34, 15, 25, 35, 99]),
    ] {
        let call = || Op::call(id::contract("pool"), "swap", []);
        let mut chain = chain(Format::protocol(protocol));
        chain.upgrade(LedgerUpgrade::BaseReserve(1), step(99));
        chain.evict(bob(0).to_key());
        let ledger = rows(&chain.close([
            numbered(10, payment(1)),
            numbered(20, call()),
            numbered(30, call()),
        ]));

        assert_eq!(steps(&ledger), expected);
        assert!(ledger.changes.iter().map(|row| row.position).eq(0..17));
        let last: Vec<_> =
            ledger.changes[15..].iter().map(|row| (row.stage, row.change, row.tx_index)).collect();
        assert_eq!(
            last,
            [
                (ChangeStage::Upgrade, ChangeKind::Updated, None),
                (ChangeStage::Eviction, ChangeKind::Evicted, None)
            ]
        );
    }
}

#[test]
fn an_internal_error_undoes_its_operations_up_to_protocol_12() {
    let under = |protocol| {
        steps(&rows(
            &chain(Format::protocol(protocol)).close([numbered(10, payment(1)).internal_error()]),
        ))
    };
    assert_eq!(under(12), [11, 12]);
    assert_eq!(under(13), [11, 12, 13, 14, 15]);
}

#[test]
fn a_failed_transaction_still_pays() {
    let ledger = rows(&chain(Format::default()).close([numbered(10, payment(1)).failed()]));
    assert_eq!(steps(&ledger), [11, 12, 14, 15]);
}

#[test]
fn a_key_that_recurs_keeps_its_order() {
    use ChangeKind::{Created, Removed, Updated};
    check(
        &[entry::created(bob(1)), entry::removed(bob(1))],
        &[(Created, None, Some(1)), (Removed, Some(1), None)],
    );
    check(
        &[entry::removed(bob(1)), entry::created(bob(2))],
        &[(Removed, Some(1), None), (Created, None, Some(2))],
    );
    check(
        &[entry::updated(bob(3), bob(2)), entry::updated(bob(2), bob(1))],
        &[(Updated, Some(3), Some(2)), (Updated, Some(2), Some(1))],
    );
}

#[test]
fn a_restore_is_the_state_before_its_update_wherever_it_stands() {
    use ChangeKind::{Removed, Restored, Updated};
    let restore = entry::restored(bob(1));
    let update = vec![LedgerEntryChange::Updated(bob(2))];
    let expected = [(Restored, None, Some(1)), (Updated, Some(1), Some(2))];
    check(&[restore.clone(), update.clone()], &expected);
    check(&[update, restore.clone()], &expected);
    check(
        &[restore, vec![LedgerEntryChange::Removed(bob(1).to_key())]],
        &[expected[0], (Removed, Some(1), None)],
    );
}

#[test]
fn any_entry_gets_the_key_that_the_full_decoder_gives_it() {
    with_stack(|| {
        for_all(200, &any::<u64>(), |seed| {
            let entry: LedgerEntry = Values::new(seed).draw();
            let ledger = in_one_operation(entry::removed(entry.clone()));
            let [row] = &ledger.changes[..] else { panic!("{:?}", ledger.changes) };
            assert_eq!(row.key_xdr, encode(&entry.to_key()));
            assert_eq!(row.before_xdr, Some(encode(&entry).into()));
            assert_eq!(row.entry_type.replace('_', ""), entry.data.name().to_lowercase());
            let owner = match &entry.data {
                LedgerEntryData::ContractData(ContractDataEntry {
                    contract: ScAddress::Contract(id),
                    ..
                }) => Some(id.into()),
                _ => None,
            };
            assert_eq!(row.contract, owner);
        });
    });
}

/// Reverses the order of the keys, and keeps that of each key's own records.
fn reverse_keys(changes: &mut LedgerEntryChanges) {
    let key = |change: &LedgerEntryChange| match change {
        LedgerEntryChange::Removed(key) => key.clone(),
        LedgerEntryChange::Created(entry)
        | LedgerEntryChange::Updated(entry)
        | LedgerEntryChange::State(entry)
        | LedgerEntryChange::Restored(entry) => entry.to_key(),
    };
    changes.0 = list(changes.chunk_by(|a, b| key(a) == key(b)).rev().flatten().cloned());
}

#[test]
fn shuffled_keys_give_the_same_rows_and_digest() {
    let entries: Vec<_> =
        (0..6).map(|number| entry::account(&id::account(&number.to_string()), number)).collect();
    let kinds = [entry::created, entry::removed, entry::restored, |it: LedgerEntry| {
        entry::updated(it.clone(), it)
    }];
    let groups: Vec<_> =
        entries.into_iter().zip(kinds.iter().cycle()).map(|(entry, kind)| kind(entry)).collect();
    let expected = in_one_operation(groups.concat());
    for_all(30, &Just(groups).prop_shuffle(), |shuffled| {
        assert_eq!(in_one_operation(shuffled.concat()), expected);
    });
}

#[test]
fn a_real_ledger_with_its_keys_reversed_gives_the_same_digest() {
    let Some(corpus) = corpus() else { return };
    let bytes = pubnet_ledger(&corpus, 63_092_990);
    let mut reversed: LedgerCloseMeta = decode(&bytes);
    for (_, meta) in reversed.applied_mut() {
        reverse_keys(&mut v4(meta).tx_changes_before);
        v4(meta).operations.iter_mut().for_each(|op| reverse_keys(&mut op.changes));
    }
    assert!(reversed.bytes() != bytes);
    let digest = |bytes| extract_on(&Network::pubnet(), bytes).unwrap().head.digest;
    assert_eq!(digest(reversed.bytes()), digest(bytes));
}

fn stream_changes(corpus: &std::path::Path, name: &str, ledger: u32) -> Vec<EntryChangeRow> {
    let mut ledgers = core_stream(corpus, name)
        .into_iter()
        .map(|bytes| extract_on(&standalone(), bytes).unwrap());
    ledgers.find(|found| found.sequence().0 == ledger).unwrap().changes
}

#[test]
fn no_balance_steps_back_in_time_in_the_parallel_phase() {
    let Some(corpus) = corpus() else { return };
    let mut latest = HashMap::new();
    let mut followed = 0;
    let changes = stream_changes(&corpus, "change-order.xdr", 14);
    for row in changes.iter().filter(|row| &*row.entry_type == "account") {
        let data =
            |entry: &Option<Bytes>| entry.as_ref().map(|entry| decode::<LedgerEntry>(entry).data);
        if let Some(previous) = latest.insert(&row.key_xdr, data(&row.after_xdr)) {
            assert_eq!(data(&row.before_xdr), previous, "change {}", row.position);
            followed += 1;
        }
    }
    assert!(followed > 3);
}

#[test]
fn every_change_to_a_ttl_is_kept_even_when_it_falls() {
    let Some(corpus) = corpus() else { return };
    let mut histories = HashMap::<_, Vec<u32>>::new();
    for row in stream_changes(&corpus, "ttl-maximum.xdr", 41) {
        if let Some(LedgerEntryData::Ttl(ttl)) =
            row.after_xdr.map(|entry| decode::<LedgerEntry>(&entry).data)
        {
            histories.entry(row.key_xdr).or_default().push(ttl.live_until_ledger_seq);
        }
    }
    assert!(
        histories.values().any(|history| history == &[659, 592, 725, 818, 150]),
        "{:?}",
        histories.values()
    );
}
