//! What a pass has to say at its end, other than findings about rows.

use std::collections::BTreeSet;

use ledgerproof_core::{LedgerRange, RangeSet, lake::LakeTable};

use super::{Pass, derive::Deriver, walk::Walk};
use crate::{
    Fault, Gate,
    error::Result,
    report::counted,
    rows::Table,
    tally::Seen,
    wasm::{self, Exposure, Log},
};

impl Pass {
    /// The `wasm` gate. The pass has seen who acted, and the lake knows of upgrades outside it.
    pub(super) async fn check_code(&self, walk: &mut Walk) -> Result<Vec<(String, Exposure)>> {
        let is_due =
            |it: &&Deriver| self.options.runs(Gate::Wasm) && !it.projector.audited().is_empty();
        let audited: Vec<_> = walk.derivers.iter().filter(is_due).collect();
        let active = |it: &Deriver| {
            it.activity.keys().map(|(contract, _)| *contract).collect::<BTreeSet<_>>()
        };
        let mut timelines = std::mem::take(&mut walk.timelines);
        if let Some(lake) = self.lake.clone() {
            let mut log =
                Log { lake, workers: self.workers.clone(), limits: self.reader.limits, timelines };
            let contracts: Vec<_> = audited.iter().flat_map(|deriver| active(deriver)).collect();
            log.read(&contracts, &RangeSet::new()).await?;
            timelines = log.timelines;
        }
        let (mut seen, mut exposures) = (Seen::default(), Vec::new());
        for deriver in audited {
            let activity =
                deriver.activity.iter().map(|((contract, _), ledgers)| (*contract, *ledgers));
            let spans = wasm::audit(&deriver.projector, &activity.collect::<Vec<_>>(), &timelines);
            seen.count(Gate::Wasm, active(deriver).len());
            seen.warnings.extend(spans.iter().filter_map(|it| Some((Gate::Wasm, it.warning()?))));
            exposures.push((deriver.name().to_owned(), Exposure::of(&spans)));
        }
        seen.warnings.sort_by_key(|(_, warning)| warning.fault != Fault::Unattested);
        walk.tally.add(seen);
        Ok(exposures)
    }

    /// Returns the anchors that were compared. One that was asked for must not go unused unnoticed.
    pub(super) fn account_for_anchors(&self, walk: &mut Walk) -> RangeSet {
        let (mut seen, heads) = (Seen::default(), Table::from(LakeTable::Ledgers));
        let stored = self.survey.stored_ledgers();
        let readable = if self.bucket.is_some() { &stored } else { &self.survey.lake.held };
        for unused in self.options.trusted.iter().filter(|it| !readable.contains(it.ledger)) {
            let what = "the trusted ledger is not stored, so its hash anchors nothing";
            let finding = heads.at(unused.ledger, Fault::Unknown, what);
            let finding = finding.column("hash", unused.hash.to_string(), None::<String>);
            let ingest = format!("ledgerproof ingest BUCKET --from {0} --to {0}", unused.ledger);
            seen.find(Gate::Chain, [finding.mended_by(ingest)]);
        }
        let anchors: RangeSet = self.anchors.keys().copied().collect();
        if let Some(archive) = &self.options.history_archive {
            for run in self.work.ranges().filter(|run| anchors.within(*run).is_empty()) {
                let what = format!("{archive} has no checkpoint for these ledgers");
                let warning = heads.finding(Fault::Unknown, what).in_ledgers(run);
                seen.warnings
                    .push((Gate::Chain, warning.mended_by("use another archive, or wait")));
            }
        }
        walk.tally.add(seen);
        anchors.intersection(&walk.sound)
    }

    pub(super) fn add_notes(&self, walk: &mut Walk) {
        let Walk { tally, derivers, .. } = walk;
        if self.lake.is_none() {
            tally.excuse(Gate::Chain, "there is no lake, and no bucket was given");
            tally.excuse(Gate::Census, "there is no lake to compare with the bucket");
            tally.excuse(Gate::Parity, "there is no lake, and so no second path");
        } else if self.bucket.is_none() {
            tally.excuse(Gate::Census, "no bucket was given");
        }
        tally.excuse(Gate::Recognition, "no admitted contract emitted an event");
        tally.excuse(Gate::Wasm, "no contract that needs an audit acted");
        let mut seen = Seen::default();
        for source in self.survey.served.coverage.keys() {
            let stale = self.survey.stale(source).within(self.options.range);
            seen.passed_over.push((Gate::Reconcile, "they are stale for some source", stale));
        }
        tally.add(seen);
        for deriver in derivers {
            let source = deriver.name();
            let last = deriver.checked.span().map(LedgerRange::last);
            let believed: RangeSet =
                deriver.believed.ledgers().filter(|it| Some(*it) < last).collect();
            if !believed.is_empty() {
                let note = format!("{source}: announcements in {believed:.3} are taken as stored");
                tally.note(Gate::Reconcile, note);
            }
            for (contract, stranger) in &deriver.lookalikes {
                let kinds =
                    stranger.kinds.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
                let (events, since) = (counted(stranger.events, "event"), stranger.ledger);
                let note = format!(
                    "{contract} looks like {source} and is not admitted: {events} ({kinds}) from ledger {since}"
                );
                tally.note(Gate::Recognition, note);
            }
        }
    }
}
