//! Compares what each gate recorded with what it was due to compare, and explains the difference.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use ledgerproof_ingest::bucket::FIRST_EXPORTED;
use ledgerproof_report::Storage;

use super::{Pass, PassContext, anchored, await_writer, unpruned};
use crate::{
    check::{Certifies, DueLedgers, Need},
    error::Result,
    observations::Subject,
    skipped::{Severity, SkipReason, Skipped},
    tally::{GateTally, RunTally},
    verdict::now,
};

/// Ledgers close about five seconds apart, so a longer silence at a period's end hides some.
const LONGEST_LEDGER_MILLIS: i64 = 30_000;

pub(super) async fn list(pass: &Pass, tally: &RunTally, sound: &RangeSet) -> Result<Vec<Skipped>> {
    let context = &pass.context;
    let lake_keeps = match &context.lake {
        Some(lake) => lake.facts().await?.kept(),
        None => LedgerRange::ALL,
    };
    let mut list = SkippedList { context, tally, lake_keeps, entries: BTreeMap::new() };
    let mut checks_sources = false;
    for (gate, check) in &pass.checks {
        let Some(totals) = tally.gates.get(gate) else { continue };
        match check.due(context) {
            DueLedgers::Lake(ledgers) => list.add_uncompared(totals, &Subject::Lake, &ledgers),
            DueLedgers::Sources => {
                checks_sources = true;
                for source in &context.survey.sources {
                    let due = source.fresh.intersection(&context.work);
                    list.add_uncompared(totals, &Subject::Source(source.name().into()), &due);
                }
            }
        }
    }
    if context.needs(Need::Index) {
        let unindexed = context.work_in_lake().difference(&context.survey.lake_facts.indexed);
        list.add(Storage::Lake, SkipReason::NotIndexed, &unindexed, None);
    }
    if context.is_as_asked {
        list.add_unread().await?;
        list.add_unanchored(sound);
        if checks_sources {
            list.add_underived().await?;
        }
    }
    Ok(list.finish())
}

struct SkippedList<'a> {
    context: &'a PassContext,
    tally: &'a RunTally,
    /// As of the end of the pass.
    lake_keeps: LedgerRange,
    /// The ledgers and the sources.
    entries: BTreeMap<(Storage, SkipReason), (RangeSet, BTreeSet<String>)>,
}

