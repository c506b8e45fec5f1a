//! Brings the stored verdict up to date with the stores, and with a run.

use std::time::{SystemTime, UNIX_EPOCH};

use ledgerproof_core::{RangeSet, Timestamp};
use ledgerproof_ingest::served::{Logged, Served};
use ledgerproof_services::StoreError;

use super::{
    Standing, Verdict,
    run::{add_decoding, add_run},
    standing::StoreContents,
};
use crate::{
    VerifyOptions,
    deployment::Deployment,
    error::Result,
    observations::Subject,
    pass::{PassOutcome, Survey, unpruned},
};

/// Runs that end at the same moment take turns.
const STORE_ATTEMPTS: usize = 5;

pub(crate) fn now() -> Timestamp {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_millis(since.as_millis().try_into().unwrap_or(u64::MAX))
}

/// A verdict as the last run left it.
#[derive(Clone, Default)]
pub(crate) struct StoredVerdict {
    pub(crate) verdict: Verdict,
    revision: u64,
}

impl StoredVerdict {
    /// `None` if there has been no run.
    pub(crate) async fn read(served: &Served) -> std::result::Result<Option<Self>, StoreError> {
        let stored = served.audit()?.verdict().await?;
        // One that cannot be read counts as empty, and the next run replaces it.
        let parse = |json| serde_json::from_value(json).unwrap_or_default();
        Ok(stored.map(|(json, revision)| Self { verdict: parse(json), revision }))
    }
}

/// A stored verdict, less whatever was written or made stale since.
pub(crate) async fn refresh(
    mut verdict: Verdict,
    deployment: &Deployment,
    survey: &Survey,
) -> Result<Verdict> {
    let audit = deployment.served.audit()?;
    let written = audit.logged(verdict.log_position).await?;
    verdict.log_position = written.position;
    let lake = verdict.lake.take().unwrap_or_else(|| named("lake"));
    let has_lake = deployment.lake.is_some();
    verdict.lake = if has_lake {
        Some(lake)
    } else {
        // Leaving the lake out of a run must not clear its failures.
        Some(Standing { failed: lake.failed, ..named("lake") }).filter(|it| !it.failed.is_empty())
    };
    let mut old = std::mem::take(&mut verdict.sources);
    for (name, source) in &survey.served.sources {
        let known = old.extract_if(.., |it| it.name == *name).next();
        let has_failed = known.as_ref().is_some_and(|it| !it.failed.is_empty());
        if source.enabled || has_failed || !survey.served.covered(name).is_empty() {
            verdict.sources.push(known.unwrap_or_else(|| named(name)));
        }
    }
    let indexed = &survey.lake_facts.indexed;
    let with_new_bodies = verdict.index_only.intersection(&survey.lake.held);
    let added_to = with_new_bodies.union(&verdict.unindexed.intersection(indexed));
    verdict.index_only = survey.lake.index_only.clone();
    verdict.unindexed = survey.lake.headers().difference(indexed);
    for (subject, standing) in verdict.subjects(has_lake) {
        let mut contents = contents_of(&subject, survey, &written);
        if subject == Subject::Lake {
            contents.rewritten = added_to.clone();
        }
        standing.recompute(&contents, &RangeSet::new(), now());
    }
    verdict.clip_anchored(survey);
    verdict.forget_rewritten_state(&written);
    let loaded = deployment.served.loaded_state().await?.map(|it| it.id);
    verdict.starting_state = verdict.starting_state.filter(|it| Some(it.load) == loaded);
    verdict.ok &= !verdict.has_failure();
    Ok(verdict)
}

/// Adds a run to the stored verdict. The second value says why it could not be stored.
pub(crate) async fn record(
    deployment: &Deployment,
    survey: &Survey,
    options: &VerifyOptions,
    outcome: &PassOutcome,
    ok: bool,
) -> Result<(Verdict, Option<String>)> {
    let audit = deployment.served.audit()?;
    let mut attempts = 1..STORE_ATTEMPTS;
    let mut stored = survey.verdict.clone();
    loop {
        let mut verdict = refresh(stored.verdict, deployment, survey).await?;
        let written = audit.logged(survey.log.position).await?;
        for (subject, standing) in verdict.subjects(deployment.lake.is_some()) {
            let contents = contents_of(&subject, survey, &written);
            add_run(standing, &subject, contents, options.range, outcome);
            add_decoding(standing, &subject, survey, outcome);
        }
        verdict.add_other_failures(survey, options.range, outcome);
        verdict.at = outcome.audit.at;
        verdict.ok = ok && !verdict.has_failure();
        verdict.anchor(outcome);
        verdict.add_state(outcome, &written);
        verdict.clip_anchored(survey);
        let json = serde_json::to_value(&verdict).unwrap_or_default();
        let problem = match audit.put_verdict(&json, stored.revision).await {
            Ok(true) => None,
            Ok(false) if attempts.next().is_some() => {
                stored = StoredVerdict::read(&deployment.served).await?.unwrap_or_default();
                continue;
            }
            Ok(false) => Some("other runs kept replacing it".to_owned()),
            // A read-only replica can be verified all the same.
            Err(error) => Some(ledgerproof_services::describe(&error)),
        };
        return Ok((verdict, problem));
    }
}

fn contents_of(subject: &Subject, survey: &Survey, written: &Logged) -> StoreContents {
    let requested = &survey.lake_facts.requested;
    let Subject::Source(name) = subject else {
        return StoreContents {
            due: requested.within(survey.lake_facts.indexable()),
            written: survey.lake.headers(),
            stale: survey.lake.stale.clone(),
            rewritten: RangeSet::new(),
        };
    };
    let kept = unpruned(&survey.served);
    let within_reach = survey.stored_ledgers().union(&kept.into());
    let is_enabled = survey.served.sources.get(name).is_some_and(|source| source.enabled);
    let due = if is_enabled {
        survey.served_ledgers().union(&requested.within(kept))
    } else {
        RangeSet::new()
    };
    StoreContents {
        due,
        written: survey
            .served
            .covered(name)
            .within(survey.kept_by(name, &survey.served))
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
        let StoredVerdict { verdict, revision } =
            StoredVerdict::read(served).await?.unwrap_or_default();
        Ok((verdict, revision))
    }

    fn subjects(&mut self, has_lake: bool) -> impl Iterator<Item = (Subject, &mut Standing)> {
        let sources = self.sources.iter_mut().map(|it| (Subject::Source(it.name.clone()), it));
        let lake = if has_lake { self.lake.as_mut() } else { None };
        lake.map(|lake| (Subject::Lake, lake)).into_iter().chain(sources)
    }

    fn clip_anchored(&mut self, survey: &Survey) {
        let failed = self.lake.as_ref().map(Standing::failures).unwrap_or_default();
        self.anchored = self.anchored.intersection(&survey.stored_ledgers()).difference(&failed);
    }
}
