//! Brings the stored verdict up to date with the stores, and with a run.

use std::time::{SystemTime, UNIX_EPOCH};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use ledgerproof_ingest::{
    StoreError,
    served::{Logged, Served},
};

use super::{
    Standing, Verdict,
    standing::{Holding, note_gate},
};
use crate::{
    Gate, Options,
    deployment::Deployment,
    error::Result,
    pass::{
        Outcome, anchored,
        survey::{Survey, kept_by, unpruned},
    },
    tally::Subject,
    unchecked::Severity,
};

/// Runs that end at the same moment take turns.
const STORE_ATTEMPTS: usize = 5;
/// No ledger has this number, so it stands for the failures that have none.
const NO_LEDGER: LedgerSeq = LedgerSeq(0);

pub(crate) fn now() -> Timestamp {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_millis(since.as_millis().try_into().unwrap_or(u64::MAX))
}

/// The stored verdict, less whatever was written or made stale since, and its revision.
pub(crate) async fn load(deployment: &Deployment, survey: &Survey) -> Result<(Verdict, u64)> {
    let audit = deployment.served.audit()?;
    let (mut verdict, revision) = Verdict::as_stored(&deployment.served).await?;
    let written = audit.logged(verdict.log_position).await?;
    verdict.log_position = written.position;
    let lake = verdict.lake.take().unwrap_or_else(|| named("lake"));
    let has_lake = deployment.lake.is_some();
    verdict.lake = if has_lake {
        Some(lake)
    } else {
        // Leaving the lake out of a run must not clear its failures.
        (!lake.failed.is_empty()).then(|| Standing { failed: lake.failed, ..named("lake") })
    };
    let mut old = std::mem::take(&mut verdict.sources);
    for (name, source) in &survey.served.sources {
        let known = old.extract_if(.., |it| it.name == *name).next();
        let has_failed = known.as_ref().is_some_and(|it| !it.failed.is_empty());
        if source.enabled || has_failed || !survey.served.covered(name).is_empty() {
            verdict.sources.push(known.unwrap_or_else(|| named(name)));
        }
    }
    for (subject, standing) in verdict.subjects(has_lake) {
        standing.settle(&holding(&subject, survey, &written), &RangeSet::new(), now());
    }
    verdict.clip_anchored(survey);
    verdict.ok &= !verdict.has_failure();
    Ok((verdict, revision))
}

/// Adds a run to the stored verdict. The second value says why it could not be stored.
pub(crate) async fn record(
    deployment: &Deployment,
    survey: &Survey,
    options: &Options,
    (outcome, ok): (&Outcome, bool),
) -> Result<(Verdict, Option<String>)> {
    let audit = deployment.served.audit()?;
    let mut attempts = 1..STORE_ATTEMPTS;
    loop {
        let (mut verdict, revision) = load(deployment, survey).await?;
        let written = audit.logged(survey.log.position).await?;
        for (subject, standing) in verdict.subjects(deployment.lake.is_some()) {
            let holding = holding(&subject, survey, &written);
            take_run(standing, &subject, holding, options.range, outcome);
            take_decoding(standing, &subject, survey, outcome);
        }
        verdict.take_other_failures(survey, options.range, outcome);
        (verdict.at, verdict.ok) = (outcome.audit.at, ok && !verdict.has_failure());
        verdict.anchor(outcome);
        verdict.clip_anchored(survey);
        let json = serde_json::to_value(&verdict).unwrap_or_default();
        let problem = match audit.put_verdict(&json, revision).await {
            Ok(true) => None,
            Ok(false) if attempts.next().is_some() => continue,
            Ok(false) => Some("other runs kept replacing it".to_owned()),
            // A read-only replica can be verified all the same.
            Err(error) => Some(ledgerproof_ingest::describe(&error)),
        };
        return Ok((verdict, problem));
    }
}

fn take_run(
    standing: &mut Standing,
    subject: &Subject,
    holding: Holding,
    range: LedgerRange,
    outcome: &Outcome,
) {
    let checked = |gate| compared(outcome, gate, subject);
    let unwritten = RangeSet::from(range).difference(&holding.written);
    for (&gate, tally) in &outcome.tally.gates {
        let failed = |subject| tally.failed.get(subject).cloned().unwrap_or_default();
        let mut failures = failed(subject);
        // A finding with no ledger is held against all that its source has.
        if failures.span() == Some(LedgerRange::ALL) {
            failures = holding.written.within(range);
        }
        if *subject != Subject::Lake {
            failures.extend(failed(&Subject::EverySource).intersection(&holding.written).ranges());
        }
        note_gate(&mut standing.failed, gate.name(), &checked(gate).union(&unwritten), &failures);
    }
    if let Some((_, exposure)) = outcome.exposures.iter().find(|(name, _)| *name == standing.name) {
        let audited = checked(Gate::Wasm);
        standing.unattested = standing.unattested.difference(&audited).union(&exposure.unattested);
        standing.unknown_code = standing.unknown_code.difference(&audited).union(&exposure.unknown);
    }
    let passed = match subject {
        Subject::Source(name) => {
            // Rows that equal a derivation which skipped an event are not all there.
            let skipped = outcome.decoding.get(name).map(|it| it.unrecognised.clone());
            checked(Gate::Reconcile).difference(&skipped.unwrap_or_default())
        }
        _ => checked(Gate::Chain),
    };
    let passed = passed.difference(&holding.rewritten);
    standing.settle(&Holding { rewritten: RangeSet::new(), ..holding }, &passed, now());
}

