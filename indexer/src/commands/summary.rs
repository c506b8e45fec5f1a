//! The closing summary of a command that writes ledgers.

use anyhow::Result;
use ledgerproof_ingest::FillReport;

use crate::{
    exit::Exit,
    output::{self, Format, counted},
};

/// Logs what a run could not do, prints what it did, and gives the exit status.
pub(super) fn print_summary(report: &FillReport, format: Format) -> Result<Exit> {
    report.problems.iter().for_each(|problem| tracing::error!("{problem}"));
    if !report.refused.is_empty() {
        tracing::error!("refused, with no row stored: {:.50}", report.refused);
    }
    let damaged = report.damaged.union(&report.bypassed);
    if !damaged.is_empty() {
        tracing::error!("the lake is damaged at {damaged:.50}: run `ledgerproof repair BUCKET`");
    }
    report.describe_withheld().for_each(|problem| tracing::error!("{problem}"));
    if !report.left_stale.is_empty() {
        let ledgers = &report.left_stale;
        tracing::error!(
            "ledgers {ledgers:.50} are not in the lake, or only in its index: deriving them needs a \
             bucket that has them"
        );
    }
    for (source, why) in &report.failed_sources {
        tracing::error!("source {source} is stalled: {why}");
    }
    if report.unrecognised > 0 {
        let events = counted(report.unrecognised, "event");
        tracing::warn!(
            "no source understood {events}: see `ledgerproof verify --gate recognition`"
        );
    }
    if report.stopped_early {
        tracing::info!("stopped early; the same command does what is left");
    }
    let did = [("ingested", &report.ingested), ("derived from the lake", &report.rederived)];
    let did = did.into_iter().filter(|(_, ledgers)| !ledgers.is_empty());
    let did: Vec<_> =
        did.map(|(verb, it)| format!("{} {verb}: {it:.3}", counted(it.len(), "ledger"))).collect();
    match format {
        Format::Json => output::print_json(report)?,
        Format::Text if did.is_empty() => output::print("nothing was written")?,
        Format::Text => output::print(did.join("\n"))?,
    }
    Ok(Exit::unless_failed(report.is_clean()))
}
