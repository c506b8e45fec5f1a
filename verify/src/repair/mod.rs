//! Mends what the gates find, and checks again.

mod apply;
mod plan;

use std::{fmt, sync::Arc};

use ledgerproof_core::{LedgerRange, RangeSet, text::printable};
use ledgerproof_ingest::{Pipeline, bucket::Bucket};

use self::apply::Mender;
pub(crate) use self::plan::Damage;
pub use self::plan::Plan;
use crate::{
    Capped, Gate, OnProgress, Options, Report, Status, VerifyError,
    deployment::{Deployment, Run, Scope},
    error::Result,
    report::counted,
};

/// The gates whose findings are about stored rows.
const GATES: [Gate; 5] =
    [Gate::Chain, Gate::Census, Gate::Parity, Gate::Timestamps, Gate::Reconcile];
/// One fault can hide another: nothing is compared in a ledger until its lake rows are sound.
const ROUNDS: usize = 4;
const SHOWN_FINDINGS: usize = 5;

/// What a repair found, and what it did or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repair {
    /// What the gates found at first.
    pub before: Report,
    /// What was written. If `after` is `None`, what would be.
    pub plan: Plan,
    /// Why some of it could not be done.
    pub problems: Capped<String>,
    /// The mended ledgers, checked again. `None` if it was only asked for its plan.
    pub after: Option<Report>,
}

impl Repair {
    /// Whether the stores have no finding now, and nothing was left undone.
    pub fn ok(&self) -> bool {
        count(self.after.as_ref().unwrap_or(&self.before)) == 0 && self.problems.count() == 0
    }
}

/// Runs the gates that judge stored rows, whichever `options` names, and with `write` mends what
/// they find. The lake can only be mended from a bucket.
pub async fn repair(
    pipeline: &Pipeline,
    bucket: Option<Arc<dyn Bucket>>,
    options: &Options,
    write: bool,
    progress: OnProgress<'_>,
) -> std::result::Result<Repair, VerifyError> {
    let deployment = Deployment::new(pipeline, bucket);
    let options = Options { gates: GATES.into(), strict: false, ..options.clone() };
    let is_whole = options.range == LedgerRange::ALL && !options.incremental;
    let mut run = examine(&deployment, &options, Scope::AsAsked, write, progress).await?;
    let mut plan = Plan::of(&run, &deployment, is_whole).await?;
    let mut repair = Repair {
        before: run.report.clone(),
        plan: Plan::default(),
        problems: Capped::default(),
        after: None,
    };
    let Some(network) = run.survey.network().cloned().filter(|_| write) else {
        plan.foresee_settling(pipeline, &deployment).await?;
        return Ok(Repair { plan, ..repair });
    };
    for _ in 0..ROUNDS {
        let mut again = run.outcome.tally.failed();
        again.extend(plan.ledgers());
        repair.problems = Capped::default();
        let (trusted, problems) = (&run.outcome.trusted, &mut repair.problems);
        let mut mender =
            Mender { pipeline, deployment: &deployment, network: &network, trusted, problems };
        let done = mender.apply(plan).await?;
        repair.plan.settle.extend(mender.settle(options.range).await?.ranges());
        let is_stuck = done.is_empty();
        repair.plan.absorb(done);

        let written = deployment.served.audit()?.logged(run.survey.log.position).await?;
        again.extend(written.touched.values().flat_map(RangeSet::ranges));
        if !again.is_empty() || count(&run.report) > 0 {
            run = examine(&deployment, &options, Scope::Only(again), write, progress).await?;
        }
        plan = Plan::of(&run, &deployment, is_whole).await?;
        repair.plan.needs_bucket = plan.needs_bucket.clone();
        if plan.is_empty() || is_stuck {
            break;
        }
    }
    Ok(Repair { after: Some(run.report), ..repair })
}

async fn examine(
    deployment: &Deployment,
    options: &Options,
    scope: Scope,
    write: bool,
    progress: OnProgress<'_>,
) -> Result<Run> {
    let mut run = deployment.examine(options, scope, progress).await?;
    run.report.gates.iter_mut().for_each(|gate| gate.required = false);
    if write {
        let ok = count(&run.report) == 0;
        deployment.record(&mut run, options, ok).await?;
    }
    Ok(run)
}

fn count(report: &Report) -> u64 {
    report.gates.iter().map(|gate| gate.findings.count()).sum()
}

fn summary(report: &Report) -> String {
    if count(report) == 0 {
        return "nothing wrong".to_owned();
    }
    let failed = report.gates.iter().filter(|gate| gate.status() == Status::Failed);
    let gates: Vec<_> = failed.map(|gate| &*gate.name).collect();
    format!("{} in {}", counted(count(report), "finding"), gates.join(", "))
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if count(&self.before) == 0 && self.ok() && self.plan == Plan::default() {
            return writeln!(f, "Nothing to repair in {}.", printable(&self.before.subject));
        }
        writeln!(f, "Found {}.", summary(&self.before))?;
        if !self.plan.is_empty() {
            write!(f, "{}:\n{}", if self.after.is_some() { "Done" } else { "Plan" }, self.plan)?;
        }
        if !self.plan.needs_bucket.is_empty() {
            writeln!(f, "Name a bucket to mend {:.10}.", self.plan.needs_bucket)?;
        }
        for problem in self.problems.kept() {
            writeln!(f, "Not done: {}", printable(problem))?;
        }
        match &self.after {
            None => writeln!(f, "Nothing was written. Add --write to repair."),
            Some(after) if count(after) == 0 => writeln!(f, "Checked again: no findings."),
            Some(after) => {
                for (gate, finding) in after.findings().take(SHOWN_FINDINGS) {
                    writeln!(f, "\n{gate}: {finding}")?;
                }
                writeln!(f, "\nChecked again, and still {}.", summary(after))
            }
        }
    }
}
