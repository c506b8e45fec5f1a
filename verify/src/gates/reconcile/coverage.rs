//! The `coverage` table against the log of written windows.

use std::collections::BTreeSet;

use ledgerproof_core::{
    LedgerRange, RangeSet,
    served::{Coverage, Stamp},
};
use ledgerproof_ingest::served::{Logged, ServedState, SourceState};
use ledgerproof_report::{Fault, Finding};

use crate::rows::TableRef;

pub(super) fn check(state: &ServedState, log: &Logged, range: LedgerRange) -> Vec<Finding> {
    let sources: BTreeSet<_> = state.coverage.keys().chain(log.covered.keys()).collect();
    let mut findings = Vec::new();
    for source in sources {
        let mut report = |ledgers: RangeSet, fault, what, expected: &str, found: &str| {
            findings.extend(ledgers.within(range).ranges().map(|ledgers| {
                let finding = TableRef::COVERAGE.finding(fault, what).in_ledgers(ledgers);
                finding.of_source(source).column("coverage", expected, found)
            }));
        };
        let covered = state.covered(source);
        let written = log.covered.get(source).cloned().unwrap_or_default();
        let what = "these ledgers were written, and are not covered";
        report(written.difference(&covered), Fault::Missing, what, "covered", "not covered");
        let what = "these ledgers are covered, and no write of them is logged";
        report(covered.difference(&written), Fault::Phantom, what, "not covered", "covered");

        let newest = state.sources.get(source).map(SourceState::stamp);
        let stamped = state.coverage.get(source).into_iter().flat_map(Coverage::ranges);
        for (ledgers, stamp) in
            stamped.filter(|(_, stamp)| !newest.is_some_and(|it| is_possible(*stamp, it)))
        {
            let expected =
                newest.map_or("no such source".into(), |it| format!("at most {}", shown(it)));
            let what = "no writer can have had this stamp";
            report(written.within(ledgers), Fault::Different, what, &expected, &shown(stamp));
        }
    }
    findings
}

fn is_possible(stamp: Stamp, newest: Stamp) -> bool {
    (1..=newest.version).contains(&stamp.version)
        && ((1..=newest.revision).contains(&stamp.revision) || stamp == stamp.narrowed())
}

fn shown(stamp: Stamp) -> String {
    format!("version {}, revision {}", stamp.version, stamp.revision)
}