impl SkippedList<'_> {
    fn add(
        &mut self,
        store: Storage,
        reason: SkipReason,
        ledgers: &RangeSet,
        source: Option<&str>,
    ) {
        if !ledgers.is_empty() {
            let (all, sources) = self.entries.entry((store, reason)).or_default();
            all.extend(ledgers.ranges());
            sources.extend(source.map(str::to_owned));
        }
    }

    fn main_store(&self) -> Storage {
        if self.context.lake.is_some() { Storage::Lake } else { Storage::Served }
    }

    /// Each ledger gets the first reason that fits. The last fits all, and fails the run.
    fn add_uncompared(&mut self, totals: &GateTally, subject: &Subject, due: &RangeSet) {
        let lake = &self.context.survey.lake;
        let headers = &lake.headers();
        let all = RangeSet::from(LedgerRange::ALL);
        let pruned = all.difference(&self.lake_keeps.into());
        let general = [
            (SkipReason::BeingWritten, &self.tally.changing),
            (SkipReason::LakePruned, &pruned),
            (SkipReason::IndexOnly, &lake.index_only),
            (SkipReason::LakeUnsound, &lake.held),
            (SkipReason::NoWitness, &all),
        ];
        let recorded = totals.skipped.iter().map(|(reason, ledgers)| (*reason, ledgers));
        let mut left = due.difference(&totals.compared(subject));
        for (reason, ledgers) in recorded.chain(general) {
            let explained = left.intersection(ledgers);
            left = left.difference(&explained);
            if *subject == Subject::Lake {
                // A ledger that has a finding need not be listed too.
                let in_lake = explained.intersection(headers).difference(&self.tally.failed());
                self.add(Storage::Lake, reason, &in_lake, None);
                self.add(Storage::Served, reason, &explained.difference(headers), None);
            } else {
                self.add(Storage::Served, reason, &explained, None);
            }
        }
    }

    /// What the options name, and the run did not read.
    async fn add_unread(&mut self) -> Result<()> {
        let context = self.context;
        let PassContext { options, survey, .. } = context;
        let store = self.main_store();
        let stored = survey.stored_ledgers();
        let in_range = stored.within(options.range);
        self.add(store, SkipReason::CheckedEarlier, &in_range.difference(&context.work), None);

        let lacking = RangeSet::from_iter(context.named_ledgers(&in_range)).difference(&stored);
        let pruned = survey.served.covered_by_any().difference(&unpruned(&survey.served).into());
        self.add(store, SkipReason::NotKept, &lacking.intersection(&pruned), None);
        self.add(store, SkipReason::NotStored, &lacking.difference(&pruned), None);

        let Some(span) = in_range.span() else { return Ok(()) };
        let until = options.until.map(|time| time.min(now()));
        let before = span.first().previous().filter(|it| *it >= FIRST_EXPORTED);
        let ends =
            [(options.since, span.first(), before), (until, span.last(), span.last().next())];
        for (time, end, beyond) in ends {
            if let Some((time, beyond)) = time.zip(beyond.filter(|it| !stored.contains(*it)))
                && let Some(closed) = closed_at(context, end).await?
                && (closed.millis() - time.millis()).abs() > LONGEST_LEDGER_MILLIS
            {
                self.add(
                    store,
                    SkipReason::PeriodNotStored,
                    &LedgerRange::single(beyond).into(),
                    None,
                );
            }
        }
        Ok(())
    }

    /// The served ledgers that no gate is due to compare, since they have no current rows.
    async fn add_underived(&mut self) -> Result<()> {
        let context = self.context;
        let survey = &context.survey;
        let range = context.options.range;
        let written = survey.served_ledgers().within(range);
        let failed = self.tally.failed();
        let mut add = |reason, ledgers: RangeSet, source| {
            self.add(Storage::Served, reason, &ledgers.difference(&failed), source);
        };
        for (name, source) in &survey.served.sources {
            let covered = survey.served.covered(name);
            let stale = survey.stale(name);
            add(SkipReason::Stale, stale.within(range), Some(name));
            if source.enabled {
                add(SkipReason::NotDerived, written.difference(&covered), Some(name));
            }
            if survey.source(name).is_none() {
                let undecodable = written.intersection(&covered).difference(&stale);
                add(SkipReason::NoDecoder, undecodable, Some(name));
            }
        }
        let kept = RangeSet::from(unpruned(&survey.served));
        let covered = survey.served.covered_by_any().within(range);
        add(SkipReason::ServedPruned, covered.difference(&kept), None);

        let is_idle = !survey.served.sources.is_empty() && survey.served.enabled().next().is_none();
        let held = survey.lake.headers().within(range).intersection(&kept);
        let unserved = held.difference(&written).difference(&failed);
        if !is_idle && !unserved.is_empty() {
            let lost = still_unserved(context, &unserved).await?;
            add(SkipReason::BeingWritten, unserved.difference(&lost), None);
            add(SkipReason::NotServed, lost, None);
        }
        Ok(())
    }

    /// An incremental run leaves this to the verdict, which joins it to earlier runs.
    fn add_unanchored(&mut self, sound: &RangeSet) {
        let PassContext { options, work, anchors, .. } = self.context;
        if !options.has_anchors() || options.incremental {
            return;
        }
        let asked = work.within(options.range).intersection(sound);
        let anchored = anchored(sound, &anchors.confirmed(sound, self.tally));
        let reason = if asked.intersection(&anchored).is_empty() {
            SkipReason::AnchorOutOfReach
        } else {
            SkipReason::NotAnchored
        };
        self.add(self.main_store(), reason, &asked.difference(&anchored), None);
    }

    fn finish(self) -> Vec<Skipped> {
        let certifier = self.tally.certifier(Certifies::Sources);
        let compared_no_served = certifier.is_some_and(|it| it.compared_by_any().is_empty());
        let strict = self.context.options.strict;
        let entries = self.entries.into_iter().map(|((store, reason), (ledgers, sources))| {
            let fails_run = match reason.severity() {
                Severity::Unvouched | Severity::Unmet => true,
                Severity::Warning => strict || (store == Storage::Served && compared_no_served),
                Severity::Explained => false,
            };
            Skipped { store, reason, ledgers, sources, fails_run }
        });
        entries.collect()
    }
}

async fn closed_at(context: &PassContext, ledger: LedgerSeq) -> Result<Option<Timestamp>> {
    if let Some(closed_at) = context.served.closed_at(ledger).await? {
        return Ok(Some(closed_at));
    }
    Ok(context.lake_reader().ledger(ledger).await?.ok().map(|ledger| ledger.rows.head.closed_at))
}

/// Those of the lake's ledgers that no writer is about to bring to the served tier.
async fn still_unserved(context: &PassContext, ledgers: &RangeSet) -> Result<RangeSet> {
    let unserved = || async {
        Result::Ok(ledgers.difference(&context.served.state().await?.covered_by_any()))
    };
    if await_writer(context, || async { Ok(unserved().await?.is_empty()) }).await? {
        return Ok(RangeSet::new());
    }
    unserved().await
}
