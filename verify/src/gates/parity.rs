//! `parity`: a source gets the same input, and gives the same rows, at the tip and from the lake.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerSeq,
    lake::{LakeLedger, LakeTable},
    project::{LedgerInput, Needs, Projector},
    served::{ServedRow, ServedTable},
    table::Record,
};

use crate::{
    finding::{Fault, Finding},
    rows::Table,
};

const LIVE_PATH: &str = "the live path";
/// No stored row is wrong, so no repair helps.
const MEND: &str = "none: report it, since it is a fault in ledgerproof";

/// Returns the lake path's inputs that equal the live path's, and findings for the others. Two
/// unmerged rows of one key that are not copies can cause those, so a refill may mend them.
pub(crate) fn compare_inputs(
    ledgers: &[LakeLedger],
    from_lake: Vec<LedgerInput>,
    needs: Needs,
) -> (Vec<LedgerInput>, Vec<Finding>) {
    let mut from_lake: BTreeMap<_, _> =
        from_lake.into_iter().map(|it| (it.link().ledger, it)).collect();
    let (mut equal, mut findings) = (Vec::new(), Vec::new());
    for ledger in ledgers {
        let live = LedgerInput::of(ledger, needs);
        match from_lake.remove(&ledger.sequence()) {
            Some(read) if read == live => equal.push(read),
            Some(read) => findings.extend(differences(&live, &read)),
            None => findings.push(unequal(ledger.sequence(), Fault::Missing, "no input for it")),
        }
    }
    (equal, findings)
}

fn differences(live: &LedgerInput, read: &LedgerInput) -> Vec<Finding> {
    let tables = [LakeTable::Operations, LakeTable::ContractEvents, LakeTable::EntryChanges];
    let [operations, events, changes] = tables.map(Table::from);
    let findings = [
        operations.compare_rows(live.operations(), read.operations(), LIVE_PATH),
        events.compare_rows(live.events(), read.events(), LIVE_PATH),
        changes.compare_rows(live.changes(), read.changes(), LIVE_PATH),
    ];
    let mut findings = findings.concat();
    if findings.is_empty() {
        findings.push(unequal(live.link().ledger, Fault::Different, "other transactions"));
    }
    findings
}

fn unequal(ledger: LedgerSeq, fault: Fault, what: &str) -> Finding {
    let message = format!("the ledger is sound, but the lake path gives {what}");
    Table::from(LakeTable::Transactions).at(ledger, fault, message)
}

pub(crate) fn compare_rows(live: &[ServedRow], from_lake: &[ServedRow]) -> Vec<Finding> {
    if live == from_lake {
        return Vec::new();
    }
    let compare = |&table: &ServedTable| {
        let records = |rows: &[ServedRow]| -> Vec<Record> {
            rows.iter().filter(|row| row.table() == table).map(ServedRow::record).collect()
        };
        Table::from(table).compare(&records(live), &records(from_lake), LIVE_PATH)
    };
    ServedTable::ALL.iter().flat_map(compare).map(|finding| finding.mended_by(MEND)).collect()
}

/// A source writes under its own name and to its own tables, so no row has a second writer.
pub(crate) fn check_writer(projector: &Projector, rows: &[ServedRow]) -> Option<Finding> {
    let is_foreign = |row: &&ServedRow| {
        row.origin.source != *projector.name() || !projector.tables().contains(&row.table())
    };
    let row = rows.iter().find(is_foreign)?;
    let what = format!("{} writes a row that is not its own to write", projector.name());
    Some(Table::from(row.table()).about(&row.record(), Fault::Phantom, what).mended_by(MEND))
}

/// A source that is switched on, and that no release here can run.
pub(crate) fn no_writer(source: &str) -> Finding {
    let what = "the source is enabled, and this release has no decoder for it under its settings";
    let finding = Table { name: "sources", ..Table::COVERAGE }.finding(Fault::Unknown, what);
    finding
        .of_source(source)
        .mended_by("upgrade ledgerproof, or turn the source off with `ingest --disable-source`")
}
