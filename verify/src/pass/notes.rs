//! What a pass has to say at its end, other than findings about rows.

use std::collections::BTreeSet;

use ledgerproof_core::{LedgerRange, RangeSet};

use super::{Pass, derive::Deriver, walk::Walk};
use crate::{
    Fault, Gate,
    error::Result,
    report::counted,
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
