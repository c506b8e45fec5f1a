use std::collections::BTreeMap;

use ledgerproof_core::{
    Limits, Network,
    state::{ListKind, RecordError, StateBalance, StateEntry},
};
use ledgerproof_fixtures::{encode, entry, id, val};
use serde_json::json;
use stellar_xdr::{BucketEntry, BucketMetadata, LedgerEntry, LedgerKey, ScVal};

use super::{InMemory, dead, live, merged};
use crate::support::{Damage, Values, for_all, with_stack};

fn stored(key: ScVal) -> LedgerEntry {
    entry::persistent(id::contract("token"), key, ScVal::Void)
}

/// Random entries, and keys that differ only where the order of fields is not that of bytes.
fn entries(seed: u64) -> BTreeMap<LedgerKey, LedgerEntry> {
    let mut values = Values::new(seed);
    let mut entries: Vec<LedgerEntry> = (0..40).map(|_| values.draw()).collect();
    entries.extend((0..40).map(|_| stored(values.draw())));
    let texts = [&b""[..], b"\0", b"\0\0", b"\0\x01", b"a", b"a\0", b"aa", b"b", b"\xff"];
    let scalars = texts.map(val::bytes).into_iter().chain([-1, 0, 1].map(val::i128));
    for scalar in scalars.chain([ScVal::I32(-1), ScVal::I32(1), ScVal::I64(-1), ScVal::I64(1)]) {
        let longer = val::vec([scalar.clone(), val::u32(0)]);
        entries.extend([val::vec([scalar.clone()]), longer, scalar].map(stored));
    }
    entries.into_iter().map(|entry| (entry.to_key(), entry)).collect()
}

#[test]
fn a_merge_gives_the_newest_of_each_key_in_the_full_decoders_order() {
    with_stack(|| {
        for seed in 0..20 {
            let mut buckets = vec![Vec::new(); 4];
            let mut expected = Vec::new();
            for (entry, number) in entries(seed).into_values().zip(0_usize..) {
                // The number's digits say what each bucket has: nothing, the entry or its key.
                let mut newest = None;
                for (bucket, age) in buckets.iter_mut().zip(0..) {
                    let entry = LedgerEntry { last_modified_ledger_seq: age, ..entry.clone() };
                    let (record, value) = match number / 3_usize.pow(age) % 3 {
                        0 => continue,
                        1 => (live(&entry), Some((encode(&entry), false))),
                        _ => (dead(&entry), None),
                    };
                    bucket.push(record);
                    newest.get_or_insert(value);
                }
                expected.extend(newest.flatten());
            }
            let buckets = buckets.iter().map(|it| (ListKind::Live, InMemory::of(it)));
            assert_eq!(merged(buckets).unwrap(), expected, "seed {seed}");
        }
    });
}

#[test]
fn the_hot_archive_gives_what_was_evicted_and_not_restored() {
    let [evicted, restored, deleted] = [1, 2, 3].map(|key| stored(val::u32(key)));
    let buckets = [
        (ListKind::Live, vec![dead(&evicted), live(&restored), dead(&deleted)]),
        (ListKind::HotArchive, vec![dead(&restored), dead(&deleted)]),
        (ListKind::HotArchive, vec![live(&evicted), live(&restored), live(&deleted)]),
    ];
    let entries = merged(buckets.map(|(list, records)| (list, InMemory::of(&records))));
    assert_eq!(entries.unwrap(), [(encode(&evicted), true), (encode(&restored), false)]);
}

#[test]
fn records_that_no_bucket_can_have_are_refused() {
    let [first, second] = [1, 2].map(|key| encode(&live(&stored(val::u32(key)))));
    let metadata = encode(&BucketEntry::Metaentry(BucketMetadata::default()));
    // A list of one list of one list, and so on.
    let level = [16_u32, 1, 1].map(u32::to_be_bytes).concat();
    let deep = [&first[..52], &level.repeat(3_000)[..]].concat();
    let cases = [
        (vec![second, first.clone()], RecordError::OutOfOrder),
        (vec![first.clone(), first.clone()], RecordError::OutOfOrder),
        (vec![metadata.clone(), metadata], RecordError::OutOfOrder),
        (vec![first[..30].to_vec()], RecordError::Truncated),
        (vec![vec![0, 0, 0, 9]], RecordError::UnknownKind),
        (vec![deep], RecordError::TooDeep),
    ];
    with_stack(|| {
        for (records, fault) in cases {
            assert_eq!(merged([(ListKind::Live, InMemory::new(records))]), Err(fault));
        }
    });
}

#[test]
fn no_damaged_record_causes_a_panic() {
    with_stack(|| {
        let records: Vec<_> = entries(7).values().map(|entry| encode(&live(entry))).collect();
        let network = Network::generated();
        for_all(2_000, &(0..records.len(), Damage::any()), |(index, damage)| {
            let bucket = InMemory::new(vec![damage.done_to(&records[index], 0)]);
            for (xdr, archived) in merged([(ListKind::Live, bucket)]).unwrap_or_default() {
                let entry = StateEntry { xdr: &xdr, archived };
                let decoded = entry.decode(&Limits::default());
                assert_eq!(
                    entry.record(Some(&network), &Limits::default()).is_ok(),
                    decoded.is_ok()
                );
            }
        });
    });
}

#[test]
fn a_holders_balances_are_found_without_decoding_the_rest() {
    let [alice, bob] = ["alice", "bob"].map(id::account);
    let token = id::contract("token");
    let key = |holder| val::vec([val::sym("Balance"), val::address(holder)]);
    let entries = [
        entry::account(&alice, 1),
        entry::trustline(&alice, &id::asset("USD", &bob), 2),
        entry::trustline(&bob, &id::asset("EUR", &alice), 20),
        entry::persistent(token, key(&alice), val::i128(3)),
        entry::persistent(token, key(&bob), val::i128(30)),
    ];
    let balances = entries.iter().map(encode).flat_map(|xdr| {
        let entry = StateEntry { xdr: &xdr, archived: false };
        StateBalance::of_holder((&alice).into(), entry, &Network::generated(), &Limits::default())
            .unwrap()
    });
    let amounts: Vec<_> = balances.map(|it| it.balance.unwrap()).collect();
    assert_eq!(json!(amounts), json!(["1", "2", "3"]));
}
