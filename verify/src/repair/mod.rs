//! Mends what the gates find, and checks again.

mod apply;
mod bucket;
mod plan;
mod registry;
mod rollups;
mod stored_heads;
mod targets;

use std::{fmt, sync::Arc};

use ledgerproof_core::{RangeSet, text::counted, text::printable};
use ledgerproof_ingest::{Pipeline, bucket::Bucket};
use ledgerproof_report::{Capped, GateStatus, Unchecked};

use self::apply::Repairer;
pub use self::plan::RepairPlan;
pub(crate) use self::{bucket::refused_as_poorer, targets::RepairTargets};
use crate::{
    Gate, OnProgress, VerifyError, VerifyOptions, VerifyReport,
    deployment::{Deployment, RunScope, VerifyRun},
    error::Result,
    skipped::{Severity, SkipReason},
};

/// One fault can hide another: nothing is compared in a ledger until its lake rows are sound.
const ROUNDS: usize = 4;
const SHOWN_FINDINGS: usize = 5;

/// What a repair found, and what it did or would do.
#[derive(Clone, Debug)]
pub struct Repair {
    /// What the gates found at first.
    pub before: VerifyReport,
    /// What was written. If `after` is `None`, what would be.
    pub plan: RepairPlan,
    /// Why some of it could not be done.
    pub problems: Capped<String>,
    /// The stored ledgers that nothing at hand could vouch for.
    pub unchecked: Vec<Unchecked>,
    /// The mended ledgers, checked again. `None` if it was only asked for its plan.
    pub after: Option<VerifyReport>,
}

impl Repair {
    /// Whether the stores have no finding now, and nothing was left undone or unchecked.
    pub fn ok(&self) -> bool {
        finding_count(self.after.as_ref().unwrap_or(&self.before)) == 0
            && self.problems.count() == 0
            && self.unchecked.is_empty()
    }
}

/// Runs the gates that judge stored rows, whichever `options` names, and with `write` mends what
/// they find. The lake can only be mended from a bucket. A bucket that is of another history, or
/// fails a trusted hash, is an error, and nothing is written.
pub async fn repair(
    pipeline: &Pipeline,
    bucket: Option<Arc<dyn Bucket>>,
    options: &VerifyOptions,
    write: bool,
    progress: OnProgress<'_>,
) -> std::result::Result<Repair, VerifyError> {
    let deployment = Deployment::new(pipeline, bucket);
    let gates = Gate::all().filter(|gate| gate.spec().guides_repair).collect();
    let mut options = VerifyOptions { gates, strict: false, ..options.clone() };
    let mut run = examine(&deployment, &mut options, None, progress).await?;
    let mut deferred = RangeSet::new();
    let mut plan = RepairPlan::of(&run, &deployment, &options, &deferred).await?;
    // Only now, so that a bucket that is refused leaves the verdict alone too.
    if write {
        record(&deployment, &mut run, &options).await?;
    }
    let mut repair = Repair {
        before: run.report.clone(),
        plan: RepairPlan::default(),
        problems: Capped::default(),
        unchecked: unvouched(&run).collect(),
        after: None,
    };
    let (Some(network), true) = (run.survey.network().cloned(), write) else {
        plan.plan_stale_rebuilds(&deployment).await?;
        return Ok(Repair { plan, ..repair });
    };
    for _ in 0..ROUNDS {
        let mut again = run.outcome.tally.failed();
        again.extend(plan.ledgers());
        repair.problems = Capped::default();
        let problems = &mut repair.problems;
        let mut repairer = Repairer {
            deployment: &deployment,
            network: &network,
            problems,
            deferred: RangeSet::new(),
        };
        let done = Box::pin(repairer.apply(plan, options.range)).await?;
        let is_stuck = done.is_empty() && repairer.deferred == deferred;
        deferred = repairer.deferred;
        again.extend(deferred.ranges());
        repair.plan.absorb(done);

        let written = deployment.served.audit()?.logged(run.survey.log.position).await?;
        again.extend(written.touched.values().flat_map(RangeSet::ranges));
        if again.is_empty() && finding_count(&run.report) == 0 {
            break;
        }
        run = examine(&deployment, &mut options, Some(again), progress).await?;
        plan = RepairPlan::of(&run, &deployment, &options, &deferred).await?;
        record(&deployment, &mut run, &options).await?;
        repair.unchecked.retain_mut(|it| {
            it.ledgers = it.ledgers.difference(&run.outcome.work);
            !it.ledgers.is_empty()
        });
        repair.unchecked.extend(unvouched(&run));
        repair.plan.needs_bucket.clone_from(&plan.needs_bucket);
        repair.plan.withheld.clone_from(&plan.withheld);
        if plan.is_empty() || is_stuck {
            break;
        }
    }
    Ok(Repair { after: Some(run.report), ..repair })
}

