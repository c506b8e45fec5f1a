//! What stays the same throughout a pass.

use std::sync::Arc;

use ledgerproof_core::{LedgerRange, Network, RangeSet, project::Needs};
use ledgerproof_ingest::{
    PipelineOptions, Workers,
    bucket::FIRST_EXPORTED,
    lake::Lake,
    reader::{LedgerReader, UncheckedReader},
    served::Served,
};

use super::{Anchors, Survey, SurveyedSource};
use crate::{
    VerifyOptions, check::Need, deployment::Deployment, error::Result, reference::ReferenceDecoder,
};

/// Which of the stored ledgers a pass checks.
pub(crate) struct PassWork {
    pub(crate) ledgers: RangeSet,
    /// The pass must account for every ledger that the options name, and not only for these.
    pub(crate) is_as_asked: bool,
}

pub(crate) struct PassContext {
    pub(crate) lake: Option<Lake>,
    pub(crate) served: Served,
    pub(crate) bucket: Option<UncheckedReader>,
    pub(crate) workers: Workers,
    pub(crate) decoder: ReferenceDecoder,
    pub(crate) options: VerifyOptions,
    pub(crate) survey: Arc<Survey>,
    /// What the sources read of a ledger, all together.
    pub(crate) source_needs: Needs,
    /// The ledgers to check.
    pub(crate) work: RangeSet,
    pub(crate) anchors: Anchors,
    pub(super) is_as_asked: bool,
}

impl PassContext {
    pub(crate) async fn new(
        deployment: &Deployment,
        survey: &Arc<Survey>,
        options: &VerifyOptions,
        work: PassWork,
    ) -> Result<Self> {
        let Deployment { lake, served, bucket, workers, limits, .. } = deployment.clone();
        let anchors = Anchors::gather(deployment, survey, options, &work.ledgers).await?;
        // Stores that have no network yet have no ledger either, so any network will do.
        let network = survey.network().cloned().unwrap_or_else(|| Network::from_passphrase(""));
        let links_onward = work.is_as_asked && !options.incremental;
        Ok(Self {
            lake,
            served,
            bucket: bucket.map(|bucket| UncheckedReader::new(bucket, workers.clone())),
            workers,
            decoder: ReferenceDecoder { network, limits },
            options: options.clone(),
            survey: Arc::clone(survey),
            source_needs: survey.needs(),
            work: anchors.widen(work.ledgers, &survey.stored_ledgers(), links_onward),
            anchors,
            is_as_asked: work.is_as_asked,
        })
    }

    /// The ledgers to check that the lake holds.
    pub(crate) fn work_in_lake(&self) -> RangeSet {
        self.work.intersection(&self.survey.lake.held)
    }

    pub(crate) fn pipeline_options(&self) -> PipelineOptions {
        let workers = self.workers.clone();
        PipelineOptions { limits: self.decoder.limits, workers, ..PipelineOptions::default() }
    }

    /// Reads the lake as `rebuild` and the API do.
    pub(crate) fn lake_reader(&self) -> LedgerReader {
        LedgerReader::new(self.lake.clone(), self.workers.clone()).accepting_stale()
    }

    pub(super) fn needs(&self, need: Need) -> bool {
        self.options.reported_gates().any(|gate| gate.spec().needs.contains(&need))
    }

    /// Earlier ledgers in which contracts are said to be announced. The sources' rows depend on them.
    pub(super) fn registry_ledgers(&self) -> RangeSet {
        if !self.needs(Need::DerivedRows) {
            return RangeSet::new();
        }
        let announcing = self.survey.sources.iter().flat_map(SurveyedSource::announcing_ledgers);
        let last = self.work.span().map(LedgerRange::last);
        let earlier: RangeSet = announcing.filter(|ledger| Some(*ledger) < last).collect();
        earlier.intersection(&self.survey.served_ledgers()).difference(&self.work)
    }

    /// Every ledger of the options' range, or `None` if that is unbounded. An end that is open, or
    /// was given as a time, is that of `stored`.
    pub(super) fn named_ledgers(&self, stored: &RangeSet) -> Option<LedgerRange> {
        let range = self.options.range;
        let first = Some(range.first()).filter(|it| *it != LedgerRange::ALL.first());
        let mut last = Some(range.last()).filter(|it| *it != LedgerRange::ALL.last());
        if self.options.until.is_some() {
            last = None;
        } else if first.is_none() && last.is_none() {
            return None;
        }
        let span = stored.span();
        let first = first.or(span.map(LedgerRange::first)).or(last)?.max(FIRST_EXPORTED);
        LedgerRange::new(first, last.or(span.map(LedgerRange::last)).unwrap_or(first))
    }
}
