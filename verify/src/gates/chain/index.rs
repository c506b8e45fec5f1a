//! The index against the ledgers, and the ledgers of which the lake keeps nothing else.

use std::{cmp::Ordering, collections::BTreeSet, slice};

use ledgerproof_core::{
    Limits,
    lake::{EXTRACTOR_VERSION, Evidence, LakeLedger, LedgerRow},
    xdr,
};
use ledgerproof_ingest::lake::{IndexSum, IndexTable};
use ledgerproof_report::{Fault, Finding, Storage};
use stellar_xdr::LedgerHeader;

use super::{anchors, heads};
use crate::{
    observations::Observations,
    pass::{LedgerCopies, PassContext},
    reference::{DecodedLedger, agrees_with_header},
    remedy::Remedy,
    rows::TableRef,
    skipped::SkipReason,
};

/// Compares what the index holds for a sound ledger with what its XDR gives.
pub(super) fn check_entries(
    rows: &LakeLedger,
    decoded: &DecodedLedger,
    stored: [IndexSum; 2],
    seen: &mut Observations,
) {
    let ledger = rows.sequence();
    let due = match due_sums(rows, decoded) {
        Ok(due) => due,
        Err(why) => {
            let what = format!("what it mentions cannot be decoded: {why}");
            return seen.fail(&Remedy::RefillLake, [heads().at(ledger, Fault::Unreadable, what)]);
        }
    };
    for (table, (due, stored)) in IndexTable::ALL.into_iter().zip(due.into_iter().zip(stored)) {
        seen.compared_tables([table]);
        let (fault, what) = match stored.entries.cmp(&due.entries) {
            Ordering::Equal if stored == due => continue,
            Ordering::Equal => {
                (Fault::Different, "the index has other entries than the ledger gives")
            }
            Ordering::Less => {
                (Fault::Missing, "the index lacks entries, so lookups miss this ledger")
            }
            Ordering::Greater => {
                (Fault::Phantom, "the index has entries that the ledger does not give")
            }
        };
        let finding = TableRef::from(table).at(ledger, fault, what);
        seen.fail(&Remedy::Reindex, [finding.column("rows", due.entries, stored.entries)]);
    }
}

fn due_sums(
    rows: &LakeLedger,
    decoded: &DecodedLedger,
) -> Result<[IndexSum; 2], stellar_xdr::Error> {
    let mut hashes = IndexSum::default();
    decoded.hash_prefixes()?.into_iter().for_each(|prefix| hashes.add(prefix, 0));
    // The rows have been compared with the reference's, so their evidence is its own.
    let committed = rows.events.iter().filter(|event| event.evidence != Evidence::Uncommitted);
    let committed: BTreeSet<_> = committed.map(|it| (it.tx_index, it.event_index)).collect();
    let mut mentions = IndexSum::default();
    for mention in decoded.mentions(|tx, event| committed.contains(&(tx, event)))? {
        mentions.add(mention.prefix, mention.role.bits());
    }
    Ok([hashes, mentions])
}

/// Checks a `ledgers` row that has no body. The ledger counts as compared only if the bucket
/// gives the rest of it.
pub(super) fn check_index_only(
    context: &PassContext,
    copies: &LedgerCopies,
    head: &LedgerRow,
    seen: &mut Observations,
) {
    let ledger = head.ledger;
    seen.compared_tables([heads()]);
    let mut findings = Vec::from_iter(check_header(head, &context.decoder.limits));
    let is_anchored = findings.is_empty() && anchors::check(context, head, Storage::Lake, seen);
    let bucket = copies.bucket.as_ref().and_then(|copy| copy.as_ref().ok());
    let Some(bucket) = bucket.filter(|_| !copies.is_bucket_changed()) else {
        return seen.fail(&Remedy::RefillLake, findings);
    };
    if head.extractor_version < EXTRACTOR_VERSION && head.digest != bucket.rows.head.digest {
        seen.skip_ledger(SkipReason::OtherExtractor, ledger);
    } else if copies.is_bucket_poorer() {
        seen.skip_ledger(SkipReason::PoorerExport, ledger);
    } else {
        let offered = slice::from_ref(&bucket.rows.head);
        findings = heads().compare_rows(offered, slice::from_ref(head), "the bucket");
        seen.compared_ledger(ledger);
        seen.compared_tables([TableRef::OBJECTS]);
        if findings.is_empty() && is_anchored {
            check_entries_against_bucket(context, copies, &bucket.rows, seen);
        }
    }
    seen.fail(&Remedy::RefillLake, findings);
}

fn check_entries_against_bucket(
    context: &PassContext,
    copies: &LedgerCopies,
    rows: &LakeLedger,
    seen: &mut Observations,
) {
    let Some(stored) = copies.index_sums else { return };
    if !context.survey.lake_facts.indexed.contains(copies.ledger) {
        let what = "the ledger has lost its body, and is not recorded as indexed";
        let finding = TableRef::INDEX_RANGES.at(copies.ledger, Fault::Missing, what);
        return seen.fail(&Remedy::Reindex, [finding]);
    }
    match context.decoder.read_rows(rows) {
        Ok(decoded) => check_entries(rows, &decoded, stored, seen),
        Err(finding) => seen.fail(&Remedy::replace_object(), [*finding]),
    }
}

/// The cells that the row's own header vouches for.
fn check_header(head: &LedgerRow, limits: &Limits) -> Option<Finding> {
    let header = xdr::decode::<LedgerHeader>(&head.header_xdr, limits);
    let agrees = header.is_ok_and(|header| {
        header.ledger_version == head.protocol_version
            && header.scp_value.close_time.0 == head.closed_at.millis().unsigned_abs() / 1_000
    });
    let what = "the row does not agree with its own header";
    (!agrees || !agrees_with_header(head, limits))
        .then(|| heads().at(head.ledger, Fault::Different, what))
}