/// What the missing annotations of an older release's ledgers would have said.
fn take_decoding(standing: &mut Standing, subject: &Subject, survey: &Survey, outcome: &Outcome) {
    let Subject::Source(name) = subject else { return };
    let derived = compared(outcome, Gate::Reconcile, subject);
    let incomplete = outcome.decoding.get(name).map(|it| it.incomplete.clone()).unwrap_or_default();
    let unannotated = survey.unannotated.get(name).cloned().unwrap_or_default();
    let decoded = standing.decoded.union(&derived).difference(&incomplete);
    standing.decoded = decoded.intersection(&unannotated);
}

fn compared(outcome: &Outcome, gate: Gate, subject: &Subject) -> RangeSet {
    outcome.tally.gates.get(&gate).map(|it| it.compared(subject)).unwrap_or_default()
}

fn holding(subject: &Subject, survey: &Survey, written: &Logged) -> Holding {
    let requested = &survey.lake_facts.requested;
    let Subject::Source(name) = subject else {
        return Holding {
            due: requested.within(survey.lake_facts.kept()),
            written: survey.lake.held.clone(),
            stale: survey.lake.stale.clone(),
            rewritten: RangeSet::new(),
        };
    };
    let kept = unpruned(&survey.served);
    let within_reach = survey.stored_ledgers().union(&kept.into());
    let is_enabled = survey.served.sources.get(name).is_some_and(|source| source.enabled);
    let due = is_enabled.then(|| survey.served_ledgers().union(&requested.within(kept)));
    Holding {
        due: due.unwrap_or_default(),
        written: survey
            .served
            .covered(name)
            .within(kept_by(&survey.served, name))
            .intersection(&within_reach),
        stale: survey.stale(name),
        rewritten: written.touched.get(name).cloned().unwrap_or_default(),
    }
}

fn named(name: &str) -> Standing {
    Standing { name: name.to_owned(), ..Standing::default() }
}

impl Verdict {
    /// With its revision, and as the last run left it.
    pub async fn as_stored(served: &Served) -> std::result::Result<(Self, u64), StoreError> {
        let (stored, revision) = served.audit()?.verdict().await?.unwrap_or_default();
        // One that cannot be read vouches for nothing, and the next run replaces it.
        Ok((serde_json::from_value(stored).unwrap_or_default(), revision))
    }

    fn subjects(&mut self, has_lake: bool) -> impl Iterator<Item = (Subject, &mut Standing)> {
        let sources = self.sources.iter_mut().map(|it| (Subject::Source(it.name.clone()), it));
        self.lake
            .iter_mut()
            .filter(move |_| has_lake)
            .map(|lake| (Subject::Lake, lake))
            .chain(sources)
    }

    /// Keeps the failures that no standing took, and what went unvouched, until a run clears them.
    fn take_other_failures(&mut self, survey: &Survey, range: LedgerRange, outcome: &Outcome) {
        let unstored = RangeSet::from(range).difference(&survey.stored_ledgers());
        let no_ledger = LedgerRange::single(NO_LEDGER);
        for (&gate, tally) in &outcome.tally.gates {
            let lake = self.lake.iter().filter(|_| outcome.audit.settings.has_lake);
            let standings = lake.chain(&self.sources).filter_map(|it| it.failed.get(gate.name()));
            let taken: RangeSet = standings.flat_map(RangeSet::ranges).collect();
            let mut failed = RangeSet::from_iter(tally.has_unplaced.then_some(no_ledger));
            for ledgers in tally.failed.values() {
                if ledgers.span() != Some(LedgerRange::ALL) {
                    failed.extend(ledgers.difference(&taken).ranges());
                } else if taken.is_empty() {
                    failed.insert(no_ledger);
                }
            }
            let mut checked = tally.compared_by_any().union(&unstored);
            checked.insert(no_ledger);
            note_gate(&mut self.failed, gate.name(), &checked, &failed);
        }

        let cleared = anchored(&outcome.sound, &outcome.anchors).union(&unstored);
        self.contradicted =
            self.contradicted.difference(&cleared).union(&outcome.tally.contradicted);

        // Only a run that judges both stores can tell that nothing is left in doubt.
        if [Gate::Chain, Gate::Reconcile].iter().all(|it| outcome.tally.gates.contains_key(it)) {
            self.unvouched = self.unvouched.difference(&outcome.work).difference(&unstored);
        }
        let unvouched = outcome.unchecked.iter();
        let unvouched = unvouched.filter(|it| it.reason.severity() == Severity::Unvouched);
        self.unvouched.extend(unvouched.flat_map(|it| it.ledgers.ranges()));
    }

    fn anchor(&mut self, outcome: &Outcome) {
        let broken = outcome.tally.failed_chain();
        let verified = self.lake.as_ref().map(Standing::verified_ledgers).unwrap_or_default();
        let sound = verified.union(&outcome.sound).difference(&broken);
        self.anchored =
            self.anchored.difference(&broken).union(&anchored(&sound, &outcome.anchors));
    }

    fn clip_anchored(&mut self, survey: &Survey) {
        let failed = self.lake.as_ref().map(Standing::failures).unwrap_or_default();
        self.anchored = self.anchored.intersection(&survey.stored_ledgers()).difference(&failed);
    }
}
