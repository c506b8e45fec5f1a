//! Brings the stored verdict up to date with the stores, and with a run.

use std::time::{SystemTime, UNIX_EPOCH};

use ledgerproof_core::{LedgerRange, RangeSet, Timestamp};
use ledgerproof_ingest::served::Logged;

use super::{Standing, Verdict, standing::Holding};
use crate::{
    Gate, Options,
    deployment::Deployment,
    error::Result,
    pass::{
        Outcome,
        survey::{Survey, unpruned},
    },
    tally::Subject,
};

/// Runs that end at the same moment take turns.
const STORE_ATTEMPTS: usize = 5;

pub(crate) fn now() -> Timestamp {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_millis(since.as_millis().try_into().unwrap_or(u64::MAX))
}

/// The stored verdict, less whatever was written or made stale since, and its revision.
pub(crate) async fn load(deployment: &Deployment, survey: &Survey) -> Result<(Verdict, u64)> {
    let audit = deployment.served.audit()?;
    let (stored, revision) = audit.verdict().await?.unwrap_or_default();
    // One that cannot be read vouches for nothing, and the next run replaces it.
    let mut verdict: Verdict = serde_json::from_value(stored).unwrap_or_default();
    let written = audit.logged(verdict.log_position).await?;
    verdict.log_position = written.position;
    verdict.lake =
        deployment.lake.as_ref().map(|_| verdict.lake.take().unwrap_or_else(|| named("lake")));
    let mut old = std::mem::take(&mut verdict.sources);
    for (name, source) in &survey.served.sources {
        if source.enabled || !survey.served.covered(name).is_empty() {
            let known = old.extract_if(.., |it| it.name == *name).next();
            verdict.sources.push(known.unwrap_or_else(|| named(name)));
        }
    }
    for (subject, standing) in verdict.subjects() {
        standing.settle(&holding(&subject, survey, &written), &RangeSet::new(), now());
    }
    verdict.clip_anchored(survey);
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
        (verdict.at, verdict.ok) = (now(), ok);
        for (subject, standing) in verdict.subjects() {
            let holding = holding(&subject, survey, &written);
            take_run(standing, &subject, holding, options.range, outcome);
        }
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
    let checked = |gate| {
        let tally = outcome.tally.gates.get(&gate);
        tally.and_then(|it| it.checked.get(subject)).cloned().unwrap_or_default()
    };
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
        standing.note_gate(gate.name(), &checked(gate).union(&unwritten), &failures);
    }
    if let Some((_, exposure)) = outcome.exposures.iter().find(|(name, _)| *name == standing.name) {
        let audited = checked(Gate::Wasm);
        standing.unattested = standing.unattested.difference(&audited).union(&exposure.unattested);
        standing.unknown_code = standing.unknown_code.difference(&audited).union(&exposure.unknown);
    }
    let passed = checked(if *subject == Subject::Lake { Gate::Chain } else { Gate::Reconcile });
    let passed = passed.difference(&holding.rewritten);
    standing.settle(&Holding { rewritten: RangeSet::new(), ..holding }, &passed, now());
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
    let is_enabled = survey.served.sources.get(name).is_some_and(|source| source.enabled);
    let due = is_enabled.then(|| survey.served_ledgers().union(&requested.within(kept)));
    Holding {
        due: due.unwrap_or_default(),
        written: survey.served.covered(name).within(kept),
        stale: survey.stale(name),
        rewritten: written.touched.get(name).cloned().unwrap_or_default(),
    }
}

fn named(name: &str) -> Standing {
    Standing { name: name.to_owned(), ..Standing::default() }
}

impl Verdict {
    fn subjects(&mut self) -> impl Iterator<Item = (Subject, &mut Standing)> {
        let sources = self.sources.iter_mut().map(|it| (Subject::Source(it.name.clone()), it));
        self.lake.iter_mut().map(|lake| (Subject::Lake, lake)).chain(sources)
    }

    /// A hash vouches for the ledgers before it, as far back as each is sound and links on.
    fn anchor(&mut self, outcome: &Outcome) {
        let chain = outcome.tally.gates.get(&Gate::Chain);
        let broken =
            chain.and_then(|it| it.failed.get(&Subject::Lake)).cloned().unwrap_or_default();
        let verified = self.lake.as_ref().map(Standing::verified_ledgers).unwrap_or_default();
        self.anchored = self.anchored.difference(&broken);
        for run in verified.union(&outcome.sound).difference(&broken).ranges() {
            let newest = outcome.anchors.within(run).span().map(LedgerRange::last);
            self.anchored.extend(newest.and_then(|last| LedgerRange::new(run.first(), last)));
        }
    }

    fn clip_anchored(&mut self, survey: &Survey) {
        let failed = self.lake.as_ref().map(Standing::failures).unwrap_or_default();
        self.anchored = self.anchored.intersection(&survey.stored_ledgers()).difference(&failed);
    }
}