/// Checks `only` these ledgers, or else all that were asked for. Where rollups are wrong, it widens
/// the range to their whole days.
async fn examine(
    deployment: &Deployment,
    options: &mut VerifyOptions,
    only: Option<RangeSet>,
    progress: OnProgress<'_>,
) -> Result<VerifyRun> {
    let asked = only.as_ref().map_or(options.range.into(), |it| it.within(options.range));
    let mut run = deployment
        .examine(options, only.map_or(RunScope::AsAsked, RunScope::Only), progress)
        .await?;
    let days =
        RangeSet::from(rollups::days_of(&run.outcome.tally.targets.rollups, deployment).await?);
    if let Some(more) = days.intersection(&run.survey.served_ledgers()).difference(&asked).span() {
        options.range = options.range.hull(more);
        run = deployment.examine(options, RunScope::Only(asked.union(&days)), progress).await?;
    }
    run.report.gates.iter_mut().for_each(|gate| gate.required = false);
    Ok(run)
}

async fn record(
    deployment: &Deployment,
    run: &mut VerifyRun,
    options: &VerifyOptions,
) -> Result<()> {
    let ok = finding_count(&run.report) == 0;
    deployment.record(run, options, ok).await
}

/// The stored ledgers that a run could not compare with anything, and so may be damaged too.
fn unvouched(run: &VerifyRun) -> impl Iterator<Item = Unchecked> {
    let is_unvouched = |reason: SkipReason| {
        reason.severity() == Severity::Unvouched
            || matches!(reason, SkipReason::PoorerExport | SkipReason::IndexOnly)
    };
    let described = run.outcome.skipped.iter().zip(&run.report.unchecked);
    described.filter(move |(skipped, _)| is_unvouched(skipped.reason)).map(|(_, it)| it.clone())
}

fn finding_count(report: &VerifyReport) -> u64 {
    report.gates.iter().map(|gate| gate.findings.count()).sum()
}

fn summary(report: &VerifyReport) -> String {
    if finding_count(report) == 0 {
        return "nothing wrong".to_owned();
    }
    let failed = report.gates.iter().filter(|gate| gate.status() == GateStatus::Failed);
    let gates: Vec<_> = failed.map(|gate| &*gate.name).collect();
    format!("{} in {}", counted(finding_count(report), "finding"), gates.join(", "))
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if finding_count(&self.before) == 0 && self.ok() && self.plan == RepairPlan::default() {
            return writeln!(f, "Nothing to repair in {}.", printable(&self.before.subject));
        }
        let is_partial = finding_count(&self.before) == 0 && !self.unchecked.is_empty();
        let scope = if is_partial { " in what could be checked" } else { "" };
        writeln!(f, "Found {}{scope}.", summary(&self.before))?;
        if !self.plan.is_empty() {
            write!(f, "{}:\n{}", if self.after.is_some() { "Done" } else { "Plan" }, self.plan)?;
        }
        if !self.plan.needs_bucket.is_empty() {
            writeln!(f, "Name a bucket to mend {:.10}.", self.plan.needs_bucket)?;
        }
        for (why, ledgers) in &self.plan.withheld {
            writeln!(f, "Left alone: {ledgers:.10}: {}.", printable(why))?;
        }
        for problem in self.problems.kept() {
            writeln!(f, "Not done: {}", printable(problem))?;
        }
        for unchecked in &self.unchecked {
            writeln!(f, "Not checked: {}: {}.", unchecked.place(), unchecked.why)?;
        }
        match &self.after {
            None => writeln!(f, "Nothing was written. Add --write to repair."),
            Some(after) if finding_count(after) == 0 && self.plan.is_empty() => {
                writeln!(f, "Nothing was written.")
            }
            Some(after) if finding_count(after) == 0 => writeln!(f, "Checked again: no findings."),
            Some(after) => {
                for (gate, finding) in after.findings().take(SHOWN_FINDINGS) {
                    writeln!(f, "\n{gate}: {finding}")?;
                }
                writeln!(f, "\nChecked again, and still {}.", summary(after))
            }
        }
    }
}
