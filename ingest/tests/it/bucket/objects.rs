use ledgerproof_core::Limits;
use ledgerproof_ingest::bucket::{Fetched, Object};

use super::{Ledgers, batch, batch_with, bomb, part, range, sample, zstd};

const ONE: &str = "FFFFFFF8--7.xdr.zst";
const FOUR: &str = "FFFFFFF7--8-11.xdr.zst";

fn unpack_within(name: &str, stored: &[u8], ledger_bytes: usize) -> Result<Ledgers, String> {
    let object = Object::galexie(name, stored.len() as u64).unwrap();
    let limits = Limits { ledger_bytes, ..Limits::default() };
    let ledgers = Fetched::galexie(object, stored.to_vec().into(), limits).unpack();
    let ledgers = ledgers.map_err(|error| error.to_string())?;
    Ok(ledgers.into_iter().map(|(ledger, xdr)| (ledger.0, xdr)).collect())
}

fn unpack(name: &str, stored: &[u8]) -> Result<Ledgers, String> {
    unpack_within(name, stored, 1 << 20)
}

#[track_caller]
fn check_refused(name: &str, stored: &[u8], words: &str) {
    let error = unpack(name, stored).map(|ledgers| ledgers.len()).unwrap_err();
    assert!(error.contains(words) && error.contains(name), "{error}");
}

#[test]
fn ledgers_zero_and_one_are_never_held() {
    assert_eq!(Object::galexie("FFFFFFFF--0-63.xdr.zst", 1).unwrap().ledgers, range(2, 63));
    assert_eq!(Object::galexie("FFFFFFFF--0-1.xdr.zst", 1), None);
}

#[test]
fn a_batch_may_hold_part_of_its_named_range() {
    let Some(all) = sample() else { return };
    for held in [part(&all, 8, 11), part(&all, 10, 11), part(&all, 8, 8)] {
        assert_eq!(unpack(FOUR, &zstd(&batch(&held))), Ok(held));
    }
}

#[test]
fn name_and_content_must_agree() {
    let Some(all) = sample() else { return };
    check_refused(ONE, &zstd(&batch(&part(&all, 6, 6))), "the name says 7, the content 6");
    check_refused(FOUR, &zstd(&batch(&part(&all, 9, 12))), "name and content disagree");
    check_refused(FOUR, &zstd(&batch_with([8, 11, 3], &part(&all, 8, 10))), "claims 3 ledgers");
    check_refused(FOUR, &zstd(&batch_with([8, 11, 4], &part(&all, 9, 12))), "place of ledger 8");
    check_refused(FOUR, &zstd(&batch_with([8, 11, 4], &part(&all, 8, 10))), "truncated");
    check_refused(FOUR, &zstd(&batch_with([8, 11, 4], &part(&all, 8, 12))), "trailing bytes");
}

#[test]
fn an_object_cut_anywhere_is_refused_and_does_not_spoil_the_next() {
    let Some(all) = sample() else { return };
    let held = part(&all, 7, 7);
    let stored = zstd(&batch(&held));
    for len in 0..stored.len() {
        check_refused(ONE, &stored[..len], "truncated");
        assert_eq!(unpack(ONE, &stored).as_ref(), Ok(&held));
    }
    check_refused(ONE, &[&stored[..], b"and more"].concat(), "does not decompress");
}

#[test]
fn a_bomb_is_refused_by_the_limit() {
    let bomb = bomb(0);
    check_refused(ONE, &bomb, "max-ledger-bytes");
    let announced = zstd(&batch_with([8, 11, 4], &Ledgers::new()));
    check_refused(FOUR, &[announced, bomb].concat(), "max-ledger-bytes");
}

#[test]
fn the_limit_is_for_each_ledger_of_a_batch() {
    let Some(all) = sample() else { return };
    for (name, held) in [(ONE, part(&all, 7, 7)), (FOUR, part(&all, 8, 11))] {
        let stored = zstd(&batch(&held));
        let largest = held.values().map(bytes::Bytes::len).max().unwrap();
        assert_eq!(unpack_within(name, &stored, largest), Ok(held));
        assert!(
            unpack_within(name, &stored, largest - 1).unwrap_err().contains("max-ledger-bytes")
        );
    }
}
