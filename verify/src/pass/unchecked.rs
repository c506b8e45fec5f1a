//! Holds each gate's record to what it was due to compare, and explains the difference.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use ledgerproof_ingest::bucket::FIRST_EXPORTED;
use ledgerproof_ingest::reader::{LedgerReader, UncheckedReader};

use super::{Pass, survey::unpruned, walk::Walk};
use crate::{
    Gate, Store, Unchecked,
    error::Result,
    tally::{GateTally, Subject, Tally},
    unchecked::{Severity, SkipReason},
    verdict::now,
};

/// Ledgers close about five seconds apart, so a longer silence at a period's end hides some.
const LONGEST_LEDGER_MILLIS: i64 = 30_000;

/// The gates that compare a source's rows or events.
const OF_SOURCES: [Gate; 4] = [Gate::Timestamps, Gate::Recognition, Gate::Wasm, Gate::Reconcile];

#[derive(Default)]
struct Skipped(BTreeMap<(Store, SkipReason), (RangeSet, BTreeSet<String>)>);

impl Skipped {
    fn add(&mut self, store: Store, reason: SkipReason, ledgers: &RangeSet, source: Option<&str>) {
        if !ledgers.is_empty() {
            let (all, sources) = self.0.entry((store, reason)).or_default();
            all.extend(ledgers.ranges());
            sources.extend(source.map(str::to_owned));
        }
    }
}

impl Pass {
    pub(super) async fn unchecked(&self, walk: &Walk) -> Result<Vec<Unchecked>> {
        let (mut skipped, tally) = (Skipped::default(), &walk.tally);
        let lake_keeps = match &self.lake {
            Some(lake) => lake.facts().await?.kept(),
            None => LedgerRange::ALL,
        };
        for (&gate, record) in &tally.gates {
            for (subject, due) in self.due(gate) {
                let left = due.difference(&record.compared(&subject));
                self.explain(&mut skipped, (tally, record), &subject, left, lake_keeps);
            }
        }
        if self.is_as_asked {
            self.not_stored(&mut skipped).await?;
            self.not_anchored(&mut skipped, walk);
            if OF_SOURCES.into_iter().any(|gate| self.options.runs(gate)) {
                self.not_derived(&mut skipped, tally).await?;
            }
        }

        let reconciled = tally.gates.get(&Gate::Reconcile).map(GateTally::compared_by_any);
        let is_served_unseen = reconciled.is_some_and(|ledgers| ledgers.is_empty());
        let bucket = self.bucket.as_ref().map(UncheckedReader::name);
        let entries = skipped.0.into_iter().map(|(key @ (store, reason), place)| {
            let mut entry = Unchecked::new(key, place, bucket);
            entry.fails_run |= reason.severity() == Severity::Warning
                && (self.options.strict || (store == Store::Served && is_served_unseen));
            entry
        });
        Ok(entries.collect())
    }

    /// What a gate should have compared.
    fn due(&self, gate: Gate) -> Vec<(Subject, RangeSet)> {
        let held = self.work.intersection(&self.survey.lake.held);
        match gate {
            Gate::Chain => vec![(Subject::Lake, self.work.clone())],
            Gate::Census if self.bucket.is_some() => vec![(Subject::Lake, held)],
            Gate::Parity if self.has_two_paths() => vec![(Subject::Lake, held)],
            Gate::Census | Gate::Parity => Vec::new(),
            _ => (self.survey.sources.iter())
                .map(|it| (Subject::Source(it.name().into()), it.fresh.intersection(&self.work)))
                .collect(),
        }
    }

    /// Whatever nothing explains counts as having no witness, which fails the run.
    fn explain(
        &self,
        skipped: &mut Skipped,
        (tally, record): (&Tally, &GateTally),
        subject: &Subject,
        mut left: RangeSet,
        lake_keeps: LedgerRange,
    ) {
        let held = &self.survey.lake.held;
        let mut take = |reason, ledgers: &RangeSet| {
            let taken = left.intersection(ledgers);
            left = left.difference(&taken);
            let in_lake = taken.intersection(held);
            if *subject == Subject::Lake {
                // A finding says more of these.
                skipped.add(Store::Lake, reason, &in_lake.difference(&tally.failed()), None);
            } else {
                skipped.add(Store::Served, reason, &in_lake, None);
            }
            skipped.add(Store::Served, reason, &taken.difference(held), None);
        };
        for (&reason, ledgers) in &record.skipped {
            take(reason, ledgers);
        }
        let all = RangeSet::from(LedgerRange::ALL);
        take(SkipReason::BeingWritten, &tally.changing);
        take(SkipReason::LakePruned, &all.difference(&lake_keeps.into()));
        take(SkipReason::LakeUnsound, held);
        take(SkipReason::NoWitness, &all);
    }

