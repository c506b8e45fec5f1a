//! A bucket's records are read in the full decoder's order of keys, and none causes a panic.

#![no_main]

use ledgerproof_core::{
    Limits, Network,
    state::{ListKind, LoadScope, Loader, Merge, RecordError, Records},
};
use stellar_xdr::LedgerEntryType;

/// Shallow enough for the fuzzer's own stack, and for it to reach the limit.
const LIMITS: Limits = Limits { ledger_bytes: 1 << 20, xdr_depth: 64 };

/// Each record follows one byte that counts its words.
struct Bucket<'a>(&'a [u8]);

impl Records for Bucket<'_> {
    type Error = RecordError;

    fn next_record(&mut self) -> Result<Option<&[u8]>, RecordError> {
        let Some((words, rest)) = self.0.split_first() else { return Ok(None) };
        let record;
        (record, self.0) = rest.split_at(rest.len().min(4 * usize::from(*words)));
        Ok(Some(record))
    }

    fn refuse(&self, fault: RecordError) -> RecordError {
        fault
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (live, hot) = bytes.split_at(bytes.len() / 2);
    let buckets = [(ListKind::Live, Bucket(live)), (ListKind::HotArchive, Bucket(hot))];
    let Ok(mut merge) = Merge::new(buckets, &LedgerEntryType::VARIANTS, &LIMITS) else { return };
    let network = Network::generated();
    let mut loader = None;
    let mut previous = None;
    while let Ok(Some(entry)) = merge.next_entry() {
        let Ok(decoded) = entry.decode(&LIMITS) else { continue };
        entry.record(Some(&network), &LIMITS).expect("an entry that decodes has a row");
        let loader = loader
            .get_or_insert_with(|| Loader::new(&LoadScope::of([]), &network, &LIMITS).unwrap());
        loader.add(entry, &mut Vec::new()).expect("an entry that decodes can be loaded");
        // The full decoder reads any word as a boolean, so only its own encoding has its order.
        if ledgerproof_fixtures::encode(&decoded) == entry.xdr {
            let key = Some(decoded.to_key());
            assert!(previous < key, "{previous:?} came before {key:?}");
            previous = key;
        }
    }
});
