//! One ledger's rows against its own XDR, hashes and digest.

use std::collections::BTreeSet;

use ledgerproof_core::{
    Hash,
    lake::{LakeLedger, LakeTable},
    table::Row,
};
use ledgerproof_ingest::lake::Contents;
use ledgerproof_report::{Fault, Finding};

use super::heads;
use crate::{
    reference::{DecodedLedger, ReferenceDecoder, rederived_change},
    rows::{TableRef, compare_ledgers},
};

/// Each step runs only if those before it found nothing, so that a finding points at the row that
/// was changed rather than at all that follows from it. Rows that another release's extractor wrote
/// can only be compared with their `digest`. It also gives the ledger, if it was decoded.
pub(super) fn check<'a>(
    ledger: &LakeLedger,
    digest: Hash,
    is_current: bool,
    decoder: &'a ReferenceDecoder,
) -> (Vec<Finding>, Option<DecodedLedger<'a>>) {
    let mut findings = Vec::new();
    let mut from_rows = None;
    if is_current {
        findings = check_row_counts(ledger);
        if findings.is_empty() {
            findings = match decoder.read_rows(ledger) {
                Ok(read) => check_against_xdr(ledger, from_rows.insert(read)),
                Err(finding) => vec![*finding],
            };
        }
    }
    if findings.is_empty() && digest != ledger.head.digest {
        findings = explain_digest(ledger, digest, decoder);
    }
    (findings, from_rows)
}

/// The tables whose rows are numbered from 0 have each number that the `ledgers` row counts.
fn check_row_counts(ledger: &LakeLedger) -> Vec<Finding> {
    let numbered: [(_, Vec<u32>); 3] = [
        (LakeTable::Transactions, ledger.transactions.iter().map(|row| row.tx_index).collect()),
        (LakeTable::ContractEvents, ledger.events.iter().map(|row| row.position).collect()),
        (LakeTable::EntryChanges, ledger.changes.iter().map(|row| row.position).collect()),
    ];
    let check = |(table, numbers): (LakeTable, Vec<u32>)| {
        let counted = ledger.head.row_count(table);
        let present = (0..).zip(&numbers).take_while(|(due, found)| due == *found).count();
        let (fault, number, what) = if (present as u64) < counted {
            (Fault::Missing, present as u64, "a row that the ledger counts is missing")
        } else {
            let first_extra = *numbers.get(usize::try_from(counted).ok()?)?;
            (Fault::Phantom, first_extra.into(), "the ledger does not count this row")
        };
        let finding = TableRef::from(table).at(ledger.sequence(), fault, what);
        let row = format!("{}={number}", table.key().concat());
        Some(finding.in_row(row).column("rows", counted, numbers.len()))
    };
    numbered.into_iter().filter_map(check).collect()
}

fn check_against_xdr(ledger: &LakeLedger, read: &DecodedLedger) -> Vec<Finding> {
    let mut findings = read.broken_hashes();
    match read.rows() {
        Ok(expected) => findings.extend(compare_ledgers(&expected, ledger, "the ledger's XDR")),
        Err(why) => {
            findings.push(heads().at(ledger.sequence(), Fault::Unreadable, why.to_string()));
        }
    }
    // A changed header may give another number, and the finding is still about this ledger.
    findings.into_iter().map(|it| Finding { ledger: Some(ledger.sequence()), ..it }).collect()
}

fn explain_digest(ledger: &LakeLedger, computed: Hash, decoder: &ReferenceDecoder) -> Vec<Finding> {
    let table = TableRef::from(LakeTable::EntryChanges);
    let mut findings = Vec::new();
    for row in &ledger.changes {
        match rederived_change(row, &decoder.limits) {
            Ok(expected) => {
                let found = std::slice::from_ref(row);
                findings.extend(table.compare_rows(&[expected], found, "its own entries"));
            }
            Err(error) => {
                let what = format!("its key or an entry cannot be decoded: {error}");
                findings.push(table.about(&row.record(), Fault::Unreadable, what));
            }
        }
    }
    let what = "the ledger's rows do not have its digest; what changed is in ledger_entry_changes, \
                a classic or fee event, or this row, since no header hash covers those";
    let finding = heads().at(ledger.sequence(), Fault::Different, what);
    findings.push(finding.column("digest", ledger.head.digest.to_string(), computed.to_string()));
    findings
}

/// Compares a sound ledger's entries in `transaction_hashes` with its transactions.
pub(super) fn check_index(ledger: &LakeLedger, indexed: &BTreeSet<u64>) -> Vec<Finding> {
    let hashes = ledger.transactions.iter().flat_map(|tx| [Some(tx.tx_hash), tx.inner_tx_hash]);
    let due: BTreeSet<_> = hashes.flatten().map(|hash| hash.prefix()).collect();
    let finding = |prefix: &u64, fault, what| {
        let finding = TableRef::HASH_INDEX.at(ledger.sequence(), fault, what);
        finding.in_row(format!("hash_prefix={prefix}"))
    };
    let missing = (due.difference(indexed))
        .map(|prefix| finding(prefix, Fault::Missing, "a transaction cannot be found by its hash"));
    let phantoms = (indexed.difference(&due)).map(|prefix| {
        finding(prefix, Fault::Phantom, "no transaction of the ledger has this hash")
    });
    missing.chain(phantoms).collect()
}

/// Rows that are stored under another digest than their ledger's, and rows that cannot be read.
pub(super) fn check_contents(contents: &Contents) -> Vec<Finding> {
    let readable: BTreeSet<_> = contents.ledgers.iter().map(LakeLedger::sequence).collect();
    let leftovers = contents.leftovers.iter().filter(|rows| readable.contains(&rows.ledger));
    let leftovers = leftovers.map(|rows| {
        TableRef::from(rows.table)
            .at(
                rows.ledger,
                Fault::Phantom,
                "rows are stored under another digest than the ledger's",
            )
            .in_row(format!("digest_prefix={}", rows.digest_prefix))
            .column("rows", 0, rows.rows)
    });
    let unreadable = (contents.unreadable.iter()).map(|damage| {
        TableRef::from(damage.table).at(damage.ledger, Fault::Unreadable, &damage.why)
    });
    leftovers.chain(unreadable).collect()
}
