//! `chain`: the lake's rows are the network's, going by nothing but the rows themselves.

use std::collections::BTreeSet;

use ledgerproof_core::{
    Hash, LedgerRange, Limits,
    lake::{EXTRACTOR_VERSION, LakeLedger, LakeTable, LedgerRow, Link},
    table::Row,
    xdr,
};
use ledgerproof_ingest::lake::{Leftover, UnreadableRow};
use stellar_xdr::LedgerHeader;

use crate::{
    finding::{Fault, Finding, Store},
    reference::{Reader, rederived_change},
    rows::{Table, compare_ledgers},
};

/// Checks one ledger. Each step runs only if those before it found nothing, so that a finding
/// points at the row that was changed rather than at all that follows from it.
pub(crate) fn check_ledger(ledger: &LakeLedger, reader: &Reader) -> Vec<Finding> {
    let steps: &[fn(&LakeLedger, &Reader) -> Vec<Finding>] =
        if ledger.head.extractor_version == EXTRACTOR_VERSION {
            &[row_counts, recomputed, digest]
        } else {
            &[digest]
        };
    steps.iter().map(|step| step(ledger, reader)).find(|it| !it.is_empty()).unwrap_or_default()
}

/// The tables whose rows are numbered from 0 have each number that the `ledgers` row counts.
fn row_counts(ledger: &LakeLedger, _: &Reader) -> Vec<Finding> {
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
        let finding = Table::from(table).at(ledger.sequence(), fault, what);
        let row = format!("{}={number}", table.key().concat());
        Some(finding.in_row(row).column("rows", counted, numbers.len()))
    };
    numbered.into_iter().filter_map(check).collect()
}

fn recomputed(ledger: &LakeLedger, reader: &Reader) -> Vec<Finding> {
    let read = match reader.read_rows(ledger) {
        Ok(read) => read,
        Err(finding) => return vec![*finding],
    };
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

fn digest(ledger: &LakeLedger, reader: &Reader) -> Vec<Finding> {
    let computed = ledger.digest();
    if computed == ledger.head.digest {
        return Vec::new();
    }
    let table = Table::from(LakeTable::EntryChanges);
    let mut findings = Vec::new();
    for row in &ledger.changes {
        match rederived_change(row, &reader.limits) {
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

/// Holds a sound ledger's entries in `transaction_hashes` to its transactions.
pub(crate) fn check_index(ledger: &LakeLedger, indexed: &BTreeSet<u64>) -> Vec<Finding> {
    let hashes = ledger.transactions.iter().flat_map(|tx| [Some(tx.tx_hash), tx.inner_tx_hash]);
    let due: BTreeSet<_> = hashes.flatten().map(|hash| hash.prefix()).collect();
    let finding = |prefix: &u64, fault, what| {
        let finding = Table::HASH_INDEX.at(ledger.sequence(), fault, what);
        finding.in_row(format!("hash_prefix={prefix}"))
    };
    let missing = (due.difference(indexed))
        .map(|prefix| finding(prefix, Fault::Missing, "a transaction cannot be found by its hash"));
    let phantoms = (indexed.difference(&due)).map(|prefix| {
        finding(prefix, Fault::Phantom, "no transaction of the ledger has this hash")
    });
    missing.chain(phantoms).collect()
}

/// A row that disagrees with its own header is no witness against its neighbour.
pub(crate) fn proven_link(head: &LedgerRow, limits: &Limits) -> Option<Link> {
    let header: LedgerHeader = xdr::decode(&head.header_xdr, limits).ok()?;
    let own = (Hash::of([&head.header_xdr]), header.previous_ledger_hash.0, header.ledger_seq);
    (own == (head.hash, head.previous_hash.0, head.ledger.0)).then(|| head.link())
}

/// Both ledgers are sound in themselves, so either may be the one that is not the network's.
pub(crate) fn check_link(earlier: &Link, later: &Link, store: Store) -> Option<Finding> {
    let both = LedgerRange::new(earlier.ledger, later.ledger)?;
    earlier.contradicts(later).then(|| {
        let what = format!("ledger {} does not follow ledger {}", later.ledger, earlier.ledger);
        Table { store, ..heads() }.finding(Fault::Disputed, what).in_ledgers(both).column(
            "previous_hash",
            earlier.hash.to_string(),
            later.previous_hash.to_string(),
        )
    })
}

pub(crate) fn check_anchor(link: &Link, trusted: Hash) -> Option<Finding> {
    (link.hash != trusted).then(|| {
        let what = "the ledger does not have the trusted hash";
        let finding = heads().at(link.ledger, Fault::Different, what);
        finding.column("hash", trusted.to_string(), link.hash.to_string())
    })
}

pub(crate) fn unreadable(damage: &UnreadableRow) -> Finding {
    Table::from(damage.table).at(damage.ledger, Fault::Unreadable, &damage.why)
}

pub(crate) fn leftover(rows: &Leftover) -> Finding {
    let what = "rows are stored under another digest than the ledger's";
    let finding = Table::from(rows.table).at(rows.ledger, Fault::Phantom, what);
    finding.in_row(format!("digest_prefix={}", rows.digest_prefix)).column("rows", 0, rows.rows)
}

pub(crate) fn absent(ledgers: LedgerRange) -> Finding {
    let what = "the lake was asked to hold these ledgers, and does not";
    heads().finding(Fault::Missing, what).in_ledgers(ledgers).column("rows", ledgers.len(), 0)
}

pub(crate) fn only_served(ledgers: LedgerRange) -> Finding {
    let what = "the served tier has these ledgers, and the lake neither holds nor has pruned them";
    heads().finding(Fault::Missing, what).in_ledgers(ledgers).column("rows", ledgers.len(), 0)
}

pub(crate) fn unrequested(ledgers: LedgerRange) -> Finding {
    let what = "the lake holds these ledgers, and has no record of being asked to";
    Table::REQUESTS.finding(Fault::Missing, what).in_ledgers(ledgers)
}

fn heads() -> Table {
    LakeTable::Ledgers.into()
}