    /// What the options name, and the run did not read.
    async fn not_stored(&self, skipped: &mut Skipped) -> Result<()> {
        let (range, stored) = (self.options.range, self.survey.stored_ledgers());
        let in_range = stored.within(range);
        let store = if self.lake.is_some() { Store::Lake } else { Store::Served };
        skipped.add(store, SkipReason::CheckedEarlier, &in_range.difference(&self.work), None);

        let lacking = RangeSet::from_iter(self.named_ledgers(&in_range)).difference(&stored);
        let pruned = self.survey.served.covered_by_any().difference(&self.kept_served());
        skipped.add(store, SkipReason::NotKept, &lacking.intersection(&pruned), None);
        skipped.add(store, SkipReason::NotStored, &lacking.difference(&pruned), None);

        let Some(span) = in_range.span() else { return Ok(()) };
        let until = self.options.until.map(|time| time.min(now()));
        let before = span.first().previous().filter(|it| *it >= FIRST_EXPORTED);
        let ends =
            [(self.options.since, span.first(), before), (until, span.last(), span.last().next())];
        for (time, end, beyond) in ends {
            if let Some((time, beyond)) = time.zip(beyond.filter(|it| !stored.contains(*it)))
                && let Some(closed) = self.closed_at(end).await?
                && (closed.millis() - time.millis()).abs() > LONGEST_LEDGER_MILLIS
            {
                let beyond = LedgerRange::single(beyond).into();
                skipped.add(store, SkipReason::PeriodNotStored, &beyond, None);
            }
        }
        Ok(())
    }

    /// Every ledger of the options' range. An end that is open, or a time, is the stores' own.
    pub(super) fn named_ledgers(&self, stored: &RangeSet) -> Option<LedgerRange> {
        let (range, span) = (self.options.range, stored.span());
        let first = Some(range.first()).filter(|it| *it != LedgerRange::ALL.first());
        let last = Some(range.last()).filter(|it| *it != LedgerRange::ALL.last());
        let is_bounded = first.or(last).is_some() || self.options.until.is_some();
        let last = last.filter(|_| self.options.until.is_none());
        let first = first.or(span.map(LedgerRange::first)).or(last)?.max(FIRST_EXPORTED);
        let last = last.or(span.map(LedgerRange::last)).unwrap_or(first);
        LedgerRange::new(first, last).filter(|_| is_bounded)
    }

    async fn closed_at(&self, ledger: LedgerSeq) -> Result<Option<Timestamp>> {
        if let Some(closed_at) = self.served.closed_at(ledger).await? {
            return Ok(Some(closed_at));
        }
        let reader = LedgerReader::new(self.lake.clone(), self.workers.clone()).accepting_stale();
        Ok(reader.ledger(ledger).await?.ok().map(|ledger| ledger.rows.head.closed_at))
    }

    fn kept_served(&self) -> RangeSet {
        unpruned(&self.survey.served).into()
    }

    /// The served ledgers that no gate is due to compare, since they have no current rows.
    async fn not_derived(&self, skipped: &mut Skipped, tally: &Tally) -> Result<()> {
        let (survey, range) = (&self.survey, self.options.range);
        let written = survey.served_ledgers().within(range);
        let mut add = |reason, ledgers: RangeSet, source| {
            skipped.add(Store::Served, reason, &ledgers.difference(&tally.failed()), source);
        };
        for (name, source) in &survey.served.sources {
            let (covered, stale) = (survey.served.covered(name), survey.stale(name));
            add(SkipReason::Stale, stale.within(range), Some(name));
            if source.enabled {
                add(SkipReason::NotDerived, written.difference(&covered), Some(name));
            }
            if survey.sources.iter().all(|it| it.name() != name) {
                let undecodable = written.intersection(&covered).difference(&stale);
                add(SkipReason::NoDecoder, undecodable, Some(name));
            }
        }
        let covered = survey.served.covered_by_any().within(range);
        add(SkipReason::ServedPruned, covered.difference(&self.kept_served()), None);

        let is_idle = !survey.served.sources.is_empty() && survey.served.enabled().next().is_none();
        let held = survey.lake.held.within(range).intersection(&self.kept_served());
        let unserved = held.difference(&written).difference(&tally.failed());
        if !is_idle && !unserved.is_empty() {
            let lost = self.still_unserved(&unserved).await?;
            add(SkipReason::BeingWritten, unserved.difference(&lost), None);
            add(SkipReason::NotServed, lost, None);
        }
        Ok(())
    }

    /// An incremental run leaves this to the verdict, which joins it to earlier runs.
    fn not_anchored(&self, skipped: &mut Skipped, walk: &Walk) {
        if !self.options.anchors() || self.options.incremental {
            return;
        }
        let asked = self.work.within(self.options.range).intersection(&walk.sound);
        let anchored = super::anchors::anchored(&walk.sound, &self.used_anchors(walk));
        let reason = if asked.intersection(&anchored).is_empty() {
            SkipReason::AnchorOutOfReach
        } else {
            SkipReason::NotAnchored
        };
        let store = if self.lake.is_some() { Store::Lake } else { Store::Served };
        skipped.add(store, reason, &asked.difference(&anchored), None);
    }
}
