//! One pass over the stores, which feeds every gate through the hooks of [`Check`].
//!
//! A window goes through three stages. [`read`] runs for several windows at once, and decides which
//! copy of each ledger is sound. [`derive`] takes windows in order, since each may announce
//! contracts to the next, with the sources side by side. [`served`] reads what is stored for them.

mod anchors;
mod audit;
mod context;
mod copies;
mod derive;
mod read;
mod served;
mod skipped;
mod survey;
mod walk;
mod windows;
mod writers;

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::RangeSet;
use ledgerproof_report::Finding;

pub(crate) use self::{
    anchors::{Anchors, anchored},
    context::{PassContext, PassWork},
    copies::{LedgerCopies, Predecessor, SoundLedger},
    derive::{Decoding, DerivedRows, Deriver, SourceDerivation},
    read::{LakeWindow, SoundWindow},
    served::ServedWindow,
    survey::{Survey, SurveyedSource, survey_lake, unpruned},
    writers::{await_writer, drop_rewritten},
};
use crate::{
    Audit, Gate, OnProgress,
    check::{Certifies, Check},
    error::Result,
    observations::{Observations, ObservationsByGate},
    skipped::Skipped,
    tally::RunTally,
};

/// The running gates, with what they share.
pub(crate) struct Pass {
    context: PassContext,
    checks: Vec<(Gate, Box<dyn Check>)>,
}

/// What a gate is given after the last window.
pub(crate) struct PassEnd<'a> {
    gate: Gate,
    tally: &'a mut RunTally,
    pub(crate) derivers: &'a [Deriver],
    /// The checked ledgers that passed their hash checks, in the lake or else in the bucket.
    pub(crate) sound: &'a RangeSet,
}

impl PassEnd<'_> {
    pub(crate) fn add(&mut self, seen: Observations) {
        self.tally.add(self.gate, seen);
    }

    /// Fails the gate for what the run was asked, and blames no stored ledger.
    pub(crate) fn fail_run(&mut self, finding: Finding, advice: impl Into<String>) {
        self.tally.fail_run(self.gate, finding, advice.into());
    }

    /// What all gates have found so far.
    pub(crate) fn tally(&self) -> &RunTally {
        self.tally
    }
}

pub(crate) struct PassOutcome {
    pub(crate) tally: RunTally,
    /// The ledgers that the pass read.
    pub(crate) work: RangeSet,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) audit: Audit,
    /// By source.
    pub(crate) decoding: BTreeMap<String, Decoding>,
    /// The ledgers that passed their hash checks, in the lake or else in the bucket.
    pub(crate) sound: RangeSet,
    pub(crate) anchors: Anchors,
    /// The sound ledgers that have a trusted hash.
    pub(crate) confirmed_anchors: RangeSet,
    /// By source, the checked ledgers whose announcements were derived afresh.
    pub(crate) derived: BTreeMap<String, RangeSet>,
    /// How many calls' events the header commits to, but not as the export has them.
    pub(crate) unproven_events: u64,
}

impl Pass {
    pub(crate) async fn run(context: PassContext, progress: OnProgress<'_>) -> Result<PassOutcome> {
        let reported: Vec<_> = context.options.reported_gates().collect();
        let runs =
            |gate: &Gate| reported.contains(gate) || gate.spec().certifies == Some(Certifies::Lake);
        let start = |gate: Gate| (gate, (gate.spec().start)(&context));
        let checks = Gate::all().filter(runs).map(start).collect();
        Box::pin(walk::run(&Arc::new(Self { context, checks }), progress)).await
    }

    /// Calls one hook of every gate.
    fn each_gate(&self, hook: impl Fn(&dyn Check, &mut Observations)) -> ObservationsByGate {
        let mut seen = ObservationsByGate::default();
        for (gate, check) in &self.checks {
            hook(check.as_ref(), seen.of(*gate));
        }
        seen
    }

    async fn on_worker<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let pass = Arc::clone(self);
        Ok(self.context.workers.run(move || work(&pass)).await?)
    }
}
