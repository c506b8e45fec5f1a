//! The trusted hashes of a pass: which there are, and whether each was used.

use ledgerproof_core::{LedgerRange, RangeSet, lake::LakeTable};

use super::{Pass, walk::Walk};
use crate::{Fault, Gate, error::Result, rows::Table, tally::Seen};

/// A hash vouches for the ledgers before it, as far back as each is sound and links on.
pub(crate) fn anchored(sound: &RangeSet, anchors: &RangeSet) -> RangeSet {
    let up_to_newest =
        |run: LedgerRange| LedgerRange::new(run.first(), anchors.within(run).span()?.last());
    sound.ranges().filter_map(up_to_newest).collect()
}

impl Pass {
    /// A trusted ledger is checked even if it lies outside the range, and so are the ledgers that
    /// link the range to it.
    pub(super) async fn gather_anchors(&mut self) -> Result<()> {
        let mut anchors = self.options.trusted.clone();
        if let Some(archive) = &self.options.history_archive {
            for run in self.work.ranges() {
                let published = archive.anchors(run).await?;
                self.archived.extend(published.iter().map(|it| LedgerRange::single(it.ledger)));
                anchors.extend(published);
            }
        }
        let stored = self.survey.stored_ledgers();
        let trusted: RangeSet = anchors.iter().map(|anchor| anchor.ledger).collect();
        let last = self.work.span().map(LedgerRange::last).filter(|_| self.is_as_asked);
        if let Some(onward) = last.filter(|_| !self.options.incremental) {
            let onward = stored.within(LedgerRange::starting_at(onward)).ranges().next();
            self.work.extend(anchored(&RangeSet::from_iter(onward), &trusted).ranges());
        }
        self.work = self.work.union(&trusted.intersection(&stored));
        for anchor in anchors {
            self.anchors.entry(anchor.ledger).or_default().push(anchor.hash);
        }
        Ok(())
    }

    /// The ledgers that were held to a trusted hash, and have it.
    pub(super) fn used_anchors(&self, walk: &Walk) -> RangeSet {
        let anchors: RangeSet = self.anchors.keys().copied().collect();
        anchors.intersection(&walk.sound).difference(&walk.tally.failed_chain())
    }

    /// An anchor that was asked for and not used fails `chain`, and counts against no ledger.
    pub(super) fn report_unused_anchors(&self, walk: &mut Walk) {
        let (mut seen, heads) = (Seen::default(), Table::from(LakeTable::Ledgers));
        let accounted = self.used_anchors(walk).union(&walk.tally.failed_chain());
        let mut unused = Vec::new();
        for trusted in self.options.trusted.iter().filter(|it| !accounted.contains(it.ledger)) {
            let what = "the trusted ledger is in neither the lake nor both the served tier and the \
                        bucket, so its hash anchors nothing";
            let finding = heads.at(trusted.ledger, Fault::Unknown, what);
            let finding = finding.column("hash", trusted.hash.to_string(), None::<String>);
            unused.push(finding.mended_by("trust a ledger that is stored, or ingest this one"));
        }
        if let Some(archive) = &self.options.history_archive {
            let reached = self.archived.intersection(&accounted);
            let asked = self.work.within(self.options.range);
            for run in asked.ranges().filter(|run| reached.within(*run).is_empty()) {
                let what = format!("no checkpoint of {archive} anchors these ledgers");
                let finding = heads.finding(Fault::Unknown, what).in_ledgers(run);
                let finding = finding.mended_by("use another archive, or wait");
                // The newest few ledgers are often all that is due there, and never published yet.
                if self.options.incremental && !reached.is_empty() {
                    seen.warnings.push((Gate::Chain, finding));
                } else {
                    unused.push(finding);
                }
            }
        }
        walk.tally.add(seen);
        walk.tally.fail_run(Gate::Chain, unused);
    }
}
