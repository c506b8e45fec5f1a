//! Adds one run's outcome to a verdict.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use super::{
    Standing, Verdict, now,
    standing::{StoreContents, update_failures},
};
use crate::{
    check::Certifies,
    observations::Subject,
    pass::{PassOutcome, Survey, anchored},
    skipped::Severity,
};

/// No ledger has this number, so it stands for the failures that have none.
const NO_LEDGER: LedgerSeq = LedgerSeq(0);

pub(super) fn add_run(
    standing: &mut Standing,
    subject: &Subject,
    contents: StoreContents,
    range: LedgerRange,
    outcome: &PassOutcome,
) {
    let unwritten = RangeSet::from(range).difference(&contents.written);
    for (&gate, tally) in &outcome.tally.gates {
        let failed = |subject| tally.failed.get(subject).cloned().unwrap_or_default();
        let mut failures = failed(subject);
        // A finding with no ledger is held against all that its source has.
        if failures.span() == Some(LedgerRange::ALL) {
            failures = contents.written.within(range);
        }
        if *subject != Subject::Lake {
            failures.extend(failed(&Subject::EverySource).intersection(&contents.written).ranges());
        }
        let compared = tally.compared(subject);
        update_failures(&mut standing.failed, gate.name(), &compared.union(&unwritten), &failures);
        if let Some(exposure) = tally.exposures.get(&standing.name) {
            standing.unattested =
                standing.unattested.difference(&compared).union(&exposure.unattested);
            standing.unknown_code =
                standing.unknown_code.difference(&compared).union(&exposure.unknown);
        }
    }
    let mut passed = outcome.tally.certified(subject);
    if let Subject::Source(name) = subject
        && let Some(decoding) = outcome.decoding.get(name)
    {
        // Rows that equal a derivation which skipped an event are not all there.
        passed = passed.difference(&decoding.unrecognised);
    }
    let passed = passed.difference(&contents.rewritten);
    standing.recompute(&StoreContents { rewritten: RangeSet::new(), ..contents }, &passed, now());
}

/// What the missing annotations of an older release's ledgers would have said.
pub(super) fn add_decoding(
    standing: &mut Standing,
    subject: &Subject,
    survey: &Survey,
    outcome: &PassOutcome,
) {
    let Subject::Source(name) = subject else { return };
    let derived = outcome.tally.certified(subject);
    let incomplete = outcome.decoding.get(name).map(|it| it.incomplete.clone()).unwrap_or_default();
    let unannotated = survey.unannotated.get(name).cloned().unwrap_or_default();
    let decoded = standing.decoded.union(&derived).difference(&incomplete);
    standing.decoded = decoded.intersection(&unannotated);
}

impl Verdict {
    /// Keeps the failures that no standing took, and what went unvouched, until a run clears them.
    pub(super) fn add_other_failures(
        &mut self,
        survey: &Survey,
        range: LedgerRange,
        outcome: &PassOutcome,
    ) {
        let unstored = RangeSet::from(range).difference(&survey.stored_ledgers());
        let no_ledger = LedgerRange::single(NO_LEDGER);
        for (&gate, tally) in &outcome.tally.gates {
            let lake = if outcome.audit.settings.has_lake { self.lake.as_ref() } else { None };
            let standings =
                lake.into_iter().chain(&self.sources).filter_map(|it| it.failed.get(gate.name()));
            let taken: RangeSet = standings.flat_map(RangeSet::ranges).collect();
            let mut failed = RangeSet::new();
            if tally.has_unplaced {
                failed.insert(no_ledger);
            }
            for ledgers in tally.failed.values() {
                if ledgers.span() != Some(LedgerRange::ALL) {
                    failed.extend(ledgers.difference(&taken).ranges());
                } else if taken.is_empty() {
                    failed.insert(no_ledger);
                }
            }
            let mut checked = tally.compared_by_any().union(&unstored);
            checked.insert(no_ledger);
            update_failures(&mut self.failed, gate.name(), &checked, &failed);
        }

        let cleared = anchored(&outcome.sound, &outcome.confirmed_anchors).union(&unstored);
        self.contradicted =
            self.contradicted.difference(&cleared).union(&outcome.tally.contradicted);

        // Only a run that judges both stores can tell that nothing is left in doubt.
        if [Certifies::Lake, Certifies::Sources]
            .iter()
            .all(|it| outcome.tally.certifier(*it).is_some())
        {
            self.unvouched = self.unvouched.difference(&outcome.work).difference(&unstored);
        }
        let unvouched = outcome.skipped.iter();
        let unvouched = unvouched.filter(|it| it.reason.severity() == Severity::Unvouched);
        self.unvouched.extend(unvouched.flat_map(|it| it.ledgers.ranges()));
    }

    pub(super) fn anchor(&mut self, outcome: &PassOutcome) {
        let broken = outcome.tally.broken_ledgers();
        let verified = self.lake.as_ref().map(Standing::verified_ledgers).unwrap_or_default();
        let sound = verified.union(&outcome.sound).difference(&broken);
        self.anchored =
            self.anchored.difference(&broken).union(&anchored(&sound, &outcome.confirmed_anchors));
    }
}
