use std::{fs, path::Path};

use bytes::Bytes;
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Hash, LedgerSeq, Limits,
    lake::LakeLedger,
    state::{NetChanges, top_spans},
};
use ledgerproof_fixtures::{BucketList, Format, entry, id, val};
use stellar_xdr::{
    BucketEntry, ConfigSettingEntry, EvictionIterator, LedgerEntry, LedgerEntryChange,
    LedgerEntryData, LedgerHeader,
};

use super::{InMemory, dead, live};
use crate::support::{
    FIRST, bucket, by_alice, chain, core_stream, decode, extract_on, payment, rows, standalone,
    with_stack,
};

fn genesis(corpus: &Path, protocol: u32) -> BucketList {
    let file = format!("archives/core-genesis/genesis-p{protocol}.xdr");
    let mut rest = Bytes::from(fs::read(corpus.join(file)).unwrap());
    let mut entries = Vec::new();
    while let Some(mark) = rest.first_chunk() {
        let record = rest.split_to(4 + (u32::from_be_bytes(*mark) & !(1 << 31)) as usize);
        if let BucketEntry::Initentry(entry) = decode(&record[4..]) {
            entries.push(entry);
        }
    }
    BucketList::after(LedgerSeq(1), protocol, entries)
}

fn iterator(bucket_list_level: u32, is_curr_bucket: bool) -> LedgerEntry {
    let iterator = EvictionIterator { bucket_list_level, is_curr_bucket, bucket_file_offset: 0 };
    entry::new(LedgerEntryData::ConfigSetting(ConfigSettingEntry::EvictionIterator(iterator)))
}

/// The list after a ledger, if some place of the eviction iterator gives its header's hash.
fn closed(list: &BucketList, ledger: &LakeLedger) -> Option<BucketList> {
    let header: LedgerHeader = decode(&ledger.head.header_xdr);
    let places =
        [true, false].into_iter().flat_map(|it| [6, 1, 2, 3, 4, 5, 7, 0].map(|at| (at, it)));
    let mut lists = places.map(|(level, is_curr)| {
        let mut list = list.clone();
        list.close(ledger, &[iterator(level, is_curr)]);
        list
    });
    lists.find(|list| list.hash() == Hash(header.bucket_list_hash.0))
}

#[test]
fn folding_cores_chains_from_genesis_gives_every_headers_hash() {
    let Some(corpus) = corpus() else { return };
    with_stack(move || {
        let folders = fs::read_dir(corpus.join("ledgers")).unwrap().map(|it| it.unwrap().path());
        let folders = folders.filter(|it| it.to_str().unwrap().contains("standalone-"));
        let mut chains: Vec<(_, Vec<_>)> =
            folders.map(|it| (it.display().to_string(), bucket(&it).collect())).collect();
        let streams = ["change-order.xdr", "ttl-maximum.xdr"];
        chains.extend(streams.map(|it| (it.to_owned(), core_stream(&corpus, it))));
        let mut count = 0;
        for (name, metas) in chains {
            let ledgers: Vec<_> =
                metas.into_iter().map(|it| extract_on(&standalone(), it).unwrap()).collect();
            let mut list = genesis(&corpus, ledgers[0].head.protocol_version);
            for ledger in &ledgers {
                let next = closed(&list, ledger);
                list = next.unwrap_or_else(|| panic!("{name}, ledger {}", ledger.sequence()));
                count += 1;
            }
        }
        assert_eq!(count, 188);
    });
}

#[test]
fn the_top_buckets_hold_the_last_84_ledgers() {
    let spans = |checkpoint| top_spans(LedgerSeq(checkpoint)).map(|it| (it.first().0, it.last().0));
    let expected = [(126, 127), (124, 125), (116, 123), (108, 115), (76, 107), (44, 75)];
    assert_eq!(spans(127).collect::<Vec<_>>(), expected);
    assert_eq!(spans(63).last(), Some((12, 43)));
}

/// How many keys differ between a bucket and these changes, one list to a ledger.
fn differences(ledgers: &[Vec<LedgerEntryChange>], bucket: &[BucketEntry]) -> usize {
    let limits = Limits::default();
    let mut chain = chain(Format::default());
    let mut folded = NetChanges::default();
    for changes in ledgers {
        let mut changes =
            rows(&chain.close([by_alice(payment(1).changes(changes.clone()))])).changes;
        changes.retain(|row| row.op_index.is_some());
        folded.append(NetChanges::of_ledger(&changes, &limits).unwrap());
    }
    folded.compare(InMemory::of(bucket), 10, &limits).unwrap().len()
}

#[test]
fn a_bucket_must_have_each_keys_last_value_and_know_whether_it_existed() {
    let value = |amount, later: u32| LedgerEntry {
        last_modified_ledger_seq: FIRST.0 + later,
        ..entry::persistent(id::contract("token"), val::u32(1), val::i128(amount))
    };
    let init = |entry: LedgerEntry| BucketEntry::Initentry(entry);
    let created = entry::created(value(1, 0));
    let updated = entry::updated(value(1, 0), value(2, 0));
    let removed = entry::removed(value(1, 0));
    let restored = entry::restored(value(1, 0));
    let expired = entry::restored(LedgerEntry { last_modified_ledger_seq: 5, ..value(1, 0) });
    let candidates = [
        ("none", vec![]),
        ("dead", vec![dead(&value(1, 0))]),
        ("init 1", vec![init(value(1, 0))]),
        ("live 1", vec![live(&value(1, 0))]),
        ("live 1 later", vec![live(&value(1, 1))]),
        ("init 2 later", vec![init(value(2, 1))]),
        ("live 2 later", vec![live(&value(2, 1))]),
    ];
    let cases: [(Vec<_>, &[&str]); 8] = [
        (vec![created.clone()], &["init 1"]),
        (vec![created.clone(), updated.clone()], &["init 2 later"]),
        (vec![updated.clone(), updated.clone()], &["live 2 later"]),
        (vec![created.clone(), removed.clone()], &["none"]),
        (vec![updated, removed.clone()], &["dead"]),
        (vec![removed, created], &["live 1 later"]),
        (vec![restored], &["init 1", "live 1"]),
        (vec![expired], &["none"]),
    ];
    for (ledgers, expected) in cases {
        let agreeing = candidates.iter().filter(|(_, bucket)| differences(&ledgers, bucket) == 0);
        assert_eq!(agreeing.map(|(name, _)| *name).collect::<Vec<_>>(), expected, "{ledgers:?}");
    }
    assert_eq!(differences(&[], &[live(&iterator(6, true))]), 0);
}
