//! `timestamps`: no identity has two times, and each time obeys its source's rule.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerSeq, Timestamp,
    project::TimeRule,
    served::ServedTable,
    table::{Json, Record},
};

use crate::{
    finding::{Fault, Finding},
    rows::Table,
};

/// Checks one source's stored rows of one table, given when each ledger closed.
pub(crate) fn check(
    table: ServedTable,
    rows: &[&Record],
    closed: &BTreeMap<LedgerSeq, Timestamp>,
    rule: Option<TimeRule>,
) -> Vec<Finding> {
    let mut first_times = BTreeMap::new();
    let mut findings = Vec::new();
    for row in rows {
        let mut report = |what: &str, column, expected: Json| {
            let finding = Table::from(table).about(row, Fault::Different, what);
            findings.push(finding.column(column, expected, row.get(column).clone()));
        };
        let first = *first_times.entry(row.text("id")).or_insert(row.get("closed_at"));
        let close = row.ledger().and_then(|ledger| closed.get(&ledger)).copied();
        if let Some(close) = close.filter(|close| time(row, "closed_at") != Some(*close)) {
            report("the row's time is not its ledger's", "closed_at", close.to_string().into());
        } else if first != row.get("closed_at") {
            report("the same id is stored with another time", "closed_at", first.clone());
        }
        if let Some((rule, close)) = rule.zip(close)
            && !row.get("published_at").is_null()
            && !time(row, "published_at").is_some_and(|published| rule.allows(published, close))
        {
            report("the time breaks its source's rule", "published_at", rule.to_string().into());
        }
    }
    findings
}

pub(crate) fn time(row: &Record, column: &str) -> Option<Timestamp> {
    row.text(column)?.parse().ok()
}
