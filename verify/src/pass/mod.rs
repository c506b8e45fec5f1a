//! One pass over the stores, which feeds every gate.
//!
//! A window goes through three stages. [`read`] runs for several windows at once. [`derive`] takes
//! them in order, since each may announce contracts to the next, with the sources side by side.
//! [`served`] compares the result with what is stored.

mod anchors;
mod audit;
mod derive;
mod finish;
mod ledger;
mod notes;
mod read;
mod requests;
mod rollups;
mod served;
pub(crate) mod survey;
mod unchecked;
mod walk;
mod windows;

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, RangeSet, project::Needs};
use ledgerproof_ingest::{Anchor, Workers, lake::Lake, reader::UncheckedReader, served::Served};

use self::survey::Survey;
pub(crate) use self::{anchors::anchored, walk::Outcome};
use crate::{Gate, OnProgress, Options, deployment::Deployment, error::Result, reference::Reader};

/// Which of the stored ledgers a pass checks.
pub(crate) struct Work {
    pub(crate) ledgers: RangeSet,
    /// The pass answers for all that the options name, and not only for these.
    pub(crate) is_as_asked: bool,
}

/// What stays the same throughout a pass.
pub(crate) struct Pass {
    lake: Option<Lake>,
    served: Served,
    bucket: Option<UncheckedReader>,
    workers: Workers,
    reader: Reader,
    options: Options,
    survey: Arc<Survey>,
    needs: Needs,
    /// The ledgers to check.
    work: RangeSet,
    is_as_asked: bool,
    /// Other ledgers in which contracts are said to be announced, and on which the work depends.
    context: RangeSet,
    anchors: BTreeMap<LedgerSeq, Vec<Hash>>,
    /// The anchors that came from the history archive.
    archived: RangeSet,
    /// Those of earlier runs, ascending.
    stored_anchors: Vec<Anchor>,
}

impl Pass {
    pub(crate) async fn run(
        deployment: &Deployment,
        (survey, reader): (&Arc<Survey>, Reader),
        options: &Options,
        work: Work,
        progress: OnProgress<'_>,
    ) -> Result<Outcome> {
        let Deployment { lake, served, bucket, workers, .. } = deployment.clone();
        let mut pass = Self {
            lake,
            served,
            bucket: bucket.map(|bucket| UncheckedReader::new(bucket, workers.clone())),
            workers,
            reader,
            options: options.clone(),
            survey: Arc::clone(survey),
            needs: survey.needs(),
            work: work.ledgers,
            is_as_asked: work.is_as_asked,
            context: RangeSet::new(),
            anchors: BTreeMap::new(),
            archived: RangeSet::new(),
            stored_anchors: deployment.pipeline.anchors().within(options.range).await?,
        };
        pass.gather_anchors().await?;
        if pass.derives() {
            let announcing = survey.sources.iter().flat_map(survey::Source::announcing_ledgers);
            let last = pass.work.span().map(LedgerRange::last);
            let earlier: RangeSet = announcing.filter(|ledger| Some(*ledger) < last).collect();
            pass.context = earlier.intersection(&survey.served_ledgers()).difference(&pass.work);
        }
        Arc::new(pass).walk(progress).await
    }

    /// Whether a gate needs the sources' rows.
    fn derives(&self) -> bool {
        let gates = [Gate::Parity, Gate::Recognition, Gate::Wasm, Gate::Reconcile];
        gates.into_iter().any(|gate| self.options.runs(gate))
    }

    fn reads_served(&self) -> bool {
        self.options.runs(Gate::Reconcile) || self.options.runs(Gate::Timestamps)
    }

    /// Whether `parity` has a lake path to hold to the live one.
    fn has_two_paths(&self) -> bool {
        self.lake.is_some() && self.needs != Needs::NOTHING
    }
}
