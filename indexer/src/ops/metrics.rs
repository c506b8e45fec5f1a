//! Prometheus's text format.

use std::fmt::{Display, Write};

use ledgerproof_core::RangeSet;
use ledgerproof_ingest::{BucketHealth, ProgressSnapshot};
use ledgerproof_verify::Verdict;

use crate::status::{Condition, SourceStatus, Status};

/// `status` is `None` if the served tier does not answer.
pub(super) fn render(progress: &ProgressSnapshot, status: Option<&Status>) -> String {
    let mut metrics = Metrics(String::new());
    metrics.of_process(progress);
    let lake_up = !progress.lake_down && status.is_none_or(|status| status.lake_error.is_none());
    let up = [("lake", lake_up), ("served", status.is_some())].map(|(it, up)| (it, u8::from(up)));
    metrics.by("store_up", "Whether the store answers.", "store", up);
    if let Some(status) = status {
        metrics.of_tip(status);
        metrics.of_coverage(status);
        let at = status.verdict.as_ref().map_or(0, |verdict| verdict.at.millis() / 1_000);
        let at = if status.lake_error.is_none() { Some(at) } else { None };
        metrics.one("verified_timestamp_seconds", "When the last verification ended, or 0.", at);
        status.verdict.iter().for_each(|verdict| metrics.of_verdict(verdict));
    }
    metrics.0
}

struct Metrics(String);

impl Metrics {
    fn of_process(&mut self, progress: &ProgressSnapshot) {
        let written = [("lake", progress.written_to_lake), ("served", progress.written_to_served)];
        self.by("ledgers_written_total", "Ledgers that this process wrote.", "store", written);
        self.one("ledgers_refused_total", "Ledgers that failed a check.", Some(progress.refused));
        let help = "Events of admitted contracts that no source understood.";
        self.one("unrecognised_events_total", help, Some(progress.unrecognised));
    }

    fn of_tip(&mut self, status: &Status) {
        self.one("newest_ledger", "The served tier's newest ledger.", status.served.newest);
        self.one("lag_seconds", "The age of that ledger.", status.served.lag_seconds);
        let Some(bucket) = &status.bucket else { return };
        self.one("bucket_newest_ledger", "The bucket's newest ledger.", bucket.newest);
        let readable = u8::from(bucket.health == BucketHealth::Readable);
        self.one("bucket_readable", "Whether the last look at the bucket worked.", Some(readable));
        let stopped = u8::from(status.condition == Condition::BucketStopped);
        self.one("bucket_stopped", "Whether the lag is the bucket's own.", Some(stopped));
        self.one("bucket_holes", "Ledgers that it lacks below its newest.", Some(bucket.holes));
    }

    fn of_coverage(&mut self, status: &Status) {
        if let Some(lake) = &status.lake {
            let ledgers = [
                ("covered", &lake.covered),
                ("index_only", &lake.index_only),
                ("unindexed", &lake.unindexed),
                ("stale", &lake.stale),
                ("missing", &lake.missing),
            ];
            self.by(
                "lake_ledgers",
                "Ledgers by state.",
                "state",
                ledgers.map(|(it, set)| (it, set.len())),
            );
            let broken = lake.broken_links.len() + lake.broken_parts.len();
            self.one("lake_breakages", "Broken links and broken parts.", Some(broken));
            let newest = lake
                .covered
                .union(&lake.index_only)
                .span()
                .map(ledgerproof_core::LedgerRange::last);
            self.one("lake_newest_ledger", "The lake's newest ledger.", newest);
        }
        let count = |of: fn(&SourceStatus) -> &RangeSet| {
            let enabled = status.served.sources.iter().filter(|source| source.enabled);
            enabled.map(move |source| (source.name.as_str(), of(source).len()))
        };
        self.by("covered_ledgers", "Ledgers with fresh rows.", "source", count(|it| &it.covered));
        self.by("stale_ledgers", "Ledgers to derive again.", "source", count(|it| &it.stale));
        self.by("missing_ledgers", "Ledgers that are due.", "source", count(|it| &it.missing));
    }

    fn of_verdict(&mut self, verdict: &Verdict) {
        self.one(
            "verification_ok",
            "Whether it passed, and no earlier failure stands.",
            Some(u8::from(verdict.ok)),
        );
        let failed = verdict.standings().map(|it| (it.name.as_str(), it.failures().len()));
        self.by("failed_ledgers", "Ledgers that a gate has failed.", "source", failed);
        let through =
            verdict.standings().filter_map(|it| Some((it.name.as_str(), it.complete_through?)));
        self.by(
            "complete_through_ledger",
            "Where verified coverage first stops.",
            "source",
            through,
        );
    }

    fn one(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.header(name, help);
            _ = writeln!(self.0, "ledgerproof_{name} {value}");
        }
    }

    fn by<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (&'a str, impl Display)>,
    ) {
        self.header(name, help);
        for (key, value) in values {
            let key = key.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            _ = writeln!(self.0, "ledgerproof_{name}{{{label}=\"{key}\"}} {value}");
        }
    }

    fn header(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(self.0, "# HELP ledgerproof_{name} {help}\n# TYPE ledgerproof_{name} {kind}");
    }
}
