//! The stores and the bucket, and one run of the gates over them.

use std::sync::Arc;

use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network, RangeSet, text::counted};
use ledgerproof_ingest::{
    Anchor, Error, Pipeline, Workers, bucket::Bucket, lake::Lake, served::Served,
};
use ledgerproof_services::describe;

use crate::{
    OnProgress, VerifyOptions, VerifyReport,
    check::Certifies,
    error::Result,
    observations::Subject,
    pass::{Pass, PassContext, PassOutcome, PassWork, Survey},
    remedy::MendLines,
    repair,
    verdict::{self, StoredVerdict},
};

const UNCOMMITTED: &str = "No ledger header commits to entry changes, or to classic and fee \
    events. They and the rows read from them are held only to the stored digest, by census to \
    the bucket, and by balances to the amounts that were moved.";

const NET_CHANGES: &str = "The bucket list proves only each entry's last value in a span of up to \
    32 ledgers. Earlier values, which operation made a change, and classic and fee events are held \
    only to the stored digest, by census to the bucket, and by balances to the amounts that were \
    moved.";

#[derive(Clone)]
pub(crate) struct Deployment {
    pub(crate) pipeline: Pipeline,
    pub(crate) lake: Option<Lake>,
    pub(crate) served: Served,
    pub(crate) bucket: Option<Arc<dyn Bucket>>,
    pub(crate) workers: Workers,
    pub(crate) limits: Limits,
}

/// Which of the stored ledgers in the options' range a run reads.
pub(crate) enum RunScope {
    AsAsked,
    Only(RangeSet),
}

pub(crate) struct VerifyRun {
    pub(crate) report: VerifyReport,
    pub(crate) survey: Arc<Survey>,
    pub(crate) outcome: PassOutcome,
}

impl Deployment {
    pub(crate) fn new(pipeline: &Pipeline, bucket: Option<Arc<dyn Bucket>>) -> Self {
        Self {
            pipeline: pipeline.clone(),
            lake: pipeline.lake().cloned(),
            served: pipeline.served().clone(),
            bucket,
            workers: pipeline.options().workers.clone(),
            limits: pipeline.options().limits,
        }
    }

    pub(crate) async fn survey(&self, verdict: StoredVerdict) -> Result<Survey> {
        Survey::take(self.lake.as_ref(), &self.served, verdict, &self.limits).await
    }

    /// Writes nothing.
    pub(crate) async fn examine(
        &self,
        options: &VerifyOptions,
        scope: RunScope,
        progress: OnProgress<'_>,
    ) -> Result<VerifyRun> {
        let verdict = StoredVerdict::read(&self.served).await?.unwrap_or_default();
        let survey = Arc::new(self.survey(verdict).await?);
        let network = self.network(&survey)?;
        let stored = survey.stored_ledgers().within(options.range);
        let is_as_asked = matches!(scope, RunScope::AsAsked);
        let work = match scope {
            RunScope::Only(ledgers) => stored.intersection(&ledgers),
            RunScope::AsAsked if options.incremental => {
                let verdict =
                    verdict::refresh(survey.verdict.verdict.clone(), self, &survey).await?;
                stored.intersection(&with_spans(verdict.due(options.range), options))
            }
            RunScope::AsAsked => stored,
        };
        let subject = self.subject(&work, network.as_ref());
        let work = PassWork { ledgers: work, is_as_asked };
        let outcome =
            Pass::run(PassContext::new(self, &survey, options, work).await?, progress).await?;
        let mend_lines = MendLines {
            bucket: self.bucket.as_ref().map(|bucket| bucket.name()),
            poorer: repair::refused_as_poorer(self, &survey, &outcome).await?,
        };
        let mut report = VerifyReport {
            subject,
            audit: Some(outcome.audit.clone()),
            gates: outcome.tally.reports(&mend_lines),
            unchecked: outcome.skipped.iter().map(|it| it.describe(&mend_lines)).collect(),
            verdict: None,
            caveats: vec![UNCOMMITTED.to_owned()],
        };
        let net_changes = outcome.tally.certifier(Certifies::NetChanges);
        if net_changes.is_some_and(|it| !it.compared(&Subject::Lake).is_empty()) {
            report.caveats = vec![NET_CHANGES.to_owned()];
        }
        if outcome.unproven_events > 0 {
            report.caveats.push(format!(
                "{} could not be proven: the export rewrote them and kept no originals.",
                counted(outcome.unproven_events, "event"),
            ));
        }
        Ok(VerifyRun { report, survey, outcome })
    }

    /// Adds a run to the stored verdict, and the verdict to its report.
    pub(crate) async fn record(
        &self,
        run: &mut VerifyRun,
        options: &VerifyOptions,
        ok: bool,
    ) -> Result<()> {
        if run.survey.network().is_none() {
            return Ok(());
        }
        self.store_anchors(run).await;
        let (verdict, problem) =
            verdict::record(self, &run.survey, options, &run.outcome, ok).await?;
        run.report.verdict = Some(verdict);
        run.report.caveats.extend(problem.map(|why| format!("The verdict was not stored: {why}.")));
        Ok(())
    }

    /// A trusted hash that matched is kept in both stores, and binds every later write. Of each run
    /// of them only the newest is kept, since it implies the others.
    async fn store_anchors(&self, run: &mut VerifyRun) {
        let anchors = &run.outcome.anchors;
        let trusted = anchors.ledgers().difference(&anchors.unvoted);
        for ledger in Vec::from(trusted).into_iter().map(LedgerRange::last) {
            let [hash, others @ ..] = anchors.given_for(ledger) else { continue };
            if others.iter().all(|other| other == hash)
                && let Err(error) =
                    self.pipeline.anchors().add(Anchor { ledger, hash: *hash }).await
            {
                // A read-only replica can be verified all the same.
                let why = describe(&error);
                run.report.caveats.push(format!("The anchor at {ledger} was not stored: {why}."));
            }
        }
    }

    fn network(&self, survey: &Survey) -> Result<Option<Network>> {
        let Some(expected) = survey.network().cloned() else { return Ok(None) };
        let served = survey.served.network().map(|it| ("the served tier".to_owned(), it.clone()));
        let bucket =
            self.bucket.as_ref().and_then(|it| Some((it.name().to_owned(), it.network()?)));
        match served.into_iter().chain(bucket).find(|(_, actual)| *actual != expected) {
            Some((what, actual)) => Err(Error::WrongNetwork { what, actual, expected }.into()),
            None => Ok(Some(expected)),
        }
    }

    fn subject(&self, work: &RangeSet, network: Option<&Network>) -> String {
        let Some(network) = network else { return "Nothing has been ingested".to_owned() };
        let against = self.bucket.as_ref().map(|bucket| format!(", against {}", bucket.name()));
        let against = against.unwrap_or_default();
        let ledgers = counted(work.len(), "ledger");
        format!("{ledgers} ({work:.3}) of the network {network}{against}")
    }
}

/// With an archive, also the earlier ledgers that share a bucket with these. That includes the
/// buckets of the checkpoint before, which may have been published after the last run.
fn with_spans(mut due: RangeSet, options: &VerifyOptions) -> RangeSet {
    const REACH: u32 = 64 + 84;
    if options.history_archive.is_some() {
        for range in Vec::from(due.clone()) {
            let first = LedgerSeq(range.first().0.saturating_sub(REACH));
            due.extend(LedgerRange::new(first, range.last()));
        }
    }
    due
}
