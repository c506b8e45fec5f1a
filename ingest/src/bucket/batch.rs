//! Splits a galexie object, a compressed `LedgerCloseMetaBatch`, into its ledgers.

use bytes::Bytes;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, layout::Layout, xdr::measure_ledger};

use super::{Damage, Object, exported, inflate::inflate};

/// Start, end and count.
pub(super) const HEADER_BYTES: usize = 12;
/// A batch is held in memory whole, so however many ledgers it names, it may take only this many
/// times the limit for one. By default that is 2 GiB, over a thousand busy ledgers.
const MAX_BATCH_FACTOR: u64 = 8;

/// The ledgers that the batch at the start of `xdr` says it holds.
pub(super) fn read_header(xdr: &[u8]) -> Result<LedgerRange, Damage> {
    let [start, end, count, ..] = *xdr.as_chunks().0 else { return Err(Damage::Truncated) };
    let [start, end, count] = [start, end, count].map(u32::from_be_bytes);
    LedgerRange::new(LedgerSeq(start), LedgerSeq(end))
        .and_then(exported)
        .filter(|held| held.len() == u64::from(count))
        .ok_or(Damage::BatchHeader { start, end, count })
}

pub(super) fn check_name(named: LedgerRange, found: LedgerRange) -> Result<(), Damage> {
    if named.hull(found) == named { Ok(()) } else { Err(Damage::Misnamed { named, found }) }
}

/// The most that `object` may take before it is decompressed.
pub(super) fn max_stored_bytes(object: &Object, limits: &Limits) -> usize {
    // Far more than zstd adds to data that it cannot shrink.
    const FRAMING: usize = 1 << 10;
    let raw = max_raw_bytes(named(object), limits);
    raw.saturating_add(raw / 64 + FRAMING)
}

pub(super) fn unpack(
    object: &Object,
    stored: &[u8],
    limits: &Limits,
) -> Result<Vec<(LedgerSeq, Bytes)>, Damage> {
    let named = named(object);
    let batch = Bytes::from(decompress(stored, named, limits)?);
    let held = read_header(&batch)?;
    check_name(named, held)?;
    let mut rest = batch.slice(HEADER_BYTES..);
    if named.len() == 1 {
        return Ok(vec![(held.first(), rest)]);
    }
    let mut ledgers = Vec::new();
    for ledger in held.ledgers() {
        let xdr = rest.split_to(measure(&rest, ledger, limits)?);
        if object.ledgers.contains(ledger) {
            ledgers.push((ledger, xdr));
        }
    }
    if rest.is_empty() { Ok(ledgers) } else { Err(Damage::Trailing(rest.len())) }
}

/// A listing narrows `object.ledgers` where objects overlap, so the range in the name is preferred.
fn named(object: &Object) -> LedgerRange {
    Layout::parse_key(&object.name).unwrap_or(object.ledgers)
}

fn max_raw_bytes(named: LedgerRange, limits: &Limits) -> usize {
    let factor = usize::try_from(named.len().min(MAX_BATCH_FACTOR)).unwrap_or(1);
    limits.ledger_bytes.saturating_mul(factor).saturating_add(HEADER_BYTES)
}

/// A batch may outgrow the limit for one ledger only once its first ledger is found valid.
fn decompress(stored: &[u8], named: LedgerRange, limits: &Limits) -> Result<Vec<u8>, Damage> {
    let one_ledger = limits.ledger_bytes.saturating_add(HEADER_BYTES);
    let raw = inflate(stored, one_ledger, |start| {
        let first_is_valid = read_header(start)
            .and_then(|held| measure(&start[HEADER_BYTES..], held.first(), limits))
            .is_ok();
        if first_is_valid { max_raw_bytes(named, limits) } else { one_ledger }
    })?;
    raw.ok_or(Damage::TooLarge { limit: limits.ledger_bytes })
}

/// The length of the ledger at the start of `xdr`, which must be `expected`.
fn measure(xdr: &[u8], expected: LedgerSeq, limits: &Limits) -> Result<usize, Damage> {
    let measured = measure_ledger(xdr, limits)?;
    if measured.ledger == expected {
        Ok(measured.len)
    } else {
        Err(Damage::Misplaced { expected, found: measured.ledger })
    }
}
