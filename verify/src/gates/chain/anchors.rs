//! Ledgers have their trusted hashes, and every hash that was given is used.

use std::collections::BTreeSet;

use ledgerproof_core::{LedgerRange, lake::LedgerRow};
use ledgerproof_report::{Fault, Storage};

use super::heads;
use crate::{
    observations::Observations,
    pass::{PassContext, PassEnd},
    remedy::Remedy,
    rows::TableRef,
};

/// Returns whether the ledger has every hash that this run or an earlier one was told to trust.
pub(super) fn check(
    context: &PassContext,
    head: &LedgerRow,
    store: Storage,
    seen: &mut Observations,
) -> bool {
    let given = context.anchors.given_for(head.ledger);
    if given.iter().any(|hash| *hash != head.hash) {
        seen.contradicted.insert(LedgerRange::single(head.ledger));
    }
    let trusted = given.iter().chain(context.anchors.stored_for(head.ledger));
    let others: BTreeSet<_> = trusted.filter(|hash| **hash != head.hash).collect();
    let findings = others.iter().map(|trusted| {
        TableRef { store, ..heads() }
            .at(head.ledger, Fault::Different, "the ledger does not have the trusted hash")
            .column("hash", trusted.to_string(), head.hash.to_string())
    });
    seen.fail(&Remedy::unless_in_bucket(store, Remedy::RefillLake), findings);
    others.is_empty()
}

/// An anchor that was asked for and not used fails the gate, and counts against no ledger.
pub(super) fn report_unused(context: &PassContext, end: &mut PassEnd) {
    let PassContext { options, anchors, .. } = context;
    let used = anchors.confirmed(end.sound, end.tally()).union(&end.tally().broken_ledgers());
    for trusted in options.trusted.iter().filter(|it| !used.contains(it.ledger)) {
        let what = "the trusted ledger is in neither the lake nor both the served tier and the \
                    bucket, so its hash anchors nothing";
        let finding = heads().at(trusted.ledger, Fault::Unknown, what);
        let finding = finding.column("hash", trusted.hash.to_string(), None::<String>);
        end.fail_run(finding, "trust a ledger that is stored, or ingest this one");
    }
    let Some(archive) = &options.history_archive else { return };
    let reached = anchors.archived.intersection(&used);
    let asked = context.work.within(options.range);
    let mut seen = Observations::default();
    for run in asked.ranges().filter(|run| reached.within(*run).is_empty()) {
        let unsigned = anchors.published.unsigned.iter().find(|(it, _)| it.contains(run.first()));
        let what = match unsigned {
            Some((_, why)) => format!("the votes in {archive} do not anchor these ledgers: {why}"),
            None => format!("no checkpoint of {archive} anchors these ledgers"),
        };
        let finding = heads().finding(Fault::Unknown, what).in_ledgers(run);
        let advice = match (archive.tip(), unsigned) {
            (Some(tip), _) if tip < run.first() || (tip == run.first() && unsigned.is_some()) => {
                format!("wait: the archive has only reached {tip}")
            }
            (_, Some(_)) => {
                "add another --history-archive, or give the --validators of that time".to_owned()
            }
            (Some(_), None) => "use another archive".to_owned(),
            (None, None) => "use another archive, or wait".to_owned(),
        };
        // The newest few ledgers are often all that is due there, and never published yet.
        if options.incremental && !reached.is_empty() {
            seen.warnings.push(finding.mended_by(advice));
        } else {
            end.fail_run(finding, advice);
        }
    }
    let unvoted = reached.intersection(&anchors.unvoted);
    for run in unvoted.ranges() {
        let what =
            format!("these ledgers agree with {archive}, but it has no votes to anchor them");
        let finding = heads().finding(Fault::Unknown, what).in_ledgers(run);
        seen.warnings.push(finding.mended_by("add a --history-archive that keeps votes"));
    }
    end.add(seen);
}
