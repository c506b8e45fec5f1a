//! `timestamps`: no identity has two times, and each time obeys its source's rule.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerSeq, RangeSet, Timestamp,
    project::TimeRule,
    served::ServedTable,
    table::{Json, Record},
};
use ledgerproof_report::{Fault, Finding};

use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need},
    observations::Observations,
    pass::{PassContext, ServedWindow},
    remedy::{Remedy, ServedPart},
    rows::TableRef,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "timestamps",
    claim: "Each row has one time, which obeys its source's rule.",
    unit: "rows",
    needs: &[Need::ServedRows],
    blames: Blames::SourceRows,
    certifies: None,
    guides_repair: true,
    start: |_| Box::new(Timestamps),
};

struct Timestamps;

impl Check for Timestamps {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Sources
    }

    fn check_served(&self, context: &PassContext, window: &ServedWindow, seen: &mut Observations) {
        let closed = close_times(window);
        for (table, rows) in &window.stored.rows {
            for (name, mut rows) in window.by_source(rows) {
                let Some(source) = context.survey.source(name) else { continue };
                rows.retain(|row| row.ledger().is_some_and(|it| source.fresh.contains(it)));
                seen.count(rows.len());
                let findings = check(*table, &rows, &closed, source.projector.time_rule());
                seen.fail(&Remedy::Rederive(ServedPart::Rows(*table)), findings);
            }
            seen.compared_tables([*table]);
        }
        let sound: RangeSet = window.expected.links.keys().copied().collect();
        for source in &context.survey.sources {
            seen.compared_source(source.name(), source.fresh.intersection(&sound));
        }
    }
}

/// By the header where there is one, and else by the served tier's own `ledgers`.
fn close_times(window: &ServedWindow) -> BTreeMap<LedgerSeq, Timestamp> {
    let stored = window.stored.links.iter();
    let stored = stored.filter_map(|(ledger, link)| Some((*ledger, time(link, "closed_at")?)));
    let incomparable = window.incomparable();
    let proven = window.expected.links.values().filter(|link| !incomparable.contains(link.ledger));
    stored.chain(proven.map(|link| (link.ledger, link.closed_at))).collect()
}

/// Checks one source's stored rows of one table, given when each ledger closed.
fn check(
    table: ServedTable,
    rows: &[&Record],
    closed: &BTreeMap<LedgerSeq, Timestamp>,
    rule: Option<TimeRule>,
) -> Vec<Finding> {
    let mut first_times = BTreeMap::new();
    let mut findings = Vec::new();
    for row in rows {
        let mut report = |what: &str, column, expected: Json| {
            let finding = TableRef::from(table).about(row, Fault::Different, what);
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

fn time(row: &Record, column: &str) -> Option<Timestamp> {
    row.text(column)?.parse().ok()
}
