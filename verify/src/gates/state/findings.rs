//! Puts into words a key on which a bucket and the entry changes disagree.

use ledgerproof_core::{
    LedgerRange, Limits, Network,
    lake::LakeTable,
    state::{Difference, StateEntry, describe_key},
    xdr,
};
use ledgerproof_report::{Fault, Finding};
use stellar_xdr::{BucketEntryType, LedgerEntry};

use crate::{
    remedy::{Defect, Remedy, range_flags},
    rows::TableRef,
};

/// The whole span is blamed, since the fault may be a change that is lacking anywhere in it.
pub(super) fn of(
    Difference { recorded, folded }: &Difference,
    ledgers: LedgerRange,
    network: &Network,
    limits: &Limits,
) -> Defect {
    let key = match (folded, recorded) {
        (Some(change), _) => xdr::decode(&change.key_xdr, limits).ok(),
        (None, Some((BucketEntryType::Deadentry, key))) => xdr::decode(key, limits).ok(),
        (None, Some((_, entry))) => {
            xdr::decode(entry, limits).ok().map(|it: LedgerEntry| it.to_key())
        }
        (None, None) => None,
    };
    let (fault, message) = match (folded, recorded) {
        (None, _) => (Fault::Missing, "the bucket list has a change that is not stored".to_owned()),
        (Some(it), None) => {
            (Fault::Phantom, format!("the bucket list has no trace of the change in {}", it.ledger))
        }
        (Some(it), Some(_)) => (
            Fault::Different,
            format!("the last change, in {}, is not the bucket list's", it.ledger),
        ),
    };
    let key = key.map_or_else(|| "an unreadable key".to_owned(), |key| describe_key(&key));
    let mut finding = TableRef::from(LakeTable::EntryChanges)
        .finding(fault, message)
        .in_ledgers(ledgers)
        .in_row(key);
    if let (Some(change), Some((kind, bytes))) = (folded, recorded) {
        let expected = (*kind != BucketEntryType::Deadentry).then_some(&bytes[..]);
        finding = match (expected, change.entry_xdr.as_deref()) {
            (Some(expected), Some(found)) if expected != found => {
                with_columns(finding, [expected, found], network, limits)
            }
            (Some(_), None) | (None, Some(_)) => {
                finding.column("removed", expected.is_none(), expected.is_some())
            }
            _ => {
                let is_new = *kind == BucketEntryType::Initentry;
                finding.column("created", is_new, !is_new)
            }
        };
    }
    let advice = format!(
        "ledgerproof repair BUCKET {} --write, with another exporter's bucket; then verify again",
        range_flags(ledgers)
    );
    Defect { finding, remedy: Remedy::manual(advice) }
}

/// The columns that differ, and the XDR only if no other does.
fn with_columns(
    mut finding: Finding,
    entries: [&[u8]; 2],
    network: &Network,
    limits: &Limits,
) -> Finding {
    let rows = entries.map(|xdr| StateEntry { xdr, archived: false }.record(Some(network), limits));
    let [Ok(expected), Ok(found)] = rows else { return finding };
    for (name, value) in expected.fields() {
        if value != found.get(name) && (name != "entry_xdr" || finding.expected.is_empty()) {
            finding = finding.column(name, value.clone(), found.get(name).clone());
        }
    }
    finding
}
