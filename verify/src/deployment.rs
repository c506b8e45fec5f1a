//! The stores and the bucket, and one run of the gates over them.

use std::sync::Arc;

use ledgerproof_core::{Limits, Network, RangeSet};
use ledgerproof_ingest::{Error, Pipeline, Workers, bucket::Bucket, lake::Lake, served::Served};

use crate::{
    OnProgress, Options, Report,
    error::Result,
    pass::{Outcome, Pass, Work, survey::Survey},
    reference::Reader,
    report::counted,
    verdict,
};

const UNCOMMITTED: &str = "No ledger header commits to entry changes, or to classic and fee \
    events. They and the rows read from them are held only to the stored digest, and by census to \
    the bucket.";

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
pub(crate) enum Scope {
    AsAsked,
    Only(RangeSet),
}

pub(crate) struct Run {
    pub(crate) report: Report,
    pub(crate) survey: Arc<Survey>,
    pub(crate) outcome: Outcome,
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

    pub(crate) async fn survey(&self) -> Result<Survey> {
        Survey::take(self.lake.as_ref(), &self.served, &self.limits).await
    }

    /// Writes nothing.
    pub(crate) async fn examine(
        &self,
        options: &Options,
        scope: Scope,
        progress: OnProgress<'_>,
    ) -> Result<Run> {
        let survey = Arc::new(self.survey().await?);
        let network = self.network(&survey)?;
        let stored = survey.stored_ledgers().within(options.range);
        let is_as_asked = matches!(scope, Scope::AsAsked);
        let work = match scope {
            Scope::Only(ledgers) => stored.intersection(&ledgers),
            Scope::AsAsked if options.incremental => {
                stored.intersection(&verdict::load(self, &survey).await?.0.due(options.range))
            }
            Scope::AsAsked => stored,
        };
        let subject = self.describe(&work, network.as_ref());
        // Stores that belong to no network yet hold no ledger whose hashes could hold.
        let network = network.unwrap_or_else(|| Network::from_passphrase(""));
        let reader = Reader { network, limits: self.limits };
        let work = Work { ledgers: work, is_as_asked };
        let outcome = Pass::run(self, (&survey, reader), options, work, progress).await?;
        let mut report = Report::new(subject, outcome.tally.reports());
        report.unchecked.clone_from(&outcome.unchecked);
        report.audit = Some(outcome.audit.clone());
        report.caveats.push(UNCOMMITTED.to_owned());
        if outcome.unproven > 0 {
            report.caveats.push(format!(
                "{} could not be proven: the export rewrote them and kept no originals.",
                counted(outcome.unproven, "event"),
            ));
        }
        Ok(Run { report, survey, outcome })
    }

    /// Adds a run to the stored verdict, and the verdict to its report.
    pub(crate) async fn record(&self, run: &mut Run, options: &Options, ok: bool) -> Result<()> {
        if run.survey.network().is_none() {
            return Ok(());
        }
        self.store_anchors(run).await;
        let outcome = (&run.outcome, ok);
        let (verdict, problem) = verdict::record(self, &run.survey, options, outcome).await?;
        run.report.verdict = Some(verdict);
        run.report.caveats.extend(problem.map(|why| format!("The verdict was not stored: {why}.")));
        Ok(())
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

    fn describe(&self, work: &RangeSet, network: Option<&Network>) -> String {
        let Some(network) = network else { return "Nothing has been ingested".to_owned() };
        let against = self.bucket.as_ref().map(|bucket| format!(", against {}", bucket.name()));
        let (ledgers, against) = (counted(work.len(), "ledger"), against.unwrap_or_default());
        format!("{ledgers} ({work:.3}) of the network {network}{against}")
    }
}
